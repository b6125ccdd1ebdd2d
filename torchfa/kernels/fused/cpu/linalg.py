"""The twins of batched products and factorisations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused.cpu.launch import kernel, launch

_LEAST_GRAM_WORK = 100_000  # multiplications
_LEAST_PRODUCT_WORK = 1_500_000
_WIDEST_ITERATED = 300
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
    launch(_grams, chains * sets, work / 30, weights, regressors, np.arange(size), grams)
    return grams


def iterate_on_matrix(
    direction: Tensor, reduction: Tensor, weights: Tensor, scatter: Tensor, iterations: int
) -> Tensor:
    chains, _, size = direction.shape
    if size > _WIDEST_ITERATED:
        return NotImplemented
    result, scatters = direction.clone(), scatter.reshape(-1, size, size)
    work = chains * iterations * size * size / 10
    launch(_iterate, chains, work, result, reduction, weights, scatters, iterations)
    return result


@kernel
def _iterate(
    first: int, last: int, result: Any, reduction: Any, weights: Any, scatters: Any, iterations: int
) -> None:
    size = result.shape[2]
    solved, unit = np.empty(size), np.empty(size, scatters.dtype)
    for c in range(first, last):
        direction, weight, scatter = result[c, 0], weights[c, 0], scatters[c % len(scatters)]
        for _ in range(iterations):
            for j in range(size):
                solved[j] = direction[j] * weight[j]
            for h in range(reduction.shape[1]):
                along = 0.0
                for j in range(size):
                    along += reduction[c, h, j] * direction[j]
                for j in range(size):
                    solved[j] -= along * reduction[c, h, j] * weight[j]
            square = 0.0
            for j in range(size):
                square += solved[j] * solved[j]
            for j in range(size):
                unit[j] = solved[j] / np.sqrt(square)
            for i in range(size):
                total = scatters.dtype.type(0)
                for j in range(size):
                    total += scatter[i, j] * unit[j]
                direction[i] = total * weight[i]


@kernel
def add_weighted_gram(gram: Any, weights: Any, x: Any, rows: Any) -> None:
    """Add to the lower triangle of `gram` the weighted products of the `rows` of x.

    Two rows meet two others in each pass, which halves the loads; an odd row meets itself.
    """
    count, cases = len(rows), len(weights)
    for start in range(0, cases, _RUN):
        left, right = np.uint64(start), np.uint64(min(start + _RUN, cases))
        for a in range(0, count, 2):
            for b in range(0, a + 1, 2):
                up, down = rows[a], rows[min(a + 1, count - 1)]
                near, far = rows[b], rows[min(b + 1, count - 1)]
                up_near = up_far = down_near = down_far = 0.0
                for i in range(left, right):
                    upper, lower = weights[i] * x[up, i], weights[i] * x[down, i]
                    up_near += upper * x[near, i]
                    up_far += upper * x[far, i]
                    down_near += lower * x[near, i]
                    down_far += lower * x[far, i]
                gram[a, b] += up_near
                if b < a:
                    gram[a, b + 1] += up_far
                if a + 1 < count:
                    gram[a + 1, b] += down_near
                    gram[a + 1, b + 1] += down_far


@kernel
def _grams(first: int, last: int, weights: Any, regressors: Any, rows: Any, grams: Any) -> None:
    for job in range(first, last):
        c, which = divmod(job, weights.shape[1])
        gram = grams[c, which]
        add_weighted_gram(gram, weights[c, which], regressors[c % len(regressors)], rows)
        for a in range(len(gram)):
            for b in range(a):
                gram[b, a] = gram[a, b]
