"""Polya-Gamma draws, PG(1, tilt), which make a logistic likelihood Gaussian."""

import math

import numpy as np
import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin
from torchfa.kernels.random import RandomStream

SEAM = 0.64  # where the two series for the density meet
_LEVY_MASS = 2 * math.erfc((2 * SEAM) ** -0.5)
_ATTEMPTS = 24  # each succeeds with probability over 0.7, so all fail less than once in 1e12
_DEVROYE_LIMIT = 100.0  # polyagamma's fastest method is wrong from a tilt of about 177


def polya_gamma(random: RandomStream, tilt: Tensor) -> Tensor:
    """From the polyagamma package on the CPU, and without leaving the device elsewhere."""
    if tilt.device.type != "cpu":
        return reject_polya_gamma(tilt, random)
    from polyagamma import random_polyagamma

    seed = int(torch.randint(2**62, (), generator=random.generator))
    # The package never returns from NaN.
    tilts = tilt.double().nan_to_num(0, 0, 0).contiguous().numpy()
    method = "devroye" if np.abs(tilts).max(initial=0) < _DEVROYE_LIMIT else "alternate"
    draws = random_polyagamma(1, tilts, method=method, random_state=np.random.default_rng(seed))
    return torch.as_tensor(draws, dtype=tilt.dtype).where(tilt.isfinite(), torch.nan)


@with_twin
def reject_polya_gamma(tilt: Tensor, random: RandomStream) -> Tensor:
    """Devroye's rejection sampler (Polson, Scott and Windle, 2013), with all attempts at once.

    Above the seam the envelope is exponential. Below it, it is a Levy density for small tilts and
    an inverse Gaussian for large ones, whichever wastes less.
    """
    z = (tilt.double().abs() / 2)[..., None].expand(*tilt.shape, _ATTEMPTS)
    rate = math.pi**2 / 8 + z**2 / 2
    log_left = (math.log(2) - z).clamp(max=math.log(_LEVY_MASS))
    is_right = random.bernoulli((math.pi / (2 * rate)).log() - rate * SEAM - log_left)
    is_levy = ~is_right & (z < math.log(2 / _LEVY_MASS))

    share = random.uniform(z.shape, z.dtype)
    levy = torch.special.ndtri(share * (_LEVY_MASS / 4)) ** -2
    left = levy.where(is_levy, random.inverse_gaussian(1 / z.clamp(min=1), 1.0))
    x = (SEAM - share.log() / rate).where(is_right, left)

    decay = (math.pi**2 * x / 2).where(is_right, 2 / x)
    series = 1 - 3 * (-2 * decay).exp() + 5 * (-6 * decay).exp() - 7 * (-12 * decay).exp()
    accepted = random.accept(series.log() - is_levy * (z**2 * x / 2)) & (is_right | (x <= SEAM))
    return (x.gather(-1, accepted.byte().argmax(-1, keepdim=True))[..., 0] / 4).to(tilt.dtype)
