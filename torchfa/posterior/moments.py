"""Posterior means and quantiles of p x p matrices, from blocks of low-rank draws."""

from collections.abc import Iterable, Sequence

import numpy as np

# Loadings (draw, variable, factor) and noise variances (draw, variable); or, after one of `FORMS`,
# a matrix as its low-rank root and its diagonal.
Blocks = Iterable[tuple[np.ndarray, np.ndarray]]

_BLOCK_ENTRIES = 2**23


def mean_matrix(blocks: Blocks) -> np.ndarray:
    total, diagonal, count = np.zeros(()), np.zeros(()), 0
    for root, diagonals in blocks:
        stacked = root.swapaxes(0, 1).reshape(root.shape[1], -1)
        total = total + stacked @ stacked.T
        diagonal = diagonal + diagonals.sum(0)
        count += len(root)
    np.fill_diagonal(total, diagonal)
    total /= count
    return total


def matrix_quantiles(blocks: Blocks, levels: Sequence[float]) -> np.ndarray:
    """(level, variable, variable), from the draws of a few rows at a time."""
    roots, diagonals = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    draws, variables = diagonals.shape
    pieces = np.array_split(roots, min(variables, 1 + draws * variables**2 // _BLOCK_ENTRIES), 1)
    rows = [np.quantile(piece @ roots.swapaxes(1, 2), levels, 0) for piece in pieces]
    quantiles = np.concatenate(rows, 1).astype(np.float64)
    each = np.arange(variables)
    quantiles[:, each, each] = np.quantile(diagonals, levels, 0)
    return quantiles


def _covariance(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return loadings, noise + np.square(loadings).sum(-1)


def _correlation(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = np.sqrt(_covariance(loadings, noise)[1], dtype=loadings.dtype)
    return loadings / spread[..., None], np.ones_like(noise)


def _partial_correlation(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By Woodbury's identity the precision of the whitened data is I - root root'."""
    whitened = loadings / np.sqrt(noise)[..., None]
    inner = whitened.swapaxes(1, 2) @ whitened + np.eye(loadings.shape[-1])
    root = whitened @ np.linalg.inv(np.linalg.cholesky(inner)).swapaxes(1, 2)
    root /= np.sqrt(1 - np.square(root).sum(-1, keepdims=True))
    return root.astype(loadings.dtype), np.ones_like(noise)


FORMS = {
    "covariance": _covariance,
    "correlation": _correlation,
    "partial_correlation": _partial_correlation,
}
