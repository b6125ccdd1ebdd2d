"""Posterior means of p x p matrices, from blocks of low-rank draws."""

from collections.abc import Callable, Iterable

import numpy as np

# Loadings (draw, variable, factor) and noise variances (draw, variable).
Blocks = Iterable[tuple[np.ndarray, np.ndarray]]
# A matrix as its low-rank root and its diagonal.
Form = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def mean_matrix(blocks: Blocks, form: Form) -> np.ndarray:
    total, diagonal, count = np.zeros(()), np.zeros(()), 0
    for loadings, noise in blocks:
        root, diagonals = form(loadings, noise)
        stacked = root.swapaxes(0, 1).reshape(root.shape[1], -1).astype(loadings.dtype, copy=False)
        total = total + stacked @ stacked.T
        diagonal = diagonal + diagonals.sum(0)
        count += len(loadings)
    np.fill_diagonal(total, diagonal)
    total /= count
    return total


def covariance(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return loadings, noise + np.square(loadings).sum(-1)


def correlation(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, variance = covariance(loadings, noise)
    return loadings / np.sqrt(variance)[..., None], np.ones_like(noise)


def partial_correlation(loadings: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By Woodbury's identity the precision of the whitened data is I - root root'."""
    whitened = loadings / np.sqrt(noise)[..., None]
    inner = whitened.swapaxes(1, 2) @ whitened + np.eye(loadings.shape[-1])
    root = whitened @ np.linalg.inv(np.linalg.cholesky(inner)).swapaxes(1, 2)
    return root / np.sqrt(1 - np.square(root).sum(-1, keepdims=True)), np.ones_like(noise)
