"""The twin of `polya_gamma.reject_polya_gamma`, which matches it in law but not draw by draw.

It takes one seed from the stream, on the device, and makes each attempt from four Philox words, so
no attempt is stored and a block stops as soon as all of its draws are accepted.

Triton's interpreter has no inverse of the normal distribution function. So a Levy draw is 1 / t^2
for a t from the exponential that is tangent to the normal's tail, as in Robert's method.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from torchfa.kernels.fused.gpu.launch import launch
from torchfa.kernels.polya_gamma import SEAM
from torchfa.kernels.random import RandomStream

_PI, _SEAM, _EDGE = tl.constexpr(math.pi), tl.constexpr(SEAM), tl.constexpr(SEAM**-0.5)
_TANGENT_MASS = tl.constexpr(4 * math.exp(-0.5 / SEAM) * (SEAM / (2 * math.pi)) ** 0.5)
_ATTEMPTS = tl.constexpr(32)  # each succeeds with probability over 0.66
_DRAWS = 128  # a thread for each


def reject_polya_gamma(tilt: Tensor, random: RandomStream) -> Tensor:
    seed = torch.randint(2**62, (1,), generator=random.generator, device=tilt.device)
    result, size = tilt.new_empty(tilt.shape), tilt.numel()
    launch(_reject, triton.cdiv(size, _DRAWS), tilt, seed, result, size, _DRAWS)
    return result


@triton.jit
def _share(word: tl.tensor) -> tl.tensor:
    """The middle of one of 2^32 cells of (0, 1)."""
    return (word.to(tl.uint32, bitcast=True).to(tl.float64) + 0.5) * 2.0**-32


@triton.jit
def _inverse_gaussian(mean: tl.tensor, square: tl.tensor, share: tl.tensor) -> tl.tensor:
    """As `RandomStream.inverse_gaussian` with shape 1, from the `square` of a normal."""
    half = square * mean / 2
    ratio = 1 + half + tl.sqrt(half * (2 + half))
    return mean * tl.where(share * (1 + ratio) < 1, ratio, 1 / ratio)


@triton.jit(do_not_specialize=["size"])
def _reject(
    tilts: tl.tensor, seeds: tl.tensor, result: tl.tensor, size: tl.tensor, block: tl.constexpr
) -> None:
    at, seed = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block), tl.load(seeds)
    z = tl.abs(tl.load(tilts + at, at < size, 0.0).to(tl.float64)) / 2
    rate = z * z / 2 + _PI * _PI / 8
    is_levy = 2 * tl.exp(-z) > _TANGENT_MASS
    log_left = tl.log(tl.where(is_levy, tl.zeros_like(z) + _TANGENT_MASS, 2.0))
    log_left -= tl.where(is_levy, 0.0, z)
    right_chance = 1 / (1 + tl.exp(log_left + rate * _SEAM + tl.log(2 * rate / _PI)))

    draw = z - z  # NaN for a tilt that is not finite, which then makes no attempt
    pending, attempt = (draw == 0) & (at < size), 0
    while (attempt < _ATTEMPTS) & (tl.max(pending.to(tl.int32), 0) > 0):
        side, length, phase, test = tl.randint4x(seed, at * _ATTEMPTS + attempt)
        is_right, exponential = _share(side) < right_chance, -tl.log(_share(length))
        excess, wave = exponential / _EDGE, tl.cos(_share(phase) * _PI)
        # What is left of the number that chose the side is uniform again.
        spare = (_share(side) - right_chance) / (1 - right_chance)
        x = _inverse_gaussian(1 / z, 2 * exponential * wave * wave, spare)
        x = tl.where(is_levy, 1 / ((excess + _EDGE) * (excess + _EDGE)), x)
        x = tl.where(is_right, exponential / rate + _SEAM, x)

        fall = tl.exp(-tl.where(is_right, x * (_PI * _PI), 4 / x))
        cube = fall * fall * fall
        series = 1 - 3 * fall + 5 * cube - 7 * cube * cube
        slack = tl.where(is_levy & ~is_right, (z * z * x + excess * excess) / 2, 0.0)
        accepted = (_share(test) < series * tl.exp(-slack)) & (is_right | (x <= _SEAM))
        draw = tl.where(pending, x, draw)
        pending &= ~accepted
        attempt += 1
    tl.store(result + at, draw / 4, at < size)
