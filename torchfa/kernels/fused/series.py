"""Polynomials that stand in for the C library, whose calls do not vectorise."""

from collections.abc import Callable

import numpy as np


def polynomial(function: Callable, low: float, high: float, degree: int) -> tuple[float, ...]:
    """The coefficients, highest power first, that match `function` between `low` and `high`."""
    fit = np.polynomial.Chebyshev.interpolate(function, degree, [low, high])
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


def odd_polynomial(function: Callable, reach: float, degree: int) -> tuple[float, ...]:
    """The P for which `function(x)` is `x * P(x^2)`, up to `|x| = reach`."""
    return polynomial(lambda s: function(s**0.5) / s**0.5, 0, reach**2, degree)


# Both to the precision of float32.
ARCTANGENT, SINE = odd_polynomial(np.arctan, 1, 8), odd_polynomial(np.sin, np.pi / 2, 5)
