"""The twins of the kernels in `kernels.levels`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.launch import kernel, launch
from torchfa.kernels.host import empty


def look_up(table: Tensor, level: Tensor) -> Tensor:
    result = empty((len(table), *level.shape[-2:]), table.dtype, table.device)
    launch(_look_up, len(table), result.numel() / 2, table, _with_chains(level), result)
    return result


def level_moments(x: Tensor, y: Tensor, level: Tensor, top: int) -> Tensor:
    sums = x.new_zeros((len(x), x.shape[2], top + 1, 5), dtype=torch.float64)
    launch(_moments, len(x), 2 * x.numel(), x, y, _with_chains(level), sums)
    return sums[:, :, 1:].mT


def _with_chains(level: Tensor) -> Tensor:
    return level if level.ndim == 3 else level[None]


@kernel
def _look_up(first: int, last: int, table: Any, level: Any, result: Any) -> None:
    for c in range(first, last):
        levels = level[c % len(level)]
        for i in range(levels.shape[0]):
            for j in range(levels.shape[1]):
                result[c, i, j] = table[c, j, np.uint8(levels[i, j])]


@kernel
def _moments(first: int, last: int, xs: Any, ys: Any, level: Any, sums: Any) -> None:
    for c in range(first, last):
        levels = level[c % len(level)]
        for i in range(levels.shape[0]):
            for j in range(levels.shape[1]):
                x, y, k = np.float64(xs[c, i, j]), np.float64(ys[c, i, j]), np.uint8(levels[i, j])
                for place, term in enumerate((1.0, x, x * x, y, x * y)):
                    sums[c, j, k, place] += term
