"""Warm-up: telling the pooled factors apart by where they act, and settling their number."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from torchfa.model import latent, rank, statistics
from torchfa.model.observations import Observations
from torchfa.priors.flexmsfa import group_noise, roles
from torchfa.priors.flexmsfa.groups import LARGE_GROUP
from torchfa.samplers import State, Update

SPARE_COLUMNS = 2
_LEAST_CLEARNESS = 2.0
# In units of the largest eigenvalue of noise. Latent values are drawn to agree with the present
# fit, which masks a missing factor, so less is asked of them.
_BIRTH_EDGE, _LATENT_BIRTH_EDGE = 1.25, 1.0
_ROTATION_ROUNDS = 200
_GROUP_WEIGHT = 0.8
_POWER_ITERATIONS = 10


def richest_chain(state: State) -> Update:
    """Give every chain the pooled fit with the most factors.

    Latent values hide a missing factor, so a chain that starts short of one stays short.
    """
    richest = _pooled_factors(state)[0].sum(1).argmax().expand(state.chains)
    return {name: state[name][richest] for name in state.variables}


def _pooled_factors(state: State) -> tuple[Tensor, Tensor]:
    """Which principal axes stand above the noise, and those axes."""
    strengths, axes = rank.principal_axes(rank.strength_grams(state))
    return strengths > rank.noise_edge(state) - 1, axes


def separate(state: State, keep_all: bool) -> Update:
    """Turn the pooled fit so that each factor acts in few rows, and make every one specific."""
    active, axes = _pooled_factors(state)
    active |= keep_all
    loadings = axes.mT @ state["loadings"].mT.double() * active[..., None]
    scores = torch.linalg.solve(axes, state["scores"].mT.double()) * active[..., None]
    for chain, kept in enumerate(active):
        turn = _concentrating_rotation(state, scores[chain, kept])
        scores[chain, kept], loadings[chain, kept] = (
            turn @ scores[chain, kept],
            turn @ loadings[chain, kept],
        )
    return {
        "loadings": loadings.mT,
        "scores": scores.mT,
        "column_active": active,
        "column_specific": active,
        "gates": active[:, None].expand_as(state["gates"]),
    }


def _concentrating_rotation(state: State, scores: Tensor) -> Tensor:
    """The rotation of white `scores` (factor, row) whose variances differ most between rows."""
    data, size = state.data, len(scores)
    weight = _GROUP_WEIGHT if state.sizes["group"] > 1 else 0.0
    turn = torch.linalg.qr(state.random.normal((size, size), scores.dtype))[0]
    for _ in range(_ROTATION_ROUNDS if size > 1 else 0):
        turned = turn @ scores
        pooled = data.by_row(data.by_group(turned.square()[None])[0] / data.group_sizes)
        left, _, right = torch.linalg.svd(turned * turned.square().lerp(pooled, weight) @ scores.mT)
        turn = left @ right
    return turn


def prune(state: State) -> Update:
    """Switch off each chain's weakest column, if noise alone could have made it."""
    clearness = roles.clearness(state).where(state["column_active"], torch.inf)
    keep = (clearness > _LEAST_CLEARNESS) | (clearness > clearness.amin(1, keepdim=True))
    per_column = {name: state[name] & keep for name in ("column_active", "column_specific")}
    per_entry = {name: state[name] * keep[:, None] for name in ("loadings", "scores", "gates")}
    return per_column | per_entry


def is_coarse(data: Observations) -> bool:
    return data.intervals is not None and data.intervals.any_bounded


def drifts(data: Observations) -> bool:
    """Probit or ordinal data in small groups, whose gates slowly take the place of their means."""
    small = data.sizes["row"] < LARGE_GROUP * data.sizes["group"]
    return small and data.intervals is not None and data.intervals.all_graded


def force_birth(state: State) -> Update:
    """Switch on a spare column where the residuals of all rows, or of a large group, hold one."""
    data, mean = state.data, statistics.linear_predictor(state)
    if "group_noise" in state:  # it soaks up a missing factor, which the latent values then lack
        unexplained, spread = group_noise.cell_residuals(state, mean)
    else:
        unexplained = (statistics.table(state) - mean).to(state.dtype)
        spread = state["noise_variance"].sqrt().to(state.dtype)[:, None].expand_as(mean)
    residuals = unexplained / spread
    members = pad(data.group == data.watched[:, None], (0, 0, 1, 0), value=True)
    rows = members.sum(1)
    directions = state.random.normal((state.chains, len(members), state.sizes["variable"]))
    for _ in range(_POWER_ITERATIONS):
        directions = normalize((directions @ residuals.mT * members) @ residuals, dim=2)
    eigenvalues = (directions @ residuals.mT * members).square().sum(2) / rows
    excess, best = (eigenvalues / (1 + (state.sizes["variable"] / rows).sqrt()) ** 2).max(1)

    chain, active = torch.arange(state.chains, device=state.device), state["column_active"]
    column = (directions * (eigenvalues[..., None] - 1).clamp(min=0).sqrt())[chain, best, None]
    edge = _LATENT_BIRTH_EDGE if is_coarse(data) else _BIRTH_EDGE
    born = (excess > edge)[:, None] & ~active & ((~active).cumsum(1) == 1)
    column *= (members[best] / rows[best, None]).to(state.dtype)[:, None] @ spread
    values = {
        "loadings": column.where(born[..., None], state["loadings"].mT).mT,
        "column_active": active | born,
        "column_specific": state["column_specific"] | born,
        "gates": members[best][..., None].where(born[:, None], state["gates"]),
    }
    if "group_noise" in state:
        cells = (mean + unexplained).clamp_(*latent.bounds(state))
        values["latent"] = cells.where(born.any(1)[:, None, None], state["latent"])
    return values


def resize(state: State, limit: int) -> Update:
    """Keep a few columns more than any chain uses."""
    active = state["column_active"]
    wanted = min(int(active.sum(1).max()) + SPARE_COLUMNS, limit)
    if wanted != active.shape[1]:
        order = active.byte().argsort(dim=-1, descending=True, stable=True)
        state.reindex("factor", pad(order, (0, wanted - active.shape[1]), value=-1))
    return {}
