"""The scores of a row given its cells, and the row's density with the scores integrated out."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchfa.kernels.linalg import cholesky, diagonal, identity_like, solve_lower
from torchfa.kernels.random import RandomStream
from torchfa.kernels.truncated import interval_terms, log_normal_mass

SAMPLES = 8  # importance samples for each draw of the parameters; they come in opposite pairs
_NEWTON_STEPS = 30
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Conditional(NamedTuple):
    """Weighted `scores` (draw, sample, row, factor); the mean weight is the row's density."""

    scores: Tensor
    log_weights: Tensor

    @property
    def log_density(self) -> Tensor:
        return self.log_weights.logsumexp(1) - math.log(self.log_weights.shape[1])


def condition(
    random: RandomStream, loadings: Tensor, lower: Tensor, upper: Tensor, on: Tensor | None = None
) -> Conditional:
    """Condition N(0, I) scores on `lower <= loadings @ scores + N(0, I) <= upper`.

    `loadings` is (draw, variable, factor) and the bounds are (draw, row, variable), all in units of
    the noise. Equal bounds are an exact cell. The samples come from the Laplace approximation,
    which is exact, with equal weights, if every cell is exact or missing. Scores where `on` (draw,
    row, factor) is False play no part, and are zero.
    """
    cells = RowCells(lower, upper)
    mode = loadings.new_zeros((*lower.shape[:2], loadings.shape[2]))
    on = torch.ones_like(mode[:, :1]) if on is None else on.to(mode.dtype)
    for _ in range(_NEWTON_STEPS):
        slope, curvature = cells.derivatives(mode @ loadings.mT)
        if curvature.shape[1] == 1:
            information = ((loadings.mT * curvature) @ loadings)[:, None]
        else:
            outer = (loadings[..., None] * loadings[..., None, :]).flatten(2)
            information = (curvature @ outer).view(*mode.shape, -1)
        precision = information * (on[..., None] * on[..., None, :]) + identity_like(information)
        factor = cholesky(precision)
        root = solve_lower(factor, identity_like(precision))
        step = _times(_times(slope @ loadings * on - mode, root.mT), root)
        mode = mode + step
        if not cells.any_bounded or step.abs().max() < 0.2:
            break

    pairs = SAMPLES // 2 if cells.any_bounded else 1
    noise = random.normal((len(mode), pairs, *mode.shape[1:])) * on[:, None]
    steps = torch.stack([_times(each, root) for each in noise.unbind(1)], 1)
    if cells.any_bounded:
        # A pair as wide as the prior bounds the weights where the posterior is skewed.
        steps[:, 0] = noise[:, 0]
        noise[:, 0] = _times(steps[:, 0], factor)
    log_proposal = diagonal(factor).log().sum(-1)[:, None] - noise.square().sum(-1) / 2
    if cells.any_bounded:
        wide = -steps.square().sum(-1) / 2
        log_proposal = wide.logaddexp(log_proposal + math.log(pairs - 1)) - math.log(pairs)
    scores = mode[:, None] + torch.cat([steps, -steps], 1)
    log_ratio = -scores.square().sum(-1) / 2 - log_proposal.repeat(1, 2, 1)
    weighed = scores.unbind(1) if cells.any_bounded else scores.unbind(1)[:1]
    log_likelihood = torch.stack([cells.log_likelihood(each @ loadings.mT) for each in weighed], 1)
    log_weights = log_likelihood + log_ratio[:, : len(weighed)]
    return Conditional(scores, log_weights.expand(scores.shape[:3]))


def _times(rows: Tensor, matrices: Tensor) -> Tensor:
    """(draw, row, k) by (draw, row or 1, k, k)."""
    return (
        rows @ matrices[:, 0] if matrices.shape[1] == 1 else (rows[:, :, None] @ matrices)[:, :, 0]
    )


class RowCells:
    def __init__(self, lower: Tensor, upper: Tensor) -> None:
        exact = lower[:1] == upper[:1]
        self.values = lower if exact.all() else lower.where(exact, 0)
        self.bounded = ~exact[0] & (lower[0].isfinite() | upper[0].isfinite())
        self.any_bounded = bool(self.bounded.any())
        if self.any_bounded:
            self.lower, self.upper = lower[:, self.bounded], upper[:, self.bounded]
        # Rows that lack the same cells share one precision matrix.
        alike = not self.any_bounded and (exact == exact[:, :1]).all()
        self.exact = (exact[:, :1] if alike else exact).to(lower.dtype)

    def log_likelihood(self, mean: Tensor) -> Tensor:
        squares = (self.values - mean).square_().mul_(self.exact)
        if self.any_bounded:
            centre = mean[:, self.bounded]
            squares[:, self.bounded] = -2 * log_normal_mass(
                self.lower - centre, self.upper - centre
            )
        return -squares.sum(-1) / 2 - _LOG_ROOT_TWO_PI * self.exact.sum(-1)

    def derivatives(self, mean: Tensor) -> tuple[Tensor, Tensor]:
        """The slope of each cell's log likelihood, and minus its second derivative."""
        slope, curvature = (self.values - mean).mul_(self.exact), self.exact.repeat(len(mean), 1, 1)
        if self.any_bounded:
            centre = mean[:, self.bounded]
            terms = interval_terms(self.lower - centre, self.upper - centre)
            slope[:, self.bounded], curvature[:, self.bounded] = terms[1:]
        return slope, curvature
