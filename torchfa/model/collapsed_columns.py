"""Redrawing a few variables' regressions with their latent values integrated out.

Where most cells lie far from their bounds (a species that is almost always there, or that a
covariate almost separates), latent values and coefficients hold each other in place.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchfa.kernels.host import empty_like
from torchfa.kernels.linalg import weighted_grams
from torchfa.kernels.metropolis import newton_metropolis
from torchfa.kernels.truncated import interval_terms, truncated_normal
from torchfa.model import coefficient_prior, latent, statistics
from torchfa.samplers import State, Update

EVERY = 3
_COLUMNS = 8


def prioritise_columns(state: State) -> Update:
    """In warm-up: favour the columns whose cells say least about their latent values."""
    share = latent.information(state) / state.data.intervals.observed_share
    return {"column_priority": -3 * share.mean(0).clamp(min=1e-3).log().repeat(state.chains, 1)}


def redraw_columns(state: State, precision: Tensor, mask: Tensor | None) -> Update:
    priority = state["column_priority"][0]
    gumbel = -(-state.random.uniform(priority.shape).log()).log()
    chosen = (priority + gumbel).topk(min(_COLUMNS, len(priority))).indices

    def own(values: Tensor) -> Tensor:
        return values.expand(state.chains, state.sizes["variable"], -1)[:, chosen]

    loadings, coefficients = own(state["loadings"]).double(), own(state["coefficients"])
    design, covariates = statistics.design(state).mT, state.sizes["covariate"]
    regressors = torch.cat([design.expand(state.chains, -1, -1), state["scores"].mT], 1)
    weight = own(statistics.noise_weights(state).mT)
    lower, upper = (own(bound.mT).double() * weight for bound in latent.bounds(state))
    factors, (centre, shared) = state.sizes["factor"], coefficient_prior.mean_and_precision(state)
    centre, diagonal = (
        pad(centre, (0, factors)),
        pad(own(precision).expand_as(loadings), (covariates, 0)),
    )
    prior = pad(shared, (0, factors, 0, factors))[:, None] + torch.diag_embed(diagonal)
    free = torch.ones_like(diagonal, dtype=torch.bool)
    if mask is not None:
        free[..., covariates:] = own(mask)

    def expand(point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, total = point * weight @ regressors, state.data.shards.sum
        log_mass, slope, curvature = interval_terms(lower - mean, upper - mean)
        pull = (prior @ (point - centre)[..., None])[..., 0]
        return (
            total(log_mass.sum(2)) - (pull * (point - centre)).sum(2) / 2,
            total(slope @ regressors.mT) * weight - pull,
            total(weighted_grams(curvature, regressors)) * weight[..., None] ** 2 + prior,
        )

    point, moved = newton_metropolis(
        state.random, expand, torch.cat([coefficients, loadings], 2), free
    )
    mean = point * weight @ regressors
    fresh = (mean + truncated_normal(state.row_random, lower - mean, upper - mean)) / weight
    values = fresh.to(state.dtype).where(moved[..., None], own(state["latent"].mT))
    coefficients, loadings = point.split([covariates, state.sizes["factor"]], 2)
    return {
        "coefficients": state["coefficients"].index_copy(1, chosen, coefficients),
        "loadings": state["loadings"].mT.index_copy(2, chosen, loadings.mT.to(state.dtype)).mT,
        "latent": empty_like(state["latent"])
        .copy_(state["latent"])
        .index_copy_(2, chosen, values.mT),
    }
