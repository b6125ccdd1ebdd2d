"""The twins of batched products and factorisations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.launch import kernel, launch

_LEAST_GRAM_WORK = 100_000  # multiplications
_LEAST_PRODUCT_WORK = 4_000_000
_RUN = 1024  # cases that are summed together, and stay in the cache meanwhile


def shared_product(batch: Tensor, matrix: Tensor) -> Tensor:
    """oneDNN uses AVX-512 on any processor, where torch's default, MKL, does so on Intel's only."""
    (chains, rows, _), single = batch.shape, matrix.dtype == torch.float32
    worthwhile = (
        matrix.ndim == 2 and rows > 1 and chains * rows * matrix.numel() >= _LEAST_PRODUCT_WORK
    )
    if not (worthwhile and single and torch.backends.cpu.get_cpu_capability() == "AVX512"):
        return NotImplemented
    left = batch.to(matrix.dtype).flatten(0, 1)
    return torch.ops.mkldnn._linear_pointwise(left, matrix.mT, None, "none", [], "").view(
        chains, rows, -1
    )


def weighted_grams(weights: Tensor, regressors: Tensor) -> Tensor:
    (chains, sets, _), size = weights.shape, regressors.shape[1]
    work = weights.numel() * size * size
    if work < _LEAST_GRAM_WORK or weights.dtype != torch.float64:
        return NotImplemented
    grams = weights.new_zeros((chains, sets, size, size))
    launch(_grams, chains * sets, work / 30, weights, regressors, grams)
    return grams


@kernel
def _grams(first: int, last: int, weights: Any, regressors: Any, grams: Any) -> None:
    (_, sets, cases), size, weighted = weights.shape, regressors.shape[1], np.empty(_RUN)
    for job in range(first, last):
        chain, which = job // sets, job % sets
        x, gram = regressors[chain % len(regressors)], grams[chain, which]
        for start in range(0, cases, _RUN):
            left, right = np.uint64(start), np.uint64(min(start + _RUN, cases))
            for a in range(size):
                for i in range(left, right):
                    weighted[i - left] = weights[chain, which, i] * x[a, i]
                for b in range(a + 1):
                    total = gram[a, b]
                    for i in range(left, right):
                        total += weighted[i - left] * x[b, i]
                    gram[a, b] = gram[b, a] = total
