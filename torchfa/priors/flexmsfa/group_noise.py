"""A noise variance for each group and column, each with the prior that `model.noise` gives one.

The least of a column's variances is its `noise_variance`, and the rest is `group_noise`:

    cell = latent + N(0, group_noise_gj), with latent ~ N(linear predictor, noise_variance_j)

Every other step works on the latent values, and so sees one noise variance for each column.
Probit and ordinal columns keep a variance of 1.
"""

import dataclasses
import functools

import torch
from torch import Tensor

from torchfa.kernels.truncated import truncated_normal
from torchfa.model import forward, latent, noise, statistics
from torchfa.samplers import State, Step, Update, Variable

VARIABLE = Variable("group_noise", ("group", "variable"), 0.0, torch.float64)
# These steps take a cell to be its latent value.
_UNFIT = ("noise", "noise rate", "collapsed columns")


def put_into(steps: list[Step], learn_rate: bool) -> list[Step]:
    own = Step("group noise and latent values", functools.partial(update, learn_rate=learn_rate))
    return [own if s.name == "latent values" else s for s in steps if s.name not in _UNFIT]


def update(state: State, learn_rate: bool) -> Update:
    """Draw the variances with the latent values integrated out, and then those values."""
    data, mean, rate = state.data, statistics.linear_predictor(state), state["noise_rate"]
    total = state["noise_variance"][:, None] + state["group_noise"]
    residuals, _ = cell_residuals(state, mean)
    precision = state.random.capped_gamma(
        1 + data.group_sizes[:, None] / 2,
        rate[:, None, None] + data.by_group(residuals.square().mT).mT / 2,
        1 / noise.noise_floor(state)[..., None, :],
        1 / total,
    )
    if learn_rate:
        learned = noise.where_learned(state, precision, 0.0).flatten(1)
        rate = state.random.gamma(1 + (learned > 0).sum(1), 1 + learned.sum(1))

    variances = _split(state, 1 / precision)
    common, added = variances["noise_variance"][:, None], variances["group_noise"]
    share = common / (common + added)
    share, spread = (x.to(state.dtype)[:, data.group] for x in (share, (share * added).sqrt()))
    values = mean + share * residuals + spread * state.row_random.normal(mean.shape)
    values = values.clamp(*latent.bounds(state)).where(data.intervals.graded, values)
    return {**variances, "noise_rate": rate, "latent": values}


def draw_prior(state: State, rate: Tensor) -> Update:
    scale = rate[:, None, None].expand_as(state["group_noise"])
    return _split(state, state.random.inverse_gamma(1, scale))


def add_to_data(state: State, values: Tensor) -> None:
    """Observe the latent `values` through the groups' noise, for tests of the sampler."""
    spread = state["group_noise"][:, state.data.group].sqrt()
    cells = values + spread * state.random.normal(values.shape)
    state.data = dataclasses.replace(state.data, intervals=forward.coarsen(state, cells))


def _split(state: State, total: Tensor) -> dict[str, Tensor]:
    total = noise.where_learned(state, total, 1.0)
    least = total.amin(1)
    return {"noise_variance": least, "group_noise": total - least[:, None]}


def cell_residuals(state: State, mean: Tensor) -> tuple[Tensor, Tensor]:
    """What `mean` leaves of each cell, and the noise standard deviation there."""
    total = state["noise_variance"][:, None] + state["group_noise"]
    spread = total.sqrt().to(state.dtype)[:, state.data.group]
    lower, upper = (bound - mean for bound in latent.bounds(state))
    if state.data.intervals.any_bounded:
        return truncated_normal(state.row_random, lower / spread, upper / spread) * spread, spread
    return (state.row_random.normal(mean.shape) * spread).clamp_(lower, upper), spread
