"""Elementary functions, written out so that the loops around them vectorise.

Those that end in 32 are for float32.
"""

import math
from typing import Any

import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from torchfa.kernels.fused import series
from torchfa.kernels.fused.cpu.launch import inlined

ZERO, ONE, HALF, HALF_PI, PI = map(np.float32, (0, 1, 0.5, math.pi / 2, math.pi))
_TINY, _INFINITY, _LOG_TWO32 = map(np.float32, (1e-30, math.inf, math.log(2)))
_LOG_TWO = math.log(2)
_FUSE = ["contract"]

_ARCTANGENT32 = tuple(map(np.float32, series.ARCTANGENT))
_SINE32 = tuple(map(np.float32, series.SINE))
_EXP = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG = tuple(2 / power for power in range(19, 0, -2))  # log(x) is 2 artanh((x - 1) / (x + 1))
_LOG32 = tuple(map(np.float32, _LOG[-5:]))
_ROOT_HALF_BITS = np.float64(0.5**0.5).view(np.int64)
_ROOT_HALF_BITS32 = np.float32(0.5**0.5).view(np.int32)


def _spell_out(typing: Any, coefficients: Any, x: Any) -> Any:
    """A polynomial from a tuple of coefficients, highest power first.

    LLVM would not vectorise around a loop, so this spells out Estrin's scheme: neighbouring terms
    merge, again and again.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms, power = cgutils.unpack_tuple(builder, arguments[0])[::-1], arguments[1]
        while len(terms) > 1:
            merged = [
                builder.fadd(low, builder.fmul(high, power, flags=_FUSE), flags=_FUSE)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms, power = merged + terms[2 * len(merged) :], builder.fmul(power, power)
        return terms[0]

    return coefficients.dtype(coefficients, coefficients.dtype), emit


evaluate: Any = intrinsic(_spell_out)


@inlined
def sin32(x: Any) -> Any:
    """For `|x|` up to pi / 2."""
    return x * evaluate(_SINE32, x * x)


@inlined
def angle32(height: Any, x: Any) -> Any:
    """`atan2(height, x)` for a height that is not negative."""
    size = abs(x)
    ratio = min(height, size) / max(height, size, _TINY)
    angle = ratio * evaluate(_ARCTANGENT32, ratio * ratio)
    angle = HALF_PI - angle if height > size else angle
    return PI - angle if x < 0 else angle


@inlined
def log(x: Any) -> Any:
    """In the precision of x. What is not positive counts as zero; infinity and NaN stay."""
    if isinstance(x, np.float32):
        bits32 = np.float32(x).view(np.int32)
        power32 = np.int32(bits32 - _ROOT_HALF_BITS32) >> 23
        rest: Any = np.int32(bits32 - (power32 << 23)).view(np.float32)
        ratio = (rest - ONE) / (rest + ONE)
        result = np.float32(power32) * _LOG_TWO32 + ratio * evaluate(_LOG32, ratio * ratio)
    else:
        bits = np.float64(x).view(np.int64)
        power = (bits - _ROOT_HALF_BITS) >> 52
        rest = np.int64(bits - (power << 52)).view(np.float64)
        ratio = (rest - 1) / (rest + 1)
        result = np.int32(power) * _LOG_TWO + ratio * evaluate(_LOG, ratio * ratio)
    return -_INFINITY if x <= 0 else result if x < _INFINITY else x


@inlined
def exp(x: Any) -> Any:
    """For x up to 700. Results under 1e-150 are zero, so that products are never subnormal."""
    power = np.floor(x * (1 / _LOG_TWO) + 0.5)
    scale = np.int64((np.int32(power if x > -345 else 0.0) + 1023) << 52).view(np.float64)
    return 0.0 if x <= -345 else scale * evaluate(_EXP, x - power * _LOG_TWO)
