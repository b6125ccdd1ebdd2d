"""The coefficients of the covariates."""

import torch

from torchfa.kernels.linalg import draw_gaussian, identity_like
from torchfa.model import coefficient_prior, statistics
from torchfa.model.observations import Observations
from torchfa.samplers import State, Update, Variable

_MOST_SHIFTED = 8


def variables(data: Observations, independent: bool) -> list[Variable]:
    if "covariate" not in data.designs:
        return []
    coefficients = Variable("coefficients", ("variable", "covariate"), 0.0, torch.float64)
    return [coefficients, *coefficient_prior.variables(independent)]


def draw_coefficients(state: State, relaxation: float = 0.0) -> Update:
    """Each variable's coefficients together, regressing what the factors leave; then the prior."""
    weight, cells = 1 / state["noise_variance"][..., None], state.data.intervals
    mean, prior = coefficient_prior.mean_and_precision(state)
    explained = state["loadings"].double() @ statistics.score_design(state)
    linear = (statistics.design_table(state).mT - explained) * weight + mean @ prior
    # Graded columns all have a noise variance of 1, so one factorisation serves them all.
    systems = 1 if cells is not None and cells.all_graded else state.sizes["variable"]
    precision = prior[:, None] + statistics.design_gram(state) * weight[:, :systems, None]
    linear, current = (each.unflatten(1, (systems, -1)) for each in (linear, state["coefficients"]))
    coefficients = draw_gaussian(state.random, precision, linear, current, relaxation).flatten(1, 2)
    return {"coefficients": coefficients, **coefficient_prior.draw_given(state, coefficients)}


def shift_scores(state: State) -> Update:
    """Add `W D` to the scores and take `L D'` from the coefficients, which leaves the fit as it is.

    D is drawn from the two priors. Its precision is `W'W (x) I + U^-1 (x) L'L`, so a few random
    covariates at a time keep it small.
    """
    covariates = state.sizes["covariate"]
    chosen = state.random.uniform((covariates,)).argsort()[:_MOST_SHIFTED]
    pick = identity_like(statistics.design_gram(state))[chosen]
    loadings, (mean, prior) = (
        state["loadings"].double(),
        coefficient_prior.mean_and_precision(state),
    )
    gram, design_gram = loadings.mT @ loadings, pick @ statistics.design_gram(state) @ pick.mT
    # Collinear covariates leave directions that change nothing; a trace of ridge bounds them.
    design_gram = design_gram + 1e-10 * state.data.rows * identity_like(design_gram)
    precision = _kronecker(design_gram, identity_like(gram)[None])
    precision = precision + _kronecker(pick @ prior @ pick.mT, gram)
    linear = pick @ prior @ (state["coefficients"] - mean).mT @ loadings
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
