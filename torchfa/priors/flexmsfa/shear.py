"""A shear between the columns, and against the covariates, that respects the gates."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchfa.kernels.gated_shear import Partner, shear_open_entries
from torchfa.model import statistics
from torchfa.samplers import State, Update

_MOST_COVARIATES = 8


def shear_gated(state: State, relaxation: float = 0.0) -> Update:
    """Each column's scores, where they are open, trade with the other scores and the covariates.

    Where those are zero in all the shut rows, as for a shared column, the likelihood has no say.
    """
    factors, weights = state.sizes["factor"], statistics.noise_weights(state).square()
    chosen, coefficients = _some_covariates(state), state["coefficients"].mT
    design = statistics.design(state).mT[chosen].expand(state.chains, -1, -1)
    loadings = torch.cat([state["loadings"].mT, coefficients[:, chosen]], 1)
    variance = torch.cat([state["column_variance"], state["coefficient_variance"][:, chosen]], 1)
    weighted = loadings * weights
    fit = weighted @ loadings.mT
    # Each column's view of the data, with the chosen covariates' part left in.
    projected = fit[:, :factors, factors:] @ design
    projected += statistics.combine_variables(state, weighted[:, :factors])

    unit = state.full(["factor"], 1.0, torch.float64)
    regressors, transform = shear_open_entries(
        torch.cat([state["scores"].mT, design], 1),
        state["gates"].mT,
        unit,
        unit[:, :1, None],
        Partner(1 / variance, loadings @ loadings.mT, fit, projected),
        pad(state["column_active"], (0, len(chosen)), value=True),
        state.random.normal(fit[:, :factors].shape, torch.float64),
        relaxation,
    )
    loadings = transform @ loadings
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
