"""Power iteration, for the direction in which a scatter most exceeds a low-rank covariance."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin
from torchfa.kernels.linalg import shared_product


def reduce(vectors: Tensor, reduction: Tensor) -> Tensor:
    """`vectors @ (I - R' R)`, with R = `reduction` (chain, k, m)."""
    return vectors - vectors.bmm(reduction.mT).bmm(reduction)


def iterate(
    direction: Tensor,
    reduction: Tensor,
    weights: Tensor,
    times_scatter: Callable[[Tensor], Tensor],
    iterations: int,
) -> Tensor:
    """Multiply `direction` (chain, 1, m) by `(I - R' R) W S W` again and again, up to its length.

    W is the diagonal of `weights` (chain, 1, m), and `times_scatter` multiplies by S.
    """
    for _ in range(iterations):
        solved = reduce(direction, reduction).mul_(weights)
        solved /= torch.linalg.vector_norm(solved, dim=-1, keepdim=True)
        direction = times_scatter(solved) * weights
    return direction


@with_twin
def iterate_on_matrix(
    direction: Tensor, reduction: Tensor, weights: Tensor, scatter: Tensor, iterations: int
) -> Tensor:
    """`iterate`, where the symmetric S is at hand: ([chain,] m, m)."""
    return iterate(direction, reduction, weights, lambda v: shared_product(v, scatter), iterations)
