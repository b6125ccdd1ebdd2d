"""Bringing draws that differ by a symmetry of the model into one frame."""

import numpy as np
import scipy.optimize

from torchfa.kernels.varimax import nearest_orthogonal, varimax

_REFERENCE_DRAWS = 200
_REFERENCE_ROUNDS = 5


def transforms(loadings: np.ndarray, reference: np.ndarray, symmetry: str) -> np.ndarray:
    """For draws (draw, variable, column), the (draw, column, factor) maps nearest `reference`."""
    overlap = (loadings.swapaxes(1, 2) @ reference.astype(loadings.dtype)).astype(np.float64)
    if symmetry == "rotation":
        return nearest_orthogonal(overlap)
    signs = np.where(overlap < 0, -1.0, 1.0) if symmetry == "signed permutation" else 1.0
    closeness = 2 * signs * overlap - np.einsum("dvc,dvc->dc", loadings, loadings)[..., None]
    matched = np.zeros_like(overlap)
    for draw, scores in zip(matched, closeness, strict=True):
        draw[scipy.optimize.linear_sum_assignment(scores, maximize=True)] = 1
    return matched * signs


def reference_loadings(loadings: np.ndarray, factors: int, symmetry: str) -> np.ndarray:
    """The (variable, factor) mean of the aligned draws: strongest first, mostly positive.

    Under rotation, varimax is applied to that mean and not to each draw, so that near ties in the
    varimax criterion cannot smear the average.
    """
    loadings = loadings[:: max(1, len(loadings) // _REFERENCE_DRAWS)]
    reference = loadings[-1].astype(np.float64)
    if symmetry == "rotation":
        reference = reference @ np.linalg.eigh(reference.T @ reference)[1]
    reference = _strongest_first(reference)[:, :factors]
    for _ in range(_REFERENCE_ROUNDS):
        maps = transforms(loadings, reference, symmetry).astype(loadings.dtype)
        reference = (loadings @ maps).mean(0, np.float64)
    if symmetry == "rotation":
        reference = reference @ varimax(reference)
    if symmetry != "permutation":
        reference = reference * np.where((reference**3).sum(0) < 0, -1, 1)
    return _strongest_first(reference)


def _strongest_first(loadings: np.ndarray) -> np.ndarray:
    return loadings[:, np.argsort(-np.square(loadings).sum(0), kind="stable")]
