"""The standard normal truncated to an interval, at any distance from its mean."""

import math

import torch
from torch import Tensor
from torch.special import log_ndtr, ndtri

from torchfa.kernels.linalg import on_host
from torchfa.kernels.random import RandomStream

_LOG_UNDERFLOW = -600.0
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """`log(Phi(upper) - Phi(lower))`."""
    _, log_lower, log_upper = _in_lower_tail(lower, upper)
    return log_upper + (log_lower - log_upper).expm1().neg().log()


def log_interval_likelihood(lower: Tensor, upper: Tensor) -> Tensor:
    """`log_normal_mass`, but the log density where the bounds are equal."""
    return log_normal_mass(lower, upper).where(lower != upper, _log_density(lower))


def interval_terms(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`log_interval_likelihood`, its slope in the normal's mean, and minus its second derivative.

    The slope is also the mean of the truncated normal.
    """
    log_mass, exact = log_interval_likelihood(lower, upper), lower == upper
    below, above = ((_log_density(bound) - log_mass).exp_() for bound in (lower, upper))
    slope = (below - above).where(~exact, lower)
    curvature = slope**2 + above.mul_(upper).nan_to_num_() - below.mul_(lower).nan_to_num_()
    return log_mass, slope, curvature.clamp_(0, 1).masked_fill_(exact, 1)


def truncated_normal(random: RandomStream, lower: Tensor, upper: Tensor) -> Tensor:
    """An independent draw, by the inverse distribution function in logs and in float64."""
    mirrored, log_lower, log_upper = _in_lower_tail(lower.double(), upper.double())
    share = random.uniform(mirrored.shape, torch.float64)
    log_quantile = torch.logaddexp(log_lower + (-share).log1p(), log_upper + share.log())
    # Past the reach of ndtri, iterate Phi(-x) = phi(x) / x * (1 - 1 / x^2 + 3 / x^4).
    energy = -2 * log_quantile.clamp(max=_LOG_UNDERFLOW)
    square = energy
    for _ in range(3):
        square = energy - (2 * math.pi * square).log() - 2 / square + 5 / square**2
    draws = ndtri(log_quantile.exp()).where(log_quantile > _LOG_UNDERFLOW, -square.sqrt())
    return draws.where(~mirrored, -draws).to(lower.dtype).clamp_(lower, upper)


def relax_truncated_normal(
    random: RandomStream, current: Tensor, lower: Tensor, upper: Tensor, relaxation: float = 0.0
) -> Tensor:
    """Update `current`, leaving the truncated normal invariant; no distribution function is used.

    With a fresh normal v, the point (x, v) is uniform on the arc of its circle that the bounds
    leave. It slides along that arc and bounces off the ends, as in the exact Hamiltonian flow of
    Pakman and Paninski (2014). Far from the bounds this is Adler's over-relaxation.
    """
    velocity = random.normal(current.shape, current.dtype)
    kinetic = velocity.square()

    def angle_at(bound: Tensor) -> Tensor:
        height = torch.addcmul(kinetic, current - bound, current + bound)
        return height.clamp_(min=0).sqrt_().atan2_(bound)

    start = angle_at(upper)
    arc = angle_at(lower).sub_(start)
    along = velocity.abs().atan2_(current).sub_(start)
    along.addcmul_(arc, velocity.sign_(), value=math.acos(relaxation) / math.pi)
    angle = start.add_(arc).sub_(along.abs_().sub_(arc).abs_())
    return angle.cos_().mul_(kinetic.addcmul_(current, current).sqrt_()).clamp_(lower, upper)


def _in_lower_tail(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whether each interval was mirrored to lie mostly below zero, and log Phi at its ends."""
    mirrored = lower > -upper
    return (
        mirrored,
        _log_cdf(lower.where(~mirrored, -upper)),
        _log_cdf(upper.where(~mirrored, -lower)),
    )


def _log_density(values: Tensor) -> Tensor:
    return values.square().mul_(-0.5).sub_(_LOG_ROOT_TWO_PI)


def _log_cdf(values: Tensor) -> Tensor:
    """Several times faster on the CPU than `torch.special.log_ndtr`, which is not vectorised."""
    near = (values * -(0.5**0.5)).erfc_().mul_(0.5).log_()
    is_far = values < (-35 if values.dtype == torch.float64 else -12)
    if on_host(values) and not (is_far & values.isfinite()).any():
        return near
    return log_ndtr(values).where(is_far, near)
