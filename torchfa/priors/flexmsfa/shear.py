"""A shear between the columns, and against the covariates, that respects the gates."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal, draw_gaussian
from torchfa.model import statistics
from torchfa.samplers import State, Update

_MOST_COVARIATES = 8


def shear_gated(state: State, relaxation: float = 0.0) -> Update:
    """For each column h in turn, with X the other scores and the covariates, and T their loadings:
    `T += l_h c'`, and `scores_h -= X c` in the rows where h is open.

    The open rows keep their fit, so they weigh in through the scores' prior alone; the shut rows
    weigh in through their likelihood. Both are normal in c, which is drawn exactly. Where X is zero
    in all the shut rows, as for a shared column, the likelihood drops out and c is free to roam.
    """
    factors, weights = state.sizes["factor"], statistics.noise_weights(state).square()
    regressors, loadings = state["scores"].mT.double(), state["loadings"].mT.double()
    precision, in_use = 1 / state["column_variance"], state["column_active"]
    projected = statistics.combine_variables(state, loadings * weights).double()
    if "coefficients" in state:
        chosen = _some_covariates(state)
        design, coefficients = statistics.design(state).mT[chosen], state["coefficients"].mT
        projected += (loadings * weights) @ coefficients[:, chosen].mT @ design
        regressors = torch.cat([regressors, design.expand(state.chains, -1, -1)], 1)
        loadings = torch.cat([loadings, coefficients[:, chosen]], 1)
        precision = torch.cat([precision, 1 / state["coefficient_variance"][:, chosen]], 1)
        in_use = torch.nn.functional.pad(in_use, (0, len(chosen)), value=True)
    else:
        regressors, loadings = regressors.clone(), loadings.clone()

    moving = (in_use[:, :factors, None] & in_use[:, None]).double()
    diagonal(moving).zero_()
    gates, origin = state["gates"].mT, torch.zeros_like(precision[:, None])
    for h in range(factors):
        own, free, is_open = slice(h, h + 1), moving[:, h, None], gates[:, h, None]
        column = loadings[:, own].clone()
        overlap, whitened = (torch.cat([column, column * weights], 1) @ loadings.mT).split(1, 1)
        residual = projected[:, own].baddbmm(whitened, regressors, alpha=-1)
        stiffness = whitened[..., own].where(~is_open, 1.0)
        rows = torch.cat([regressors * stiffness, regressors[:, own].where(is_open, residual)], 1)
        gram, pull = statistics.row_products(rows, regressors.mT).split(len(origin.mT[0]), 1)

        gram = gram * (free * free.mT)
        diagonal(gram).addcmul_(precision, overlap[:, 0, own]).add_(1 - free[:, 0])
        pull = (pull - precision[:, None] * overlap) * free
        step = draw_gaussian(state.random, gram, pull, origin, relaxation) * free
        regressors[:, own] -= (step @ regressors).mul_(is_open)
        loadings.addcmul_(step.mT, column)
        projected.addcmul_(step.mT[:, :factors], projected[:, own].clone())

    moved = {"scores": regressors[:, :factors].mT, "loadings": loadings[:, :factors].mT}
    if "coefficients" in state:
        moved["coefficients"] = coefficients.index_copy(1, chosen, loadings[:, factors:]).mT
    return moved


def _some_covariates(state: State) -> Tensor:
    """The intercept and a few others: with a centred contrast, it singles out one group."""
    place = state.random.uniform((state.sizes["covariate"],))
    place[:1].zero_()
    return place.argsort()[:_MOST_COVARIATES]
