"""The twin of `givens.turn_heavy_rows`: a launch for each round, and a program for each pair.

With R the rotation so far, the present gram is `(R gram) R'`. Carrying R and `R gram` in its place,
a pair reads and writes only its own two rows, so the programs of a round never meet.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchfa.kernels.fused.gpu.launch import launch, padded
from torchfa.kernels.linalg import identity_like

_WIDEST, _MOST_WARPS, _COLUMNS_PER_WARP = 4096, 16, 128


def turn_heavy_rows(
    values: Tensor,
    stiffness: Tensor,
    degrees: float,
    gram: Tensor,
    weight: Tensor,
    pairs: Tensor,
    angles: Tensor,
    thresholds: Tensor,
) -> tuple[Tensor, Tensor]:
    (chains, rows, columns), programs = values.shape, angles.shape[1:].numel()
    values, gram = (each.clone(memory_format=torch.contiguous_format) for each in (values, gram))
    rotation = identity_like(gram).repeat(chains, 1, 1)
    priors = (each.expand(chains, rows) for each in (stiffness, weight))
    inputs = [each.contiguous() for each in (*priors, pairs, angles, thresholds)]
    width = min(padded(max(columns, _COLUMNS_PER_WARP)), _WIDEST)
    warps = min(width // _COLUMNS_PER_WARP, _MOST_WARPS)
    sizes = (rows, columns, float(degrees), padded(rows), width)
    for number in range(len(pairs)):
        offers = (number * programs, pairs.shape[2])
        launch(_turn, programs, values, gram, rotation, *inputs, *offers, *sizes, warps=warps)
    return values, rotation


@triton.jit
def _load_pair(first: tl.tensor, second: tl.tensor, at: tl.tensor, size: tl.tensor) -> tuple:
    return tl.load(first + at, at < size, 0.0), tl.load(second + at, at < size, 0.0)


@triton.jit
def _turned(x: tl.tensor, y: tl.tensor, cos: tl.tensor, sin: tl.tensor) -> tuple:
    along, across = cos.to(x.dtype), sin.to(x.dtype)
    return along * x + across * y, along * y - across * x


@triton.jit
def _turn_in_place(
    first: tl.tensor,
    second: tl.tensor,
    at: tl.tensor,
    size: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
) -> None:
    x, y = _load_pair(first, second, at, size)
    u, v = _turned(x, y, cos, sin)
    tl.debug_barrier()  # in a short row several threads read each entry, and all must be done
    tl.store(first + at, u, at < size)
    tl.store(second + at, v, at < size)


@triton.jit(do_not_specialize=["first_offer", "chain_pairs", "rows"])
def _turn(
    values: tl.tensor,
    gram: tl.tensor,
    rotation: tl.tensor,
    stiffness: tl.tensor,
    weight: tl.tensor,
    pairs: tl.tensor,
    angles: tl.tensor,
    thresholds: tl.tensor,
    first_offer: tl.tensor,
    chain_pairs: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    degrees: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    offer, top = first_offer + program, program // chain_pairs * rows
    a, b = top + tl.load(pairs + 2 * offer), top + tl.load(pairs + 2 * offer + 1)
    angle, row, column = tl.load(angles + offer), tl.arange(0, height), tl.arange(0, width)
    cos, sin = tl.cos(angle), tl.sin(angle)

    values_a, values_b = values + a * columns, values + b * columns
    logs = tl.zeros([width], values.dtype.element_ty)
    on_a, on_b = tl.load(stiffness + a).to(logs.dtype), tl.load(stiffness + b).to(logs.dtype)
    for left in range(0, columns, width):
        x, y = _load_pair(values_a, values_b, left + column, columns)
        u, v = _turned(x, y, cos, sin)
        ratio = (on_a * u * u + degrees) / (on_a * x * x + degrees)
        logs += tl.log(ratio * ((on_b * v * v + degrees) / (on_b * y * y + degrees)))

    gram_a, gram_b = _load_pair(gram + a * rows, gram + b * rows, row, rows)
    turn_a, turn_b = _load_pair(rotation + a * rows, rotation + b * rows, row, rows)
    moved = sin * tl.sum(2 * cos * gram_a * turn_b + sin * (gram_b * turn_b - gram_a * turn_a), 0)
    contrast = tl.load(weight + a) - tl.load(weight + b)
    loss = (tl.sum(logs.to(moved.dtype), 0) * (degrees + 1) + contrast * moved) / 2
    if -loss > tl.load(thresholds + offer):
        _turn_in_place(gram + a * rows, gram + b * rows, row, rows, cos, sin)
        _turn_in_place(rotation + a * rows, rotation + b * rows, row, rows, cos, sin)
        for left in range(0, columns, width):
            _turn_in_place(values_a, values_b, left + column, columns, cos, sin)
