"""The twin of `truncated.relax_in_intervals`."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchfa.kernels.fused import series
from torchfa.kernels.fused.gpu.launch import launch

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
    if current.ndim != 3 or current.dtype != torch.float32:  # the series are no finer than that
        return NotImplemented
    (chains, rows, variables), result = current.shape, current.new_empty(current.shape)
    if weight.shape != (chains, 1, variables) or lower.shape != upper.shape:
        return NotImplemented
    own_bounds, cells = lower.ndim == 3, rows * variables
    bounds = (each.expand(current.shape[not own_bounds :]) for each in (lower, upper))
    inputs = (current, mean.expand_as(current), weight, *bounds, velocity)
    sizes = (chains, cells, variables, own_bounds, _CELLS)
    turn = math.acos(relaxation) / math.pi
    launch(_slide, chains * triton.cdiv(cells, _CELLS), *inputs, result, turn, *sizes)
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
    steep = height > size
    slope = tl.where(steep, size, height) / tl.maximum(tl.where(steep, height, size), 1e-30)
    angle = _odd_series(_ARCTANGENT, 9, slope)
    angle = tl.where(steep, -angle + _PI / 2, angle)
    return tl.where(x < 0, -angle + _PI, angle)


@triton.jit
def _angle_at(bound: tl.tensor, x: tl.tensor, v: tl.tensor) -> tl.tensor:
    square = v * v + (x - bound) * (x + bound)
    return _angle(tl.sqrt(tl.where(square < 0, 0.0, square)), bound)  # tl.maximum would drop a NaN


@triton.jit
def _slide(
    current: tl.tensor,
    means: tl.tensor,
    weights: tl.tensor,
    lowers: tl.tensor,
    uppers: tl.tensor,
    velocities: tl.tensor,
    result: tl.tensor,
    turn: tl.tensor,
    chains: tl.tensor,
    cells: tl.tensor,
    variables: tl.tensor,
    own_bounds: tl.constexpr,
    block: tl.constexpr,
) -> None:
    # The chains take a block of cells together, while the bounds that they share are in the cache.
    program = tl.program_id(0).to(tl.int64)
    chain, first = program % chains, program // chains * block
    cell = first + tl.arange(0, block)
    variable = ((first % variables).to(tl.int32) + tl.arange(0, block)) % variables  # in 32 bits
    inside, at = cell < cells, chain * cells + cell
    bound_at = at if own_bounds else cell
    mean, v = tl.load(means + at, inside), tl.load(velocities + at, inside)
    weight = tl.load(weights + chain * variables + variable)
    lower, upper = tl.load(lowers + bound_at, inside), tl.load(uppers + bound_at, inside)
    x = (tl.load(current + at, inside) - mean) * weight
    start = _angle_at((upper - mean) * weight, x, v)
    arc = _angle_at((lower - mean) * weight, x, v) - start
    along = _angle(tl.abs(v), x) - start + tl.where(v > 0, arc, -arc) * turn
    angle = start + arc - tl.abs(tl.abs(along) - arc)
    new = mean - tl.sqrt(x * x + v * v) * _odd_series(_SINE, 6, angle - _PI / 2) / weight
    tl.store(result + at, tl.where(new < lower, lower, tl.where(new > upper, upper, new)), inside)
