"""Pictures of a posterior.

Each function returns a matplotlib Figure, which a notebook shows and `savefig` writes. Pass `ax` to
draw in a figure of your own. Nothing here touches pyplot.
"""

from torchfa.plot.associations import correlations, partial_correlations
from torchfa.plot.chains import n_factors, traces
from torchfa.plot.factors import loadings
from torchfa.plot.rows import inclusion, proportions, scores

__all__ = [
    "correlations",
    "inclusion",
    "loadings",
    "n_factors",
    "partial_correlations",
    "proportions",
    "scores",
    "traces",
]
