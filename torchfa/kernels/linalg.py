"""Batched linear algebra and Gaussian draws, free of the error checks that wait for the host."""

import torch
from torch import Tensor

from torchfa.kernels.random import RandomStream


def identity_like(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def cholesky(matrices: Tensor) -> Tensor:
    """The lower Cholesky factor; NaN where there is none, so that a failure cannot pass unseen."""
    factor, failed = torch.linalg.cholesky_ex(matrices)
    return factor.masked_fill_((failed != 0)[..., None, None], torch.nan)


def solve_lower(factor: Tensor, right: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(factor, right, upper=False)


def inverse_cholesky(matrices: Tensor) -> Tensor:
    """The lower triangular R with `R' R` equal to the inverse of each matrix."""
    return solve_lower(cholesky(matrices), identity_like(matrices))


def relax(
    random: RandomStream, current: Tensor, mean: Tensor | float, relaxation: Tensor | float
) -> Tensor:
    """Adler's over-relaxed update of a unit-variance normal; a fresh draw at `relaxation` 0."""
    noise = random.normal(current.shape, current.dtype)
    return mean + relaxation * (current - mean) + (1 - relaxation**2) ** 0.5 * noise


def draw_gaussian(
    random: RandomStream,
    precision: Tensor,
    linear: Tensor,
    current: Tensor | None = None,
    relaxation: float = 0.0,
) -> Tensor:
    """Draw each row of `linear` (..., m, k) from N(Q^-1 row, Q^-1), Q = `precision` (..., k, k).

    With `current`, the draw is over-relaxed against it.
    """
    factor = cholesky(precision)
    mean = solve_lower(factor, linear.mT)
    if current is None or relaxation == 0:
        white = mean + random.normal(mean.shape, mean.dtype)
    else:
        white = relax(random, (current @ factor).mT, mean, relaxation)
    return torch.linalg.solve_triangular(factor.mT, white, upper=True).mT


def shared_product(batch: Tensor, matrix: Tensor) -> Tensor:
    """`batch @ matrix`, reading a `matrix` without a chain axis once for all chains."""
    if matrix.ndim == 3:
        return batch.to(matrix.dtype) @ matrix
    chains, rows, _ = batch.shape
    return (batch.to(matrix.dtype).flatten(0, 1) @ matrix).view(chains, rows, matrix.shape[-1])
