"""A small linear system for every row, in which unknowns are switched on and off."""

import torch
from torch import Tensor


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
        for h, is_open in enumerate(gates.unbind(1)):
            self.switch(h, is_open)

    def log_ratio(self, h: int) -> Tensor:
        """Each row's log likelihood with column h open, less that with it shut."""
        pivot, right = self.array[:, h, h], self.array[:, h, self.size]
        size = pivot.abs()  # negative in the rows that are open
        return (right.square().div_(size) - pivot.sign().xlogy_(size)).div_(2)

    def switch(self, h: int, rows: Tensor) -> None:
        """Open column h where it is shut and shut it where it is open, in `rows` (chain, row)."""
        line = self.array[:, h].clone()
        inverse = rows / line[:, h]
        self.array.addcmul_(
            line[:, : self.size, None], (line * inverse[:, None])[:, None], value=-1
        )
        pivot = (-inverse).where(rows, line[:, h])
        line *= inverse.abs_().where(rows, 1.0)[:, None]
        line[:, h] = pivot
        self.array[:, h], self.array[:, :, h] = line, line[:, : self.size]

    def solutions(self) -> tuple[Tensor, ...]:
        """(chain, column, row) for each right-hand side; meaningless where a gate is shut."""
        return self.array[:, :, self.size :].unbind(2)
