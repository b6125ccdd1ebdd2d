"""The data as the sampler sees them."""

import dataclasses
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torchfa.kernels.truncated import log_normal_mass


@dataclass(frozen=True, eq=False)
class Intervals:
    """What each cell says about its latent value: that it lies between two bounds.

    `lower` and `upper` (row, variable) are equal in a Gaussian cell and infinite in a missing one.
    In a graded column, probit or ordinal, the cut points around `level` are added to them; the
    first cut point is 0 and the noise variance is 1. `marginal_cuts` (variable, cut) is NaN past a
    column's own cuts. `shifted` says that an offset has moved the bounds.
    """

    lower: Tensor
    upper: Tensor
    level: Tensor
    marginal_cuts: Tensor
    shifted: bool
    any_bounded: bool
    any_graded: bool
    all_graded: bool

    @classmethod
    def of(cls, lower: Tensor, upper: Tensor, level: Tensor, cuts: Tensor, shifted: bool) -> Self:
        graded = cuts[:, 0].isfinite()
        bounded = ((lower != upper) | graded) & (lower.isfinite() | upper.isfinite())
        flags = map(bool, (bounded.any(), graded.any(), graded.all()))
        return cls(lower, upper, level, cuts, shifted, *flags)

    @property
    def graded(self) -> Tensor:
        return self.marginal_cuts[:, 0].isfinite()

    @property
    def any_ordinal(self) -> bool:
        return self.marginal_cuts.shape[1] > 1

    @cached_property
    def observed(self) -> Tensor:
        return self.lower.isfinite() | self.upper.isfinite()

    @cached_property
    def shares(self) -> tuple[Tensor, Tensor]:
        """The share of each column's cells that are observed, and that have both their bounds."""
        enclosed = self.lower.isfinite() & self.upper.isfinite() & ~self.graded
        return self.observed.double().mean(-2), enclosed.double().mean(-2)

    @cached_property
    def first_threshold(self) -> Tensor:
        """The typical bound of each column's lowest level, or of its zero counts."""
        lowest = self.lower.isinf() & self.upper.isfinite()
        return self.upper.where(lowest, 0).sum(-2) / lowest.sum(-2).clamp(min=1)

    @property
    def start_cuts(self) -> Tensor:
        return (self.marginal_cuts - self.marginal_cuts[:, :1]).nan_to_num()

    def around(self, at_cuts: Tensor) -> tuple[Tensor, Tensor]:
        """The entries of `at_cuts` (chain, variable, cut) below and above each cell."""
        padded = torch.cat([at_cuts[..., :1], at_cuts, at_cuts[..., -1:]], -1).to(self.lower.dtype)
        index = self.level.long().expand(len(padded), -1, -1)
        return padded.mT.gather(1, index), padded.mT[:, 1:].gather(1, index)

    def bounds(self, cut_points: Tensor) -> tuple[Tensor, Tensor]:
        below, above = self.around(cut_points)
        return below.add_(self.lower), above.add_(self.upper)

    def typical_values(self) -> Tensor:
        """Each cell's expected value if its column were a unit normal: where sampling starts."""
        mean = -self.marginal_cuts[:, 0].nan_to_num()
        lower, upper = (bound[0] for bound in self.bounds(self.start_cuts[None]))
        below, above = lower - mean, upper - mean
        log_scale = log_normal_mass(below, above) + math.log(2 * math.pi) / 2
        expected = (-(below**2) / 2 - log_scale).exp() - (-(above**2) / 2 - log_scale).exp()
        return (mean + expected.nan_to_num(0, 0, 0)).to(lower.dtype).clamp_(lower, upper)


@dataclass(frozen=True, eq=False)
class Observations:
    """`values` (row, variable), centred and scaled; tests may put a chain axis in front.

    With `intervals`, the values are only a start, and the state's `latent` takes their place.
    `designs` holds regressors by the name of their axis; "covariate" is (row, covariate).
    """

    values: Tensor
    designs: dict[str, Tensor] = field(default_factory=dict)
    intervals: Intervals | None = None

    @property
    def sizes(self) -> dict[str, int]:
        sizes = {"row": self.values.shape[-2], "variable": self.values.shape[-1]}
        if self.intervals is not None:
            sizes["cut"] = self.intervals.marginal_cuts.shape[1]
        return sizes | {axis: design.shape[1] for axis, design in self.designs.items()}

    @cached_property
    def square_sums(self) -> Tensor:
        """The sum of squares of each column, in float64."""
        blocks = self.values.split(max(1, 2**22 // self.sizes["variable"]), dim=-2)
        return torch.stack([block.double().square().sum(-2) for block in blocks]).sum(0)

    @cached_property
    def mean_squares(self) -> Tensor:
        return self.square_sums / self.sizes["row"]

    @cached_property
    def scatter(self) -> Tensor:
        return self.values.mT @ self.values

    def in_float64(self) -> Self:
        return dataclasses.replace(self, values=self.values.double())
