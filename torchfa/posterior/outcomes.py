"""From latent values to what is observed."""

import math

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.truncated import log_normal_mass

_SUMMED_COUNTS = 12


def expected(
    mean: Tensor,
    spread: Tensor,
    cuts: Tensor,
    likelihoods: np.ndarray,
    levels: np.ndarray,
    ceiling: Tensor,
) -> Tensor:
    """The expected outcome of latent N(`mean`, `spread`^2) values, (draw, ..., variable).

    `spread` and `cuts` (..., variable, cut) broadcast against `mean`. Counts over
    `ceiling` are taken as equal to it.
    """
    graded, counted = ~np.isnan(levels[:, 0]), likelihoods == "count"
    outcome = mean.clone()
    if graded.any():
        steps = torch.from_numpy(np.nan_to_num(np.diff(levels[graded])))
        passed = _normal_cdf(mean[..., graded, None] - cuts[..., graded, :])
        outcome[..., graded] = torch.from_numpy(levels[graded, 0]) + (passed * steps).sum(-1)
    if counted.any():
        centre, width = mean[..., counted], spread[..., counted]
        # E y = sum_k P(z >= log k); past the first terms the sum is as good as an integral.
        edge = _SUMMED_COUNTS + 0.5
        top = ceiling[..., counted]
        low, high = (math.log(edge) - centre) / width, (top.log() - centre) / width
        between = (centre + width**2 / 2 + log_normal_mass(low - width, high - width)).exp()
        total = between + top * _normal_cdf(-high) - edge * _normal_cdf(-low)
        for count in range(1, _SUMMED_COUNTS + 1):
            total += _normal_cdf((centre - math.log(count)) / width)
        outcome[..., counted] = total
    return outcome


def observed(latent: Tensor, cuts: Tensor, likelihoods: np.ndarray, levels: np.ndarray) -> Tensor:
    """The outcome of each latent value."""
    graded, counted = ~np.isnan(levels[:, 0]), likelihoods == "count"
    outcome = latent.clone()
    if not (graded | counted).any():
        return outcome
    own = torch.from_numpy(levels[graded])
    level = ((latent[..., graded, None] > cuts[..., graded, :]) & own[:, 1:].isfinite()).sum(-1)
    outcome[..., graded] = own[torch.arange(len(own)), level]
    outcome[..., counted] = latent[..., counted].exp().floor()
    return outcome


def _normal_cdf(values: Tensor) -> Tensor:
    return torch.erfc(values * -(0.5**0.5)) / 2
