"""Twins for CUDA, in Triton."""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchfa.kernels import fused

_ARCTANGENT, _SINE = tl.constexpr(fused.ARCTANGENT), tl.constexpr(fused.SINE)
_PI = tl.constexpr(math.pi)
_CELLS, _TILE = 1024, 4096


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


def scan_rows(
    values: Tensor, base: Tensor, gain: Tensor, cross: Tensor, gram: Tensor, barrier: Tensor | None
) -> Tensor:
    chains, rows, columns = values.shape
    result = values.clone(memory_format=torch.contiguous_format)
    inputs = (
        each.contiguous()
        for each in (base, gain, cross, gram, base if barrier is None else barrier)
    )
    height = triton.next_power_of_2(rows)
    width = max(_TILE // height, 16)
    with torch.cuda.device_of(values):
        scan_kernel[triton.cdiv(columns, width), chains](
            result, *inputs, columns, rows, barrier is not None, height, width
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


@triton.jit
def scan_kernel(
    values: tl.tensor,
    base: tl.tensor,
    gain: tl.tensor,
    cross: tl.tensor,
    gram: tl.tensor,
    barrier: tl.tensor,
    columns: tl.tensor,
    rows: tl.constexpr,
    gated: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """A block of columns stays in registers through the whole scan."""
    first_row, row = tl.program_id(1).to(tl.int64) * rows, tl.arange(0, height)
    column = tl.program_id(0) * width + tl.arange(0, width)
    tile_at = values + (first_row + row[:, None]) * columns + column[None, :]
    inside = column < columns
    in_tile = (row[:, None] < rows) & inside[None, :]
    tile = tl.load(tile_at, in_tile, other=0.0)
    for h in range(rows):
        at = (first_row + h) * columns + column
        overlaps = tl.load(gram + (first_row + h) * rows + row, row < rows, other=0.0)
        unexplained = tl.load(cross + at, inside) - tl.sum(overlaps[:, None] * tile, 0)
        new = tl.load(base + at, inside) + tl.load(gain + at, inside) * unexplained
        if gated:
            new = tl.where(unexplained * unexplained > tl.load(barrier + at, inside), new, 0.0)
        tile = tl.where(row[:, None] == h, new[None, :], tile)
    tl.store(tile_at, tile, in_tile)
