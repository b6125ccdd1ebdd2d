"""Twins for the CPU, in numba."""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from torchfa.kernels import fused

_ARCTANGENT, _SINE = (tuple(map(np.float32, each)) for each in (fused.ARCTANGENT, fused.SINE))
_ZERO, _TINY, _HALF_PI, _PI = map(np.float32, (0, 1e-30, math.pi / 2, math.pi))
_RUN = 2048  # cells in the inner loop, which is then long enough to vectorise
_compiled: Any = numba.njit(fastmath={"contract"}, error_model="numpy", forceinline=True)


def relax_in_intervals(
    current: Tensor,
    mean: Tensor,
    weight: Tensor,
    lower: Tensor,
    upper: Tensor,
    velocity: Tensor,
    relaxation: float,
) -> Tensor:
    rows, variables = current.shape[1:]
    weights = weight.repeat(1, min(rows, 1 + _RUN // variables), 1)
    result, turn = torch.empty(current.shape), np.float32(math.acos(relaxation) / math.pi)
    for chain in range(len(current)):
        parts = (current, mean, weights, lower, upper, velocity, result)
        arrays = ((part if part.ndim == 2 else part[chain]).reshape(-1).numpy() for part in parts)
        _slide_runs(*arrays, turn)
    return result


@_compiled
def _odd_series(coefficients: tuple, x: Any) -> Any:
    total = _ZERO
    for coefficient in coefficients:
        total = total * (x * x) + coefficient
    return total * x


@_compiled
def _angle(height: Any, x: Any) -> Any:
    """`atan2(height, x)` for a height that is not negative."""
    size = abs(x)
    angle = _odd_series(_ARCTANGENT, min(height, size) / max(height, size, _TINY))
    angle = _HALF_PI - angle if height > size else angle
    return _PI - angle if x < 0 else angle


@_compiled
def _slide_runs(
    current: np.ndarray,
    mean: np.ndarray,
    weights: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    velocity: np.ndarray,
    result: np.ndarray,
    turn: float,
) -> None:
    for first in range(0, len(current), len(weights)):
        for j in range(min(len(weights), len(current) - first)):
            i, weight = np.uint64(first + j), weights[np.uint64(j)]
            x, v = (current[i] - mean[i]) * weight, velocity[i]
            low, high = (lower[i] - mean[i]) * weight, (upper[i] - mean[i]) * weight
            start = _angle(np.sqrt(max(v * v + (x - high) * (x + high), _ZERO)), high)
            arc = _angle(np.sqrt(max(v * v + (x - low) * (x + low), _ZERO)), low) - start
            along = _angle(abs(v), x) - start + (arc * turn if v > 0 else -arc * turn)
            angle = start + arc - abs(abs(along) - arc)
            new = mean[i] + np.sqrt(x * x + v * v) * _odd_series(_SINE, _HALF_PI - angle) / weight
            new = lower[i] if new < lower[i] else new
            result[i] = upper[i] if new > upper[i] else new
