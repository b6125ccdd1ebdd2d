"""Fused twins of the hottest kernels: numba in `cpu`, and Triton in `gpu`.

A twin has the name and the arguments of its torch version, random numbers included, and is tested
against it. It returns NotImplemented for inputs that it leaves to the torch version.
"""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from torchfa.kernels.host import on_host

Kernel = TypeVar("Kernel", bound=Callable)


def is_on(device: torch.device) -> bool:
    """Whether `device` runs twins. TORCHFA_FUSED=0 turns all of them off.

    Those in Triton have not run on a GPU yet, so they wait for TORCHFA_FUSED=1.
    """
    setting = os.environ.get("TORCHFA_FUSED")
    return setting == "1" and _has_triton() if device.type == "cuda" else setting != "0"


def with_twin(reference: Kernel) -> Kernel:
    """Run the twin of `reference` for the first argument's device, if there is one."""

    @functools.wraps(reference)
    def run(first: Tensor, *others: Any) -> Any:
        twin = None
        if (first.is_cuda or on_host(first)) and is_on(first.device):
            twin = _find_twin("gpu" if first.is_cuda else "cpu", reference.__name__)
        result = NotImplemented if twin is None else twin(first, *others)
        return reference(first, *others) if result is NotImplemented else result

    return cast(Kernel, run)


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


@functools.cache
def _find_twin(package: str, name: str) -> Callable | None:
    return getattr(importlib.import_module(f"{__name__}.{package}"), name, None)
