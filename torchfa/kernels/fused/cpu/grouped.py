"""The twin of `grouped.sum_softplus`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.functions import exp, log
from torchfa.kernels.fused.cpu.launch import kernel, launch
from torchfa.kernels.grouped import Grouping

_LARGEST_OFFSET = 80.0
_TERMS = 8  # so many factors between exp(-80) and 1 + exp(80) have a product within float64


def sum_softplus(offsets: Tensor, values: Tensor, grouping: Grouping) -> Tensor:
    """One exp for each row, and one log for each product of several terms."""
    by_group = np.ascontiguousarray(offsets.numpy().swapaxes(1, 2))
    if not np.abs(by_group).max() < _LARGEST_OFFSET:
        return NotImplemented
    sums = np.zeros_like(by_group)
    launch(_sum, len(values), 5 * values.numel(), np.exp(by_group), values, grouping.group, sums)
    return torch.from_numpy(sums.swapaxes(1, 2))


@kernel
def _sum(first: int, last: int, odds: Any, values: Any, group: Any, sums: Any) -> None:
    _, groups, size = odds.shape
    small = np.empty(len(group))
    products, terms, peaks = np.empty((groups, size)), np.empty(groups, np.int64), np.empty(groups)
    for c in range(first, last):
        for i in range(len(group)):
            small[i] = exp(-abs(values[c, i]))
        for g in range(groups):
            terms[g], peaks[g] = 0, 0
            for k in range(size):
                products[g, k] = 1
        for i in range(len(group)):
            g, value = group[i], values[c, i]
            shut, opened, peak = (small[i], 1.0, value) if value > 0 else (1.0, small[i], 0.0)
            terms[g] += 1
            peaks[g] += peak
            for k in range(size):
                products[g, k] *= shut + opened * odds[c, g, k]
            if terms[g] % _TERMS == 0:
                for k in range(size):
                    sums[c, g, k] += log(products[g, k])
                    products[g, k] = 1
        for g in range(groups):
            for k in range(size):
                sums[c, g, k] += log(products[g, k]) + peaks[g]
