"""Fused twins of the hottest kernels: numba in `cpu`, and Triton in `gpu`.

A twin has the name and the arguments of its torch version, and is tested against it: value by value
where random numbers are passed in, and in law where it draws them. It returns NotImplemented for
inputs that it leaves to the torch version.
"""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch import Tensor

from torchfa.kernels.host import on_host

Kernel = TypeVar("Kernel", bound=Callable)

# 0 turns all twins off. Those in Triton have not run on a GPU yet, so they wait for 1.
_SETTING = os.environ.get("TORCHFA_FUSED")
ENABLED = {
    "cpu": _SETTING != "0",
    "cuda": _SETTING == "1" and importlib.util.find_spec("triton") is not None,
}


def with_twin(reference: Kernel) -> Kernel:
    """Run the twin of `reference` for the first argument's device, if there is one."""

    @functools.cache
    def twin_in(package: str) -> Callable:
        module = importlib.import_module(f"{__name__}.{package}")
        return getattr(module, reference.__name__, reference)

    @functools.wraps(reference)
    def run(first: Tensor, *others: Any) -> Any:
        result = NotImplemented
        if ENABLED["cpu"] and on_host(first):
            result = twin_in("cpu")(first, *others)
        elif ENABLED["cuda"] and first.is_cuda:
            result = twin_in("gpu")(first, *others)
        return reference(first, *others) if result is NotImplemented else result

    return cast(Kernel, run)
