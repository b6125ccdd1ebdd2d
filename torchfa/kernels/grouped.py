"""Sums over groups of rows."""

from typing import Protocol

from torch import Tensor
from torch.nn.functional import softplus

from torchfa.kernels.fused import with_twin


class Grouping(Protocol):
    @property
    def group(self) -> Tensor:
        """The number of each row's group."""

    def by_group(self, values: Tensor) -> Tensor:
        """Sum (chain, k, row) to (chain, k, group)."""

    def by_row(self, values: Tensor) -> Tensor:
        """Spread (..., group) to (..., row)."""


@with_twin
def sum_softplus(offsets: Tensor, values: Tensor, grouping: Grouping) -> Tensor:
    """For each of the `offsets` (chain, k, group), `log(1 + exp(offset + value))` summed over the
    `values` (chain, row) of its group. All is in float64.
    """
    return grouping.by_group(softplus(grouping.by_row(offsets).add_(values[:, None]), threshold=40))
