"""The cut points of ordinal columns: the first is 0, and the rest are sorted half-normal draws.

Given the latent values, a cut point is pinned between two of them. So the latent values move
along: each keeps its relative place between the cut points around it.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchfa.kernels.linalg import cholesky, diagonal, identity_like, solve_lower
from torchfa.model import statistics
from torchfa.samplers import State, Update

CUT_VARIANCE = 9.0


def draw_cut_points(state: State) -> Update:
    """A Metropolis step for each column, proposed from a quadratic fit to the log density."""
    intervals, cuts, latent = state.data.intervals, state["cut_points"], state["latent"]
    lower, upper = intervals.bounds(cuts)
    place = ((latent - lower) / (upper - lower)).nan_to_num_(0, 0, 0)
    residual = latent - statistics.linear_predictor(state)
    terms = [torch.ones_like(place), place, place**2, residual, residual * place]
    # Cells of level k >= 1 lie above cut k - 1; the lowest level stays where it is.
    levels = torch.arange(1, cuts.shape[2] + 1, device=state.device)
    member = (intervals.level.mT[..., None] == levels).to(state.dtype)
    sums = (torch.stack([term.mT for term in terms], 2) @ member).double()
    count, places, squares, residuals, products = sums.unbind(2)

    free = intervals.marginal_cuts.isfinite() & (levels > 1)
    coupling = torch.diag_embed((places - squares)[..., :-1], offset=1)
    own = count - 2 * places + squares + pad(squares, (1, -1)) + 1 / CUT_VARIANCE
    curvature = torch.diag_embed(own) + coupling + coupling.mT
    slope = -(residuals - products + pad(products, (1, -1)) + cuts / CUT_VARIANCE)
    density = _Density(cuts, free, slope, curvature, count[..., :-1] * free[:, 1:])

    # A short step now and then lets a chain leave a poor start, where the fit is poor too.
    relaxation = 1.5 * state.random.uniform((*cuts.shape[:2], 1), cuts.dtype) - 0.5
    reach, noise = (1 - relaxation**2).sqrt(), state.random.normal(cuts.shape, cuts.dtype) * free
    log_here, root, pull = density.expand(torch.zeros_like(cuts))
    white = (1 - relaxation) * pull + reach * noise
    step = torch.linalg.solve_triangular(root.mT, white[..., None], upper=True)[..., 0]
    log_there, root_back, pull_back = density.expand(step)
    noise_back = (
        (step[..., None, :] @ root_back)[..., 0, :] + (1 - relaxation) * pull_back
    ) / reach
    log_ratio = log_there - log_here + (noise**2 - noise_back**2).sum(2) / 2
    log_ratio += (diagonal(root_back) / diagonal(root)).log().sum(2)
    step = step * state.random.accept(log_ratio)[..., None]

    below, above = intervals.around(step)
    return {"cut_points": cuts + step, "latent": latent + below.lerp_(above, place)}


class _Density:
    """The log density of a step: a quadratic, and the Jacobian `sum count * log(gap)`."""

    def __init__(self, cuts: Tensor, free: Tensor, slope: Tensor, curvature: Tensor, count: Tensor):
        self.cuts, self.free, self.slope, self.curvature = cuts, free, slope, curvature
        self.count = count

    def expand(self, step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The value, the Cholesky factor of minus the Hessian, and the whitened Newton step."""
        gaps = (self.cuts + step).diff().where(self.free[:, 1:], 1.0)
        ordered = (gaps > 0).all(2)
        gaps = gaps.where(gaps > 0, 1.0)
        bent = (self.curvature @ step[..., None])[..., 0]
        value = (step * (self.slope - bent / 2)).sum(2) + (self.count * gaps.log()).sum(2)
        differences = identity_like(self.curvature).diff(dim=0)
        gradient = (self.slope - bent + (self.count / gaps) @ differences) * self.free
        barrier = differences.mT @ (((self.count + 1) / gaps**2)[..., None] * differences)
        both_free = self.free[..., None] & self.free[:, None]
        root = cholesky((self.curvature + barrier).where(both_free, identity_like(barrier)))
        return value.where(ordered, -math.inf), root, solve_lower(root, gradient[..., None])[..., 0]
