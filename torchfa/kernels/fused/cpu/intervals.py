"""The twins of the truncated normal's mass, moments and quantiles, in float64."""

import math
from typing import Any

import numpy as np
import torch
from scipy.special import erfcx
from torch import Tensor

from torchfa.kernels.fused.cpu.functions import evaluate, exp, log
from torchfa.kernels.fused.cpu.launch import inlined, kernel, launch
from torchfa.kernels.fused.series import polynomial

_FEWEST = 200
_FAR = 1e100  # stands for an infinite bound
_PEAK = (2 * math.pi) ** -0.5
_BEND = 5.0
_GUESS_ABOVE, _GUESS_BELOW = (0.010328, 0.802853, 2.515517), (0.001308, 0.189269, 1.432788, 1.0)


def _smooth_tail(y: np.ndarray) -> np.ndarray:
    x = _BEND * (1 + y) / (1 - y)
    return (x + _BEND) * erfcx(x / 2**0.5) / 2


_TAIL = polynomial(_smooth_tail, -1, 1, 22)


def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    return _map(_masses, 1, lower, upper)


def interval_terms(lower: Tensor, upper: Tensor) -> tuple[Tensor, ...]:
    return _map(_terms, 3, lower, upper)


def interval_quantile(lower: Tensor, upper: Tensor, share: Tensor) -> Tensor:
    return _map(_quantiles, 1, lower, upper, share)


def _map(compiled: Any, outputs: int, *inputs: Tensor) -> Any:
    """Run an elementwise kernel. The results are in the precision of the first input."""
    like, size = inputs[0], inputs[0].numel()
    if size < _FEWEST or any(each.shape != like.shape or each.requires_grad for each in inputs):
        return NotImplemented
    results = [like.new_empty(like.shape, dtype=torch.float64) for _ in range(outputs)]
    arrays = (each.double().numpy().ravel() for each in (*inputs, *results))
    launch(compiled, size, 5 * size, *arrays)
    return results[0].to(like.dtype) if outputs == 1 else tuple(r.to(like.dtype) for r in results)


@inlined
def _tail(x: Any) -> Any:
    """`Phi(-|x|) exp(x^2 / 2)`, which is smooth in `(|x| - 5) / (|x| + 5)`."""
    inverse = 1 / (abs(x) + _BEND)
    return inverse * evaluate(_TAIL, 1 - 2 * _BEND * inverse)


@inlined
def _mirrored(lower: Any, upper: Any) -> tuple[Any, Any, Any]:
    """The interval or its mirror image, whichever lies further below zero; and the sign used."""
    sign = 1.0 if lower <= -upper else -1.0
    low, high = (lower, upper) if sign > 0 else (-upper, -lower)
    return -_FAR if low < -_FAR else low, _FAR if high > _FAR else high, sign


@inlined
def _ends(low: Any, high: Any) -> tuple[Any, Any, Any, Any, Any]:
    """The log of a unit; and in that unit, Phi and `exp(-x^2 / 2)` at either end."""
    nearest = 0.0 if high > 0 else high
    at_low, at_high = exp((nearest - low) * (nearest + low) / 2), exp((nearest - high) * high / 2)
    beyond = _tail(high) * at_high
    below_high = 1 - beyond if high > 0 else beyond
    return -nearest * nearest / 2, _tail(low) * at_low, below_high, at_low, at_high


@kernel
def _masses(first: int, last: int, lower: Any, upper: Any, log_mass: Any) -> None:
    for i in range(np.uint64(first), np.uint64(last)):
        low, high, _ = _mirrored(lower[i], upper[i])
        log_unit, below_low, below_high, _, _ = _ends(low, high)
        log_mass[i] = log_unit + log(0.0 if low == high else below_high - below_low)


@kernel
def _terms(
    first: int, last: int, lower: Any, upper: Any, log_mass: Any, slope: Any, curvature: Any
) -> None:
    for i in range(np.uint64(first), np.uint64(last)):
        value, exact = lower[i], lower[i] == upper[i]
        low, high, sign = _mirrored(value, upper[i])
        log_unit, below_low, below_high, at_low, at_high = _ends(low, high)
        mass = _PEAK if exact else below_high - below_low
        inverse = _PEAK / mass
        mean = (at_low - at_high) * inverse
        bend = mean * mean + (at_high * high - at_low * low) * inverse
        log_mass[i] = log_unit + log(mass)
        slope[i] = value if exact else sign * mean
        curvature[i] = 1.0 if exact or bend > 1 else 0.0 if bend < 0 else bend


@inlined
def _depth(log_tail: Any) -> Any:
    """The x for which `log Phi(-x)` is `log_tail`, to 1e-10.

    Abramowitz and Stegun's 26.2.23 is within 0.0005, and a step of Halley's method cubes the error.
    """
    root = np.sqrt(-2 * log_tail)
    x = abs(root - evaluate(_GUESS_ABOVE, root) / evaluate(_GUESS_BELOW, root))
    tail = _tail(x)
    excess = log(tail) - x * x / 2 - log_tail
    return x + excess * tail / (_PEAK + excess * (_PEAK - x * tail) / 2)


@kernel
def _quantiles(first: int, last: int, lower: Any, upper: Any, shares: Any, result: Any) -> None:
    for i in range(np.uint64(first), np.uint64(last)):
        (low, high, sign), share = _mirrored(lower[i], upper[i]), shares[i]
        log_unit, below_low, below_high, _, _ = _ends(low, high)
        below = below_low + share * (below_high - below_low)
        positive = high > 0 and below > 0.5
        depth = _depth(log_unit + log(1 - below if positive else below))
        result[i] = sign * depth if positive else -sign * depth
