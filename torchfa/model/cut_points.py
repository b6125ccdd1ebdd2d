"""The cut points of ordinal columns: the first is 0, and the rest are sorted half-normal draws.

Given the latent values, a cut point is pinned between two of them. So the latent values move
along: each keeps its relative place between the cut points around it.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchfa.kernels.levels import level_moments
from torchfa.kernels.linalg import identity_like
from torchfa.kernels.metropolis import newton_metropolis
from torchfa.model import statistics
from torchfa.samplers import State, Update

CUT_VARIANCE = 9.0


def draw_cut_points(state: State) -> Update:
    """A Metropolis step for each column, proposed from a quadratic fit to the log density."""
    intervals, cuts, latent = state.data.intervals, state["cut_points"], state["latent"]
    lower, upper = intervals.bounds(cuts)
    width = upper.sub_(lower)
    place = torch.sub(latent, lower, out=lower).div_(width).nan_to_num_(0, 0, 0)
    residual = torch.sub(latent, statistics.linear_predictor(state), out=width)
    # Cells of level k >= 1 lie above cut k - 1; the lowest level stays where it is.
    levels = torch.arange(1, cuts.shape[2] + 1, device=state.device)
    sums = state.data.shards.sum(level_moments(place, residual, intervals.level, len(levels)))
    count, places, squares, residuals, products = sums.unbind(2)

    free = intervals.marginal_cuts.isfinite() & (levels > 1)
    coupling = torch.diag_embed((places - squares)[..., :-1], offset=1)
    own = count - 2 * places + squares + pad(squares, (1, -1)) + 1 / CUT_VARIANCE
    curvature = torch.diag_embed(own) + coupling + coupling.mT
    slope = -(residuals - products + pad(products, (1, -1)) + cuts / CUT_VARIANCE)
    count, differences = count[..., :-1] * free[:, 1:], identity_like(curvature).diff(dim=0)

    def expand(step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The normal densities are quadratic in the step; the Jacobian is `prod gap^count`."""
        gaps = (cuts + step).diff().where(free[:, 1:], 1.0)
        ordered, gaps = (gaps > 0).all(2), gaps.where(gaps > 0, 1.0)
        bent = (curvature @ step[..., None])[..., 0]
        value = (step * (slope - bent / 2)).sum(2) + (count * gaps.log()).sum(2)
        barrier = differences.mT @ (((count + 1) / gaps**2)[..., None] * differences)
        gradient = slope - bent + (count / gaps) @ differences
        return value.where(ordered, -math.inf), gradient, curvature + barrier

    step, _ = newton_metropolis(state.random, expand, torch.zeros_like(cuts), free)
    below, above = intervals.around(step)
    return {"cut_points": cuts + step, "latent": below.lerp_(above, place).add_(latent)}
