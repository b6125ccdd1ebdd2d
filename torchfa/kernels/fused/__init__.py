"""Fused twins of the hottest kernels. Each takes the same random numbers as its torch version."""

import functools
import importlib
import os
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.linalg import on_host

_ON_CPU = ("relax_in_intervals",)
_WORTH_COMPILING = 50_000  # entries


def _series(function: Callable, reach: float, degree: int) -> tuple[float, ...]:
    """The c, highest power first, for which `function(x)` is `x * sum_i c_i x^(2i)` in float32."""
    fit = np.polynomial.Chebyshev.interpolate(
        lambda s: function(s**0.5) / s**0.5, degree, [0, reach**2]
    )
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


# Polynomials vectorise, where calls to the C library do not.
ARCTANGENT, SINE = _series(np.arctan, 1, 8), _series(np.sin, np.pi / 2, 5)


def with_twin(reference: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Run the twin of the same name, if the first argument's device and precision have one.

    The Triton twins have not run on a GPU yet, so they wait for TORCHFA_TRITON=1.
    """

    @functools.wraps(reference)
    def run(first: Tensor, *others: object) -> Tensor:
        module = None
        if first.dtype == torch.float32:
            if first.is_cuda and os.environ.get("TORCHFA_TRITON") == "1":
                module = importlib.import_module(f"{__name__}.gpu")
            elif (
                on_host(first)
                and first.numel() >= _WORTH_COMPILING
                and reference.__name__ in _ON_CPU
            ):
                module = importlib.import_module(f"{__name__}.cpu")
        return getattr(module, reference.__name__, reference)(first, *others)

    return run
