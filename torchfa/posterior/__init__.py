"""Answers from stored draws. Nothing here needs the prior that made them."""

from pathlib import Path

import xarray as xr

from torchfa.posterior.diagnostics import ConvergenceWarning
from torchfa.posterior.gated import GatedPosterior
from torchfa.posterior.posterior import Posterior
from torchfa.posterior.scoring import Score, compare
from torchfa.posterior.simplex import SimplexPosterior
from torchfa.posterior.storage import read_tree

__all__ = [
    "ConvergenceWarning",
    "GatedPosterior",
    "Posterior",
    "Score",
    "SimplexPosterior",
    "compare",
    "from_tree",
    "load",
]

Posterior.families["gaussian"] = Posterior


def from_tree(tree: xr.DataTree) -> Posterior:
    return Posterior.families[tree.attrs["family"]](tree)


def load(path: str | Path) -> Posterior:
    """Open a fit that `Posterior.save` wrote. No code in the file is run."""
    return from_tree(read_tree(path))
