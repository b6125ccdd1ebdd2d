"""Looking up and summing by the `level` ([chain,] row, column) of each cell of a table."""

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin


@with_twin
def look_up(table: Tensor, level: Tensor) -> Tensor:
    """Each cell's entry of `table` (chain, column, level)."""
    return table.mT.gather(1, level.long().expand(len(table), -1, -1))


@with_twin
def level_moments(x: Tensor, y: Tensor, level: Tensor, top: int) -> Tensor:
    """The float64 sums of 1, x, x^2, y and x y in levels 1 to `top`: (chain, column, 5, top)."""
    terms = [torch.ones_like(x), x, x**2, y, x * y]
    member = level.mT[..., None] == torch.arange(1, top + 1, device=x.device)
    return (torch.stack([term.mT for term in terms], 2) @ member.to(x.dtype)).double()
