"""Orthogonal rotations, on the host."""

import numpy as np


def varimax(loadings: np.ndarray) -> np.ndarray:
    """The orthogonal matrix that maximises the variance of squared loadings (Kaiser, 1958)."""
    rotation = np.eye(loadings.shape[1])
    for _ in range(500):
        rotated = loadings @ rotation
        squares = rotated * rotated
        previous = rotation
        rotation = nearest_orthogonal(loadings.T @ (rotated * (squares - squares.mean(0))))
        if np.abs(rotation - previous).max(initial=0) < 1e-7:
            break
    return rotation


def nearest_orthogonal(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return left @ right
