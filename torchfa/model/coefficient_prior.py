"""The prior that lets variables borrow from each other's coefficients.

Each variable's coefficients are normal, with a N(0, I) mean and an inverse Wishart covariance whose
variances are InverseGamma(2, 1). The `independent` form has those variances and a zero mean.
"""

import torch
from torch import Tensor

from torchfa.kernels.linalg import draw_gaussian, identity_like, inverse_cholesky, wishart_root
from torchfa.samplers import State, Update, Variable

_SHAPE, _SCALE = 2.0, 1.0
START_VARIANCE = 4.0


def variables(independent: bool) -> list[Variable]:
    if independent:
        return [
            Variable(
                "coefficient_variance", ("covariate",), START_VARIANCE, torch.float64, stored=False
            )
        ]
    return [
        Variable("coefficient_mean", ("covariate",), 0.0, torch.float64, stored=False),
        Variable(
            "coefficient_precision", ("covariate", "covariate"), 0.0, torch.float64, stored=False
        ),
    ]


def mean_and_precision(state: State) -> tuple[Tensor, Tensor]:
    """(chain, 1, covariate) and (chain, covariate, covariate)."""
    if "coefficient_variance" in state:
        variance = state["coefficient_variance"]
        return torch.zeros_like(variance)[:, None], torch.diag_embed(1 / variance)
    return state["coefficient_mean"][:, None], state["coefficient_precision"]


def draw_given(state: State, coefficients: Tensor) -> Update:
    """The prior's variables given (chain, m, covariate); with m = 0, from their own prior."""
    random, count = state.random, coefficients.shape[1]
    deviations = coefficients - mean_and_precision(state)[0]
    if "coefficient_variance" in state:
        scale = _SCALE + deviations.square().sum(1) / 2
        return {"coefficient_variance": random.inverse_gamma(_SHAPE + count / 2, scale)}
    scatter = deviations.mT @ deviations
    identity, degrees = identity_like(scatter), state.sizes["covariate"] - 1 + 2 * _SHAPE + count
    root = inverse_cholesky(scatter + 2 * _SCALE * identity).mT @ wishart_root(
        random, degrees, scatter
    )
    precision = root @ root.mT
    mean = draw_gaussian(
        random, identity + count * precision, coefficients.sum(1)[:, None] @ precision
    )
    return {"coefficient_mean": mean[:, 0], "coefficient_precision": precision}
