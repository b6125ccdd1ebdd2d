"""A small linear system for every row, in which unknowns are switched on and off."""

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin


class RowSystems:
    """Each row's equations `precision @ scores = right`, solved for the row's open columns.

    Opening or shutting a column is one pivot of Goodnight's (1979) sweep operator. The array is
    (chain, column, column + right-hand side, row), so that the arithmetic runs along the rows.
    `precision` is (chain, column, column, row or 1); the rest are (chain, column, row).
    """

    def __init__(self, precision: Tensor, rights: list[Tensor], gates: Tensor) -> None:
        self.size = precision.shape[1]
        matrices = precision.expand(-1, -1, -1, gates.shape[-1])
        self.array = torch.cat([matrices, *(right[:, :, None] for right in rights)], 2)
        switch_columns(self.array, 0, gates)

    def log_ratio(self, h: int) -> Tensor:
        """Each row's log likelihood with column h open, less that with it shut."""
        pivot, right = self.array[:, h, h], self.array[:, h, self.size]
        size = pivot.abs()  # negative in the rows that are open
        return (right.square().div_(size) - pivot.sign().xlogy_(size)).div_(2)

    def switch(self, h: int, rows: Tensor) -> None:
        """Open column h where it is shut and shut it where it is open, in `rows` (chain, row)."""
        switch_columns(self.array, h, rows[:, None])

    def solutions(self) -> tuple[Tensor, ...]:
        """(chain, column, row) for each right-hand side; meaningless where a gate is shut."""
        return self.array[:, :, self.size :].unbind(2)


@with_twin
def switch_columns(array: Tensor, start: int, rows: Tensor) -> Tensor:
    """Sweep `array` in place on columns `start`, `start + 1` and so on, each in its own `rows`."""
    size = array.shape[1]
    for h, chosen in enumerate(rows.unbind(1), start):
        line = array[:, h].clone()
        inverse = chosen / line[:, h]
        array.addcmul_(line[:, :size, None], (line * inverse[:, None])[:, None], value=-1)
        pivot = (-inverse).where(chosen, line[:, h])
        line *= inverse.abs_().where(chosen, 1.0)[:, None]
        line[:, h] = pivot
        array[:, h], array[:, :, h] = line, line[:, :size]
    return array
