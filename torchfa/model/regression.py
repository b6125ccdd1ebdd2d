"""Covariates: coefficient_jl ~ N(coefficient_mean_l, coefficient_variance_l).

A mean is N(0, 1) and a variance InverseGamma(2, 1), so variables borrow strength from each other.
In a state that has no `coefficient_mean`, the means are zero.
"""

import torch

from torchfa.kernels.linalg import draw_gaussian, identity_like
from torchfa.model import statistics
from torchfa.model.observations import Observations
from torchfa.samplers import State, Update, Variable

VARIANCE_SHAPE, VARIANCE_SCALE = 2.0, 1.0
_MOST_SHIFTED = 8


def variables(data: Observations) -> list[Variable]:
    if "covariate" not in data.designs:
        return []
    return [
        Variable("coefficients", ("variable", "covariate"), 0.0, torch.float64),
        Variable("coefficient_variance", ("covariate",), 4.0, torch.float64, stored=False),
        Variable("coefficient_mean", ("covariate",), 0.0, torch.float64, stored=False),
    ]


def prior_mean(state: State) -> torch.Tensor:
    """(chain, 1, covariate)."""
    return state.get("coefficient_mean", torch.zeros_like(state["coefficient_variance"]))[:, None]


def draw_coefficients(state: State, relaxation: float = 0.0) -> Update:
    """Each variable's coefficients together, regressing what the factors leave."""
    weight = 1 / state["noise_variance"][..., None, None]
    explained = state["loadings"].double() @ statistics.score_design(state)
    linear = (statistics.design_table(state).mT - explained)[:, :, None] * weight
    mean = prior_mean(state)
    linear = linear + (mean / state["coefficient_variance"][:, None])[:, None]
    prior = torch.diag_embed(1 / state["coefficient_variance"])[:, None]
    precision = torch.addcmul(prior, statistics.design_gram(state), weight)
    current = state["coefficients"][:, :, None]
    coefficients = draw_gaussian(state.random, precision, linear, current, relaxation)[:, :, 0]
    shape = VARIANCE_SHAPE + state.sizes["variable"] / 2
    energy = (coefficients - mean).square().sum(1) / 2
    variance = state.random.inverse_gamma(shape, VARIANCE_SCALE + energy)
    values = {"coefficients": coefficients, "coefficient_variance": variance}
    if "coefficient_mean" in state:
        spread = (1 + state.sizes["variable"] / variance).rsqrt()
        white = coefficients.sum(1) / variance * spread + state.random.normal(spread.shape)
        values["coefficient_mean"] = white * spread
    return values


def shift_scores(state: State) -> Update:
    """Add `W D` to the scores and take `L D'` from the coefficients, which leaves the fit as it is.

    D is drawn from the two priors. Its precision is `W'W (x) I + U^-1 (x) L'L`, so a few random
    covariates at a time keep it small.
    """
    covariates = state.sizes["covariate"]
    chosen = state.random.uniform((covariates,)).argsort()[:_MOST_SHIFTED]
    pick = identity_like(statistics.design_gram(state))[chosen]
    loadings, prior = state["loadings"].double(), 1 / state["coefficient_variance"] @ pick.mT
    gram, design_gram = loadings.mT @ loadings, pick @ statistics.design_gram(state) @ pick.mT
    # Collinear covariates leave directions that change nothing; a trace of ridge bounds them.
    design_gram = design_gram + 1e-10 * state.data.rows * identity_like(design_gram)
    precision = _kronecker(design_gram, identity_like(gram)[None])
    precision = precision + _kronecker(torch.diag_embed(prior), gram)
    linear = prior[..., None] * (pick @ (state["coefficients"] - prior_mean(state)).mT @ loadings)
    linear = linear - pick @ statistics.score_design(state).mT
    shift = pick.mT @ draw_gaussian(state.random, precision, linear.flatten(1)[:, None]).view_as(
        linear
    )
    return {
        "scores": (state["scores"].mT + shift.mT @ statistics.design(state).mT).mT,
        "coefficients": state["coefficients"] - loadings @ shift.mT,
    }


def _kronecker(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return (left[:, :, None, :, None] * right[:, None, :, None, :]).flatten(3).flatten(1, 2)
