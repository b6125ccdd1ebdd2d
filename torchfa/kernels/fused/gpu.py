"""Twins for CUDA, in Triton."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchfa.kernels.fused import series

_ARCTANGENT, _SINE = tl.constexpr(series.ARCTANGENT), tl.constexpr(series.SINE)
_PI = tl.constexpr(math.pi)
_CELLS = 1024


def relax_in_intervals(
    current: Tensor,
    mean: Tensor,
    weight: Tensor,
    lower: Tensor,
    upper: Tensor,
    velocity: Tensor,
    relaxation: float,
) -> Tensor:
    (chains, rows, variables), result = current.shape, current.new_empty(current.shape)
    inputs = (each.contiguous() for each in (current, mean, weight, lower, upper, velocity))
    cells, turn = rows * variables, math.acos(relaxation) / math.pi
    with torch.cuda.device_of(current):
        slide_kernel[triton.cdiv(cells, _CELLS), chains](
            *inputs, result, turn, cells, variables, lower.ndim == 3, _CELLS
        )
    return result


@triton.jit
def _odd_series(coefficients: tl.constexpr, terms: tl.constexpr, x: tl.tensor) -> tl.tensor:
    total = tl.zeros_like(x)
    for i in tl.static_range(terms):
        total = total * (x * x) + coefficients[i]
    return total * x


@triton.jit
def _angle(height: tl.tensor, x: tl.tensor) -> tl.tensor:
    size = tl.abs(x)
    angle = _odd_series(
        _ARCTANGENT, 9, tl.minimum(height, size) / tl.maximum(tl.maximum(height, size), 1e-30)
    )
    angle = tl.where(height > size, -angle + _PI / 2, angle)
    return tl.where(x < 0, -angle + _PI, angle)


@triton.jit
def slide_kernel(
    current: tl.tensor,
    means: tl.tensor,
    weights: tl.tensor,
    lowers: tl.tensor,
    uppers: tl.tensor,
    velocities: tl.tensor,
    result: tl.tensor,
    turn: tl.tensor,
    cells: tl.tensor,
    variables: tl.tensor,
    own_bounds: tl.constexpr,
    block: tl.constexpr,
) -> None:
    chain = tl.program_id(1).to(tl.int64)
    cell = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    inside, at = cell < cells, chain * cells + cell
    bound_at = at if own_bounds else cell
    mean, v = tl.load(means + at, inside), tl.load(velocities + at, inside)
    weight = tl.load(weights + chain * variables + cell % variables)
    lower, upper = tl.load(lowers + bound_at, inside), tl.load(uppers + bound_at, inside)
    x = (tl.load(current + at, inside) - mean) * weight
    low, high = (lower - mean) * weight, (upper - mean) * weight
    start = _angle(tl.sqrt(tl.maximum(v * v + (x - high) * (x + high), 0.0)), high)
    arc = _angle(tl.sqrt(tl.maximum(v * v + (x - low) * (x + low), 0.0)), low) - start
    along = _angle(tl.abs(v), x) - start + tl.where(v > 0, arc, -arc) * turn
    angle = start + arc - tl.abs(tl.abs(along) - arc)
    new = mean - tl.sqrt(x * x + v * v) * _odd_series(_SINE, 6, angle - _PI / 2) / weight
    tl.store(result + at, tl.where(new < lower, lower, tl.where(new > upper, upper, new)), inside)
