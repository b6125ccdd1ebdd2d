"""A shear between the columns, and against the covariates, that respects the gates."""

import torch
from torch import Tensor
from torch.nn.functional import pad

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
    chosen, coefficients = _some_covariates(state), state["coefficients"].mT
    design = statistics.design(state).mT[chosen].expand(state.chains, -1, -1)
    regressors = torch.cat([state["scores"].mT, design], 1)
    loadings = torch.cat([state["loadings"].mT, coefficients[:, chosen]], 1)
    variance = torch.cat([state["column_variance"], state["coefficient_variance"][:, chosen]], 1)
    precision, in_use = 1 / variance, pad(state["column_active"], (0, len(chosen)), value=True)
    # Each column's view of the data, with the chosen covariates' part left in.
    weighted = loadings[:, :factors] * weights
    projected = weighted @ loadings[:, factors:].mT @ design
    projected += statistics.combine_variables(state, weighted)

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
        sums = statistics.row_products(state, rows, regressors.mT)
        gram, pull = sums[:, :-1], sums[:, -1:]

        gram = gram * (free * free.mT)
        diagonal(gram).addcmul_(precision, overlap[:, 0, own]).add_(1 - free[:, 0])
        pull = (pull - precision[:, None] * overlap) * free
        step = draw_gaussian(state.random, gram, pull, origin, relaxation) * free
        regressors[:, own] -= (step @ regressors).mul_(is_open)
        loadings.addcmul_(step.mT, column)
        projected.addcmul_(step.mT[:, :factors], projected[:, own].clone())

    return {
        "scores": regressors[:, :factors].mT,
        "loadings": loadings[:, :factors].mT,
        "coefficients": coefficients.index_copy(1, chosen, loadings[:, factors:]).mT,
    }


def _some_covariates(state: State) -> Tensor:
    """The intercept and a few others: with a centred contrast, it singles out one group."""
    place = state.random.uniform((state.sizes["covariate"],))
    place[:1].zero_()
    return place.argsort()[:_MOST_COVARIATES]
