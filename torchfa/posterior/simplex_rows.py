"""The proportions of a row given the signatures, by sequential importance sampling.

Factor by factor, the one that looks most absent is set to zero, to all that is left, or to a
truncated normal, and the others are conditioned on it. The mean weight is the row's density.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchfa.kernels.linalg import diagonal, identity_like
from torchfa.kernels.random import RandomStream
from torchfa.kernels.truncated import log_normal_mass, truncated_normal


class RowLikelihood(NamedTuple):
    """`log_constant + a @ linear - a @ precision @ a / 2`, with leading axes (draw, row)."""

    precision: Tensor
    linear: Tensor
    log_constant: Tensor


class ProjectedRows(NamedTuple):
    """Rows in orthonormal axes that span the basis on their own observed cells.

    `axes` (row, component, component) takes a point's coordinates along the basis to those axes.
    """

    axes: Tensor
    coordinates: Tensor
    outside_squares: Tensor
    cells: Tensor

    @classmethod
    def of(cls, rows: Tensor, basis: Tensor) -> "ProjectedRows":
        observed, rows = (~rows.isnan()).double(), rows.nan_to_num()
        overlap = observed @ (basis[:, None] * basis).flatten(0, 1).T
        share, turn = torch.linalg.eigh(overlap.unflatten(1, (len(basis), len(basis))))
        length = share.where(share > 1e-10, 0).sqrt()
        coordinates = (((rows @ basis.T)[:, None] @ turn)[:, 0] / length).where(length > 0, 0)
        outside = rows.square().sum(1) - coordinates.square().sum(1)
        return cls(turn * length[:, None], coordinates, outside, observed.sum(1))

    def likelihood(self, vertices: Tensor, noise: Tensor, leftover: float) -> RowLikelihood:
        """The noise variance is `noise` (draw,) along the basis, and `leftover` across it."""
        variance = leftover + (noise[:, None, None] - leftover) * self.axes.square().sum(1)
        design = vertices[:, None] @ self.axes
        weighted = design / variance[:, :, None]
        energy = (self.coordinates**2 / variance + (variance / leftover).log()).sum(-1)
        energy += self.outside_squares / leftover + self.cells * math.log(2 * math.pi * leftover)
        linear = (weighted * self.coordinates[:, None]).sum(-1)
        return RowLikelihood(weighted @ design.mT, linear, -energy / 2)


def propose_scores(
    random: RandomStream, likelihood: RowLikelihood, presence: Tensor, particles: int
) -> tuple[Tensor, Tensor]:
    """Proportions (draw, row, particle, factor), and their log likelihood less log proposal.

    `presence` (draw, factor), the rough chance that a factor is present, only guides the proposal.
    """
    scores, log_proposal = _propose(random, likelihood, presence, particles)
    pull = likelihood.linear[:, :, None] - scores @ likelihood.precision / 2
    return scores, likelihood.log_constant[..., None] + (scores * pull).sum(-1) - log_proposal


def _propose(
    random: RandomStream, likelihood: RowLikelihood, presence: Tensor, particles: int
) -> tuple[Tensor, Tensor]:
    # The likelihood, tamed by a unit ridge, as a normal on the plane where proportions sum to one.
    covariance = torch.linalg.inv(likelihood.precision + identity_like(likelihood.precision))
    mean, with_sum = (covariance @ likelihood.linear[..., None])[..., 0], covariance.sum(-1)
    slope = with_sum / with_sum.sum(-1, keepdim=True)
    mean = mean + slope * (1 - mean.sum(-1, keepdim=True))
    covariance = covariance - slope[..., None] * with_sum[..., None, :]

    mean = mean[:, :, None].expand(-1, -1, particles, -1)
    covariance = covariance[:, :, None].expand(-1, -1, particles, -1, -1)
    presence = presence[:, None, None].expand_as(mean)
    scores, waiting = torch.zeros_like(mean), torch.ones_like(mean, dtype=torch.bool)
    left = torch.ones_like(mean[..., :1])
    log_proposal = torch.zeros_like(left)
    for _ in range(mean.shape[-1] - 1):
        sds = diagonal(covariance).clamp(min=1e-30).sqrt()
        factor = (mean / sds).masked_fill(~waiting, torch.inf).argmin(-1, keepdim=True)
        center, sd, weight = (each.gather(-1, factor) for each in (mean, sds, presence))
        waiting = waiting.scatter(-1, factor, False)
        log_odds_alone = (-presence * waiting).log1p().sum(-1, keepdim=True)
        value, log_density = _draw_one(random, center, sd, left, -weight.logit(), log_odds_alone)
        log_proposal += log_density.where(left > 0, 0)
        scores, left = scores.scatter(-1, factor, value), left - value
        column = covariance.take_along_dim(factor[..., None], -2)[..., 0, :] / sd
        mean = mean + column * (value - center) / sd
        covariance = covariance - column[..., None] * column[..., None, :]
    return scores + left * waiting, log_proposal[..., 0]


def _draw_one(
    random: RandomStream,
    center: Tensor,
    sd: Tensor,
    left: Tensor,
    log_odds_absent: Tensor,
    log_odds_alone: Tensor,
) -> tuple[Tensor, Tensor]:
    """Zero, all that is `left`, or a value between; and the log density of that choice."""

    def log_normal(standard: Tensor) -> Tensor:
        return -(standard**2) / 2 - (math.sqrt(2 * math.pi) * sd).log()

    lower, upper = -center / sd, (left - center) / sd
    between = truncated_normal(random, lower, upper)
    log_mass = log_normal_mass(lower, upper).nan_to_num(-torch.inf, neginf=-torch.inf)
    absent, alone = log_normal(lower) + log_odds_absent, log_normal(upper) + log_odds_alone
    cases = torch.cat([absent, alone, log_mass], -1)
    case = random.categorical(cases)[..., None]
    value = (center + sd * between).clamp(min=0).minimum(left).where(case == 2, left * case)
    log_density = cases.log_softmax(-1).gather(-1, case)
    return value, log_density + (log_normal(between) - log_mass).where(case == 2, 0)
