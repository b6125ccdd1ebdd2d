"""The twins of the scans over rows, in `kernels.scans`. A tile holds all rows of some columns."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchfa.kernels.fused.gpu.launch import launch, padded
from torchfa.kernels.linalg import identity_like

_TILE = 4096  # entries that a program keeps in registers
_MOST_ROWS = 256  # beyond this, a tile is too narrow to read memory in whole lines
_SCAN_WIDTH = 128  # a thread for each column
_TEAM = 32  # programs that share a chain's shear; four chains then fill an H100's 132 processors


def scan_regressions(
    values: Tensor,
    cross: Tensor,
    gram: Tensor,
    noise: Tensor,
    precision: Tensor,
    normal: Tensor,
    relaxation: float,
    thresholds: Tensor | None,
) -> Tensor:
    chains, rows, columns = values.shape
    if rows > _MOST_ROWS:
        return NotImplemented
    height, result = padded(rows), values.new_empty(values.shape)
    width = min(_TILE // height, _SCAN_WIDTH)
    gates = None if thresholds is None else thresholds.expand_as(values)
    entries = (values, cross.expand_as(values), precision.expand_as(values), normal, gates, result)
    shared = (gram.expand(chains, -1, -1), noise.expand(chains, 1, columns))
    programs = chains * triton.cdiv(columns, width)
    launch(_scan, programs, *entries, *shared, rows, columns, float(relaxation), height, width)
    return result


def shear_rows(
    values: Tensor,
    precision: Tensor,
    gram: Tensor,
    order: Tensor,
    normal: Tensor,
    relaxation: float,
) -> tuple[Tensor, Tensor]:
    """One launch for each m, whose shears need sums over all columns from the launch before."""
    chains, rows, columns = values.shape
    if rows > _MOST_ROWS:
        return NotImplemented
    height = padded(rows)
    width = min(_TILE // height, padded(columns))
    team = min(triton.cdiv(max(columns, 1), width), _TEAM)
    values = values.clone(memory_format=torch.contiguous_format)
    transform = identity_like(gram).repeat(chains, 1, 1)
    inputs = [each.contiguous() for each in (precision.expand_as(values), gram, order, normal)]
    sums = [values.new_empty(chains, team, 2, height) for _ in range(2)]
    sizes = (rows, columns, team, float(relaxation), height, width, _TEAM)
    for m in range(rows, 0, -1):
        launch(_shear, chains * team, values, transform, *inputs, *sums, m, *sizes, warps=8)
        sums.reverse()  # a quick program must not write over what a slow one has yet to read
    return values, transform


@triton.jit(do_not_specialize=["rows", "columns"])
def _scan(
    values: tl.tensor,
    cross: tl.tensor,
    precision: tl.tensor,
    normal: tl.tensor,
    thresholds: tl.tensor | None,
    result: tl.tensor,
    gram: tl.tensor,
    noise: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    relaxation: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    program, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(columns, width)
    chain, row = program // blocks, tl.arange(0, height)
    column = program % blocks * width + tl.arange(0, width)
    inside = column < columns
    tile_at = (chain * rows + row[:, None]) * columns + column[None, :]
    in_tile = (row < rows)[:, None] & inside[None, :]
    tile = tl.load(values + tile_at, in_tile, 0.0)
    variance = tl.load(noise + chain * columns + column, inside, 1.0)
    for h in range(rows):
        at, overlaps = (chain * rows + h) * columns + column, gram + (chain * rows + h) * rows
        old, white = tl.load(values + at, inside), tl.load(normal + at, inside)
        overlap = tl.load(overlaps + row, (row < rows) & (row != h), 0.0)
        prior = variance * tl.load(precision + at, inside, 1.0)
        gain = 1 / (tl.load(overlaps + h) + prior)
        pull = tl.load(cross + at, inside) - tl.sum(overlap[:, None] * tile, 0)
        strength = tl.full([width], relaxation, tile.dtype)
        if thresholds is not None:
            strength = tl.where(old == 0, 0.0, strength)
        spread = tl.sqrt(gain * variance * (1 - strength * strength))
        new = (1 - strength) * gain * pull + strength * old + spread * white
        if thresholds is not None:
            evidence = (pull * pull * gain / variance + tl.log(gain * prior)) / 2
            # A product, so that a shut gate does not hide a NaN.
            new *= (evidence > tl.load(thresholds + at, inside)).to(new.dtype)
        tile = tl.where(row[:, None] == h, new[None, :].to(tile.dtype), tile)
    tl.store(result + tile_at, tile, in_tile)


@triton.jit(do_not_specialize=["m", "rows", "team"])
def _shear(
    values: tl.tensor,
    transform: tl.tensor,
    precision: tl.tensor,
    gram: tl.tensor,
    order: tl.tensor,
    normal: tl.tensor,
    sums: tl.tensor,
    next_sums: tl.tensor,
    m: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    team: tl.tensor,
    relaxation: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    largest_team: tl.constexpr,
) -> None:
    """Add the row in place m of the order to those before it, and make the sums for m - 1.

    At m = rows there is no such row, and only the sums are made.
    """
    program, place = tl.program_id(0).to(tl.int64), tl.arange(0, height)
    chain, member = program // team, program % team
    top, before, has_source = chain * rows, place < m, m < rows
    row, source = tl.load(order + top + place, before, 0), tl.load(order + top + m, has_source, 0)

    shear = tl.zeros([height], values.dtype.element_ty)
    if has_source:  # every member of the team works out the same shears
        members = tl.arange(0, largest_team)[:, None]
        parts = sums + (chain * team + members) * 2 * height + place[None, :]
        curvature = tl.sum(tl.load(parts, members < team, 0.0), 0)
        curvature += tl.load(gram + (top + row) * rows + row, before, 1.0)
        pull = tl.load(gram + (top + source) * rows + row, before, 0.0)
        pull -= tl.sum(tl.load(parts + height, members < team, 0.0), 0)
        white = tl.load(normal + (top + m) * rows + place, before, 0.0)
        pull += tl.sqrt(curvature * ((1 + relaxation) / (1 - relaxation))) * white
        gain = (1 / curvature) * (1 - relaxation)
        for h in range(m):  # forward substitution
            overlaps = gram + (top + tl.load(order + top + h)) * rows
            overlap = tl.load(overlaps + row, before & (place > h), 0.0)
            pull -= overlap * tl.sum(tl.where(place == h, pull * gain, 0.0), 0)
        shear = tl.where(before, pull * gain, 0.0).to(shear.dtype)
        if member == 0:
            tl.store(transform + (top + source) * rows + row, -shear, before)

    squares, products = tl.zeros_like(shear), tl.zeros_like(shear)
    for left in range(member * width, columns, team * width):
        column = left + tl.arange(0, width)[None, :]
        at, inside = (top + row[:, None]) * columns + column, column < columns
        in_tile = before[:, None] & inside
        added = tl.load(values + (top + source) * columns + column, inside, 0.0)
        tile = tl.load(values + at, in_tile, 0.0) + shear[:, None] * added
        weighted = tl.load(precision + at, in_tile, 0.0)
        # Taken from the registers: in memory, another thread may or may not have stored it yet.
        next_source = tl.sum(tl.where(place[:, None] == m - 1, tile, 0.0), 0)[None, :]
        weighted *= next_source
        squares += tl.sum(weighted * next_source, 1)
        products += tl.sum(weighted * tile, 1)
        if has_source:
            tl.debug_barrier()  # in a small tile several threads read each entry
            tl.store(values + at, tile, in_tile)
    tl.store(next_sums + program * 2 * height + place, squares)
    tl.store(next_sums + (program * 2 + 1) * height + place, products)
