"""The two priors on a row's proportions (..., factor), as densities on the faces of the simplex."""

import math

import numpy as np
import torch
from torch import Tensor

_GRID = 4001


def log_face_masses(alpha: float, largest: int) -> np.ndarray:
    """Entry n is the log integral of exp(-|a|^2 / (2 alpha^2)) over a face with n vertices."""
    grid, step = np.linspace(0, 1, _GRID, retstep=True)
    # Tilting by exp(tilt * a) changes the integral by exp(tilt) alone. This tilt puts the mean of
    # a sum of n terms near 1, where the FFT is then accurate.
    logs = np.array([0.0, -0.5 / alpha**2, *[0.0] * (largest - 1)])
    for size in range(2, largest + 1):
        tilt = 1 / (size * alpha**2) - size
        term = total = np.exp(tilt * grid - grid**2 / (2 * alpha**2))
        for _ in range(size - 1):
            ends = (total[0] * term + term[0] * total) / 2
            spectrum = np.fft.rfft([total, term], 2 * _GRID).prod(0)
            total = step * (np.fft.irfft(spectrum)[:_GRID] - ends)
        logs[size] = np.log(total[-1]) - tilt
    return logs


def log_any_present(weights: Tensor) -> Tensor:
    """The log probability that independent Bernoulli(`weights`) draws are not all zero."""
    return (-weights).log1p().sum(-1).expm1().neg().log()


def exchangeable_log_density(
    scores: Tensor, weights: Tensor, alpha: float, log_face_mass: Tensor
) -> Tensor:
    """Factor k is present with probability `weights[k]`, given that some factor is."""
    present = scores > 0
    support = weights.log().where(present, (-weights).log1p()).sum(-1) - log_any_present(weights)
    return support - scores.square().sum(-1) / (2 * alpha**2) - log_face_mass[present.sum(-1)]


def sequential_log_density(scores: Tensor, alpha: float) -> Tensor:
    """The paper's equation (8), with each row's uniform weight integrated out."""
    free = scores[..., :-1]
    present, slots = (free > 0).sum(-1).to(scores.dtype), free.shape[-1]
    support = (1 + present).lgamma() + (1 + slots - present).lgamma() - math.lgamma(2 + slots)
    density = support - free.square().sum(-1) / (2 * alpha**2) - log_truncations(scores, alpha)
    return density.where(scores[..., -1] > 0, -torch.inf)


def log_truncations(scores: Tensor, alpha: float) -> Tensor:
    """The log normalisers of (8): each present factor is cut off at what earlier ones left."""
    left = scores.flip(-1).cumsum(-1).flip(-1)[..., :-1]
    mass = (left / (alpha * math.sqrt(2))).erf() * (alpha * math.sqrt(math.pi / 2))
    return mass.log().where(scores[..., :-1] > 0, 0).sum(-1)
