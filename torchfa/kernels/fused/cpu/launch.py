"""Compiling the numba kernels, and sharing their work among threads."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import numba
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.cache import KernelCache

_NANOSECONDS_PER_THREAD = 400_000  # less work than this does not pay for starting one
_jit: Any = functools.partial(cast(Any, numba.njit), error_model="numpy", no_cfunc_wrapper=True)

# For functions of numbers, which become part of a kernel's vectorised loop.
inlined = _jit(fastmath={"contract"}, forceinline=True, no_cpython_wrapper=True)


def kernel(function: Callable) -> Any:
    """Compile with sums free to be reordered, so that they vectorise. NaN keeps its meaning."""
    compiled = _jit(function, fastmath={"contract", "reassoc"}, nogil=True)
    with contextlib.suppress(RuntimeError):  # with nowhere to write, each process compiles anew
        compiled._cache = KernelCache(function)
    return compiled


def launch(compiled: Callable, jobs: int, nanoseconds: float, *arguments: Any) -> None:
    """Call `compiled(first, last, *arguments)` on spans of `jobs` that take `nanoseconds` in all.

    Tensors are passed as contiguous arrays, so an output must be contiguous already.
    """
    arrays = [a.contiguous().numpy() if isinstance(a, Tensor) else a for a in arguments]
    threads = min(torch.get_num_threads(), jobs, int(nanoseconds // _NANOSECONDS_PER_THREAD))
    if threads < 2:
        compiled(0, jobs, *arrays)
        return
    ends = [jobs * (thread + 1) // threads for thread in range(threads)]
    others = []
    for span in itertools.pairwise(ends):
        try:
            others.append(_pool(os.getpid()).submit(compiled, *span, *arrays))
        except RuntimeError:  # pools close when the main thread ends, though others may run on
            compiled(*span, *arrays)
    compiled(0, ends[0], *arrays)
    for other in others:
        other.result()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count())
