"""The data as the sampler sees them."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from torchfa.kernels.levels import look_up
from torchfa.kernels.truncated import interval_terms
from torchfa.samplers.processes import Processes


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
    observed_share: Tensor
    enclosed_share: Tensor  # of cells that are exact, or counts above zero
    first_threshold: Tensor  # the typical bound of a column's lowest level, or of its zero counts

    @classmethod
    def of(cls, lower: Tensor, upper: Tensor, level: Tensor, cuts: Tensor, shifted: bool) -> Self:
        graded = cuts[:, 0].isfinite()
        observed = lower.isfinite() | upper.isfinite()
        enclosed = lower.isfinite() & upper.isfinite() & ~graded
        lowest = lower.isinf() & upper.isfinite()
        return cls(
            lower,
            upper,
            level,
            cuts,
            shifted,
            any_bounded=bool((((lower != upper) | graded) & observed).any()),
            any_graded=bool(graded.any()),
            all_graded=bool(graded.all()),
            observed_share=observed.sum(0) / len(lower),
            enclosed_share=enclosed.sum(0) / len(lower),
            first_threshold=upper.where(lowest, 0).sum(0) / lowest.sum(0).clamp(min=1),
        )

    @property
    def graded(self) -> Tensor:
        return self.marginal_cuts[:, 0].isfinite()

    @property
    def any_ordinal(self) -> bool:
        return self.marginal_cuts.shape[1] > 1

    @property
    def start_cuts(self) -> Tensor:
        return (self.marginal_cuts - self.marginal_cuts[:, :1]).nan_to_num()

    def around(self, at_cuts: Tensor) -> tuple[Tensor, Tensor]:
        """The entries of `at_cuts` (chain, variable, cut) below and above each cell."""
        padded = torch.cat([at_cuts[..., :1], at_cuts, at_cuts[..., -1:]], -1).to(self.lower.dtype)
        return look_up(padded, self.level), look_up(padded[..., 1:], self.level)

    def bounds(self, cut_points: Tensor) -> tuple[Tensor, Tensor]:
        below, above = self.around(cut_points)
        return below.add_(self.lower), above.add_(self.upper)

    def typical_values(self) -> Tensor:
        """Each cell's expected value if its column were a unit normal: where sampling starts."""
        mean = -self.marginal_cuts[:, 0].nan_to_num()
        lower, upper = (bound[0] for bound in self.bounds(self.start_cuts[None]))
        blocks = zip(
            *(bound.split(max(1, 2**20 // len(mean))) for bound in (lower, upper)), strict=True
        )
        means = [
            (mean + interval_terms(low - mean, high - mean)[1]).to(low.dtype)
            for low, high in blocks
        ]
        return torch.cat(means).clamp_(lower, upper)


@dataclass(frozen=True, eq=False)
class Observations:
    """`values` (row, variable), centred and scaled; tests may put a chain axis in front.

    With `intervals`, the values are only a start, and the state's `latent` takes their place.
    `designs` holds regressors by the name of their axis; "covariate" is (row, covariate).
    """

    values: Tensor
    designs: dict[str, Tensor] = field(default_factory=dict)
    intervals: Intervals | None = None
    shards: Processes = field(default_factory=Processes)  # those that hold the other rows
    teams: Processes = field(default_factory=Processes)  # those that run the other chains
    rows_elsewhere: int = 0
    whole: Tensor | None = None  # the real rows, where `values` is their condensed form

    @property
    def rows(self) -> int:
        """The number of rows in all shards together; `sizes["row"]` counts this one's."""
        return self.values.shape[-2] + self.rows_elsewhere

    def shard(self, shards: Processes) -> Self:
        """This process's share of the rows."""
        own, designs, cells = shards.share(self.rows), dict(self.designs), self.intervals
        if "covariate" in designs:
            designs["covariate"] = designs["covariate"][own].clone()
        if cells is not None:
            by_row = {
                name: getattr(cells, name)[own].clone() for name in ("lower", "upper", "level")
            }
            cells = dataclasses.replace(cells, **by_row)
        values = self.values[own].clone()
        return type(self)(values, designs, cells, shards, rows_elsewhere=self.rows - len(values))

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
        return self.shards.sum(
            torch.stack([each.double().square().sum(-2) for each in blocks]).sum(0)
        )

    @cached_property
    def mean_squares(self) -> Tensor:
        return self.square_sums / self.rows

    @cached_property
    def scatter(self) -> Tensor:
        return self.shards.sum(self.values.mT @ self.values)

    @cached_property
    def design_gram(self) -> Tensor:
        design = self.designs["covariate"]
        return self.shards.sum(design.mT @ design)[None]

    def in_float64(self) -> Self:
        return dataclasses.replace(self, values=self.values.double())
