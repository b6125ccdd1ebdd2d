"""Noise that each group adds to the noise that all share.

    cell        = latent + N(0, group_noise_gj), with latent ~ N(linear predictor, noise_variance_j)
    group_noise ~ Exponential(rate), and rate ~ Gamma(1, 0.1)

Every other step works on the latent values, and so sees one noise variance for each column.
Probit and ordinal columns have no noise to add.
"""

import dataclasses

import torch
from torch import Tensor

from torchfa.kernels.truncated import truncated_normal
from torchfa.model import forward, latent, noise, statistics
from torchfa.samplers import State, Update, Variable

VARIABLES = (
    Variable("group_noise", ("group", "variable"), 0.0, torch.float64),
    Variable("group_noise_rate", (), 10.0, torch.float64, stored=False),
)
_RATE_OF_RATE = 0.1


def draw_prior(state: State) -> Update:
    rate = state.random.gamma(1, state.full((), _RATE_OF_RATE, torch.float64))
    added = state.random.gamma(1, rate[:, None, None].expand_as(state["group_noise"]))
    return {"group_noise": noise.where_learned(state, added, 0.0), "group_noise_rate": rate}


def add_to_data(state: State, values: Tensor) -> None:
    """Observe the latent `values` through the groups' noise, for tests of the sampler."""
    spread = state["group_noise"][:, state.data.group].sqrt()
    cells = values + spread * state.random.normal(values.shape)
    state.data = dataclasses.replace(state.data, intervals=forward._coarsen(state, cells))


def update(state: State) -> Update:
    """Draw the variances with the latent values integrated out, and then those values."""
    data, mean = state.data, statistics.linear_predictor(state)
    total = state["noise_variance"][:, None] + state["group_noise"]
    residuals = _cell_residuals(state, mean, total.sqrt().to(state.dtype)[:, data.group])
    total = _draw_totals(state, total, data.by_group(residuals.square().mT).mT)
    common = noise.where_learned(state, _draw_common(state, total), 1.0)
    added = noise.where_learned(state, total - common[:, None], 0.0)

    count = (added > 0).sum((1, 2))
    rate = state.random.gamma(1 + count, _RATE_OF_RATE + added.sum((1, 2)))
    kept = common[:, None] / (common[:, None] + added)
    kept, spread = (each.to(state.dtype)[:, data.group] for each in (kept, (kept * added).sqrt()))
    values = mean + kept * residuals + spread * state.row_random.normal(mean.shape)
    return {
        "latent": values.clamp(*latent.bounds(state)).where(data.intervals.graded, values),
        "noise_variance": common,
        "group_noise": added,
        "group_noise_rate": rate,
    }


def _cell_residuals(state: State, mean: Tensor, spread: Tensor) -> Tensor:
    lower, upper = (bound - mean for bound in latent.bounds(state))
    if state.data.intervals.any_bounded:
        return truncated_normal(state.row_random, lower / spread, upper / spread) * spread
    return (state.row_random.normal(mean.shape) * spread).clamp_(lower, upper)


def _draw_totals(state: State, total: Tensor, squares: Tensor) -> Tensor:
    """Two Metropolis steps: a proposal from the likelihood, and one from the prior."""
    random, half_rows = state.random, state.data.group_sizes[:, None] / 2
    common, rate = state["noise_variance"][:, None], state["group_noise_rate"][:, None, None]

    proposal = random.inverse_gamma(half_rows, squares / 2)
    accepted = random.accept((proposal / total).log() - rate * (proposal - total))
    total = proposal.where(accepted & (proposal > common), total)

    proposal = common + random.gamma(1, rate.expand_as(total))
    log_ratio = half_rows * (total / proposal).log() + squares * (1 / total - 1 / proposal) / 2
    return proposal.where(random.accept(log_ratio), total)


def _draw_common(state: State, total: Tensor) -> Tensor:
    """Move the line between common and added noise, which the data cannot see."""
    current, slope = state["noise_variance"], state["group_noise_rate"] * state.sizes["group"]
    proposal = total.amin(1) - state.random.gamma(1, slope[:, None].expand_as(current))
    log_ratio = 2 * (current / proposal).log()
    log_ratio += state["noise_rate"][:, None] * (1 / current - 1 / proposal)
    return proposal.where(
        state.random.accept(log_ratio) & (proposal > noise.noise_floor(state)), current
    )
