"""The twin of `truncated.relax_in_intervals`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.functions import HALF_PI, ZERO, angle32, sin32
from torchfa.kernels.fused.cpu.launch import kernel, launch
from torchfa.kernels.host import empty_like

_FEWEST = 5000
_RUN = 2048  # cells in the inner loop, which is then long enough to vectorise


def relax_in_intervals(
    current: Tensor,
    mean: Tensor,
    weight: Tensor,
    lower: Tensor,
    upper: Tensor,
    velocity: Tensor,
    relaxation: float,
) -> Tensor:
    if current.ndim != 3 or current.numel() < _FEWEST or current.dtype != torch.float32:
        return NotImplemented
    chains, rows, variables = current.shape
    weights = weight.repeat(1, min(rows, 1 + _RUN // variables), 1).flatten(1)
    result, turn = empty_like(current), np.float32(math.acos(relaxation) / math.pi)
    parts = (current, mean, lower, upper, velocity, result)
    runs = math.ceil(rows * variables / weights.shape[1])
    cells = (part.reshape(-1, rows * variables) for part in parts)
    launch(_slide, chains * runs, 1.5 * current.numel(), *cells, weights, turn, runs)
    return result


@kernel
def _slide(
    first: int,
    last: int,
    current: Any,
    means: Any,
    lowers: Any,
    uppers: Any,
    velocity: Any,
    result: Any,
    weights: Any,
    turn: Any,
    runs: int,
) -> None:
    for job in range(first, last):
        chain, offset = job // runs, job % runs * weights.shape[1]
        bounds = chain % len(lowers)
        for j in range(min(weights.shape[1], current.shape[1] - offset)):
            i, weight = np.uint64(offset + j), weights[chain, np.uint64(j)]
            mean, lower, upper = means[chain, i], lowers[bounds, i], uppers[bounds, i]
            x, v = (current[chain, i] - mean) * weight, velocity[chain, i]
            low, high = (lower - mean) * weight, (upper - mean) * weight
            start = angle32(np.sqrt(max(v * v + (x - high) * (x + high), ZERO)), high)
            arc = angle32(np.sqrt(max(v * v + (x - low) * (x + low), ZERO)), low) - start
            along = angle32(abs(v), x) - start + (arc * turn if v > 0 else -arc * turn)
            angle = start + arc - abs(abs(along) - arc)
            new = mean + np.sqrt(x * x + v * v) * sin32(HALF_PI - angle) / weight
            new = lower if new < lower else new
            result[chain, i] = upper if new > upper else new
