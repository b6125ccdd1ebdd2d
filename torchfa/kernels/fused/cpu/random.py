"""Bulk float32 random numbers, several times faster than torch's Mersenne twister.

Each call takes one number from the generator, as the start of a SplitMix64 sequence.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.functions import HALF, HALF_PI, ONE, PI, log, sin32
from torchfa.kernels.fused.cpu.launch import inlined, kernel, launch

_FEWEST = 1500
_STEP, _FIRST_MIX, _SECOND_MIX = map(
    np.uint64, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_UNIT23, _UNIT31, _MINUS_TWO = map(np.float32, (2.0**-23, 2.0**-31, -2))


def fill_uniform(out: Tensor, generator: torch.Generator) -> Tensor:
    return _fill(_uniforms, 0.2, out, generator)


def fill_normal(out: Tensor, generator: torch.Generator) -> Tensor:
    return _fill(_normals, 0.5, out, generator)


def _fill(compiled: Any, nanoseconds: float, out: Tensor, generator: torch.Generator) -> Tensor:
    size = out.numel()
    if size < _FEWEST or out.dtype != torch.float32:
        return NotImplemented
    start = out.new_empty(1, dtype=torch.int64).random_(generator=generator)
    flat, half = out.numpy().reshape(-1), (size + 1) // 2
    # Each word gives two numbers. In an odd size, the last word's second one has no place.
    launch(compiled, size - half, size * nanoseconds, start, flat[:half], flat[half:])
    if size % 2:
        compiled(half - 1, half, start.numpy(), flat[:half], np.empty(half, np.float32))
    return out


@inlined
def _halves(start: Any, position: Any) -> tuple[Any, Any]:
    """The two halves of one word of the sequence."""
    word = np.uint64(start) + position * _STEP
    word = (word ^ (word >> np.uint64(30))) * _FIRST_MIX
    word = (word ^ (word >> np.uint64(27))) * _SECOND_MIX
    word ^= word >> np.uint64(31)
    return np.uint32(word >> np.uint64(32)), np.uint32(word)


@inlined
def _share(bits: Any) -> Any:
    """The middle of one of 2^23 cells of (0, 1), which float32 holds exactly."""
    return (np.float32(np.int32(bits >> 9)) + HALF) * _UNIT23


@kernel
def _uniforms(first: int, last: int, start: Any, left: Any, right: Any) -> None:
    origin = start[0]
    for i in range(np.uint64(first), np.uint64(last)):
        high, low = _halves(origin, i)
        left[i], right[i] = _share(high), _share(low)


@kernel
def _normals(first: int, last: int, start: Any, left: Any, right: Any) -> None:
    """Box and Muller's transform, on half of the circle and with a random sign."""
    origin = start[0]
    for i in range(np.uint64(first), np.uint64(last)):
        high, low = _halves(origin, i)
        radius = np.sqrt(
            _MINUS_TWO * log(min((np.float32(np.int32(high >> 1)) + HALF) * _UNIT31, ONE))
        )
        radius = radius if low & 1 else -radius
        angle = _share(low) * PI - HALF_PI
        left[i], right[i] = radius * sin32(angle), radius * sin32(HALF_PI - abs(angle))
