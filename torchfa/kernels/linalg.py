"""Batched linear algebra and Gaussian draws, free of the error checks that wait for the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin
from torchfa.kernels.host import on_host
from torchfa.kernels.random import RandomStream

_recoveries: ContextVar[Tensor | None] = ContextVar("recoveries", default=None)


def identity_like(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def cholesky(matrices: Tensor) -> Tensor:
    """The lower Cholesky factor; NaN where there is none, so that a failure cannot pass unseen.

    Rounding can push a nearly singular matrix over the edge. It is then factored again with its
    diagonal raised by the size of that rounding, which is no further from the exact matrix.
    """
    factor, failed = torch.linalg.cholesky_ex(matrices)
    if on_host(matrices) and not failed.any():
        return factor
    raised = matrices.clone()
    diagonal(raised).mul_(1 + 16 * matrices.shape[-1] * torch.finfo(matrices.dtype).eps)
    second, failed_again = torch.linalg.cholesky_ex(raised)
    if (counter := _recoveries.get()) is not None and counter.device == matrices.device:
        counter += ((failed != 0) & (failed_again == 0)).sum()
    second.masked_fill_((failed_again != 0)[..., None, None], torch.nan)
    return factor.where((failed == 0)[..., None, None], second)


@contextmanager
def counting_recoveries(counter: Tensor) -> Iterator[None]:
    """Add to `counter` each factorisation that `cholesky` had to repeat."""
    token = _recoveries.set(counter)
    try:
        yield
    finally:
        _recoveries.reset(token)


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


def wishart_root(random: RandomStream, degrees: float, like: Tensor) -> Tensor:
    """Bartlett's lower triangular root of a Wishart(degrees, I) matrix, shaped `like`."""
    shapes = (degrees - torch.arange(like.shape[-1], device=like.device)) / 2
    squares = random.gamma(shapes, torch.full_like(diagonal(like), 0.5))
    return random.normal(like.shape, like.dtype).tril(-1) + squares.sqrt().diag_embed()


@with_twin
def shared_product(batch: Tensor, matrix: Tensor) -> Tensor:
    """`batch @ matrix`, reading a `matrix` without a chain axis once for all chains."""
    if matrix.ndim == 3:
        return batch.to(matrix.dtype) @ matrix
    chains, rows, _ = batch.shape
    return (batch.to(matrix.dtype).flatten(0, 1) @ matrix).view(chains, rows, matrix.shape[-1])


@with_twin
def weighted_grams(weights: Tensor, regressors: Tensor) -> Tensor:
    """`X diag(w) X'` for each w in `weights` (chain, m, case), with X (chain or 1, k, case)."""
    weighted = regressors[:, None] * weights[:, :, None]
    return (weighted.flatten(1, 2) @ regressors.mT).unflatten(1, weighted.shape[1:3])
