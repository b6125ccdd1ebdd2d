"""The standard normal truncated to an interval, at any distance from its mean."""

import math

import torch
from torch import Tensor
from torch.special import log_ndtr, ndtri

from torchfa.kernels.fused import with_twin
from torchfa.kernels.host import on_host
from torchfa.kernels.random import RandomStream

_LOG_UNDERFLOW = -600.0
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


@with_twin
def log_normal_mass(lower: Tensor, upper: Tensor) -> Tensor:
    """`log(Phi(upper) - Phi(lower))`."""
    low, high = _in_lower_tail(lower, upper)
    if _is_near(high):
        return _cdf(high).sub_(_cdf(low)).log_().to(lower.dtype)
    log_high = log_ndtr(high)
    return (log_high + (log_ndtr(low) - log_high).expm1().neg().log()).to(lower.dtype)


def log_interval_likelihood(lower: Tensor, upper: Tensor) -> Tensor:
    """`log_normal_mass`, but the log density where the bounds are equal."""
    return log_normal_mass(lower, upper).where(lower != upper, _log_density(lower))


@with_twin
def interval_terms(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`log_interval_likelihood`, its slope in the normal's mean, and minus its second derivative.

    The slope is also the mean of the truncated normal.
    """
    log_mass, exact = log_interval_likelihood(lower, upper), lower == upper
    # The floor keeps the vectorised exp off its slow path.
    below, above = (
        (_log_density(bound) - log_mass).clamp_(min=-80).exp_() for bound in (lower, upper)
    )
    slope = (below - above).where(~exact, lower)
    curvature = slope**2 + above * upper.nan_to_num(0, 0, 0) - below * lower.nan_to_num(0, 0, 0)
    return log_mass, slope, curvature.clamp_(0, 1).masked_fill_(exact, 1)


def truncated_normal(random: RandomStream, lower: Tensor, upper: Tensor) -> Tensor:
    """An independent draw, by the inverse distribution function in float64."""
    lower, upper = torch.broadcast_tensors(lower, upper)
    share = random.uniform(lower.shape, torch.float64)
    return interval_quantile(lower, upper, share).clamp_(lower, upper)


@with_twin
def interval_quantile(lower: Tensor, upper: Tensor, share: Tensor) -> Tensor:
    """The point with `share` of the mass between it and the bound that is further from zero."""
    low, high = _in_lower_tail(lower, upper)
    if _is_near(high):
        draws = ndtri(_cdf(low).lerp_(_cdf(high), share))
    else:
        draws = _quantile(
            torch.logaddexp(log_ndtr(low) + (-share).log1p(), log_ndtr(high) + share.log())
        )
    return draws.where(lower <= -upper, -draws).to(lower.dtype)


def _quantile(log_quantile: Tensor) -> Tensor:
    # Past the reach of ndtri, iterate Phi(-x) = phi(x) / x * (1 - 1 / x^2 + 3 / x^4).
    energy = -2 * log_quantile.clamp(max=_LOG_UNDERFLOW)
    square = energy
    for _ in range(3):
        square = energy - (2 * math.pi * square).log() - 2 / square + 5 / square**2
    return ndtri(log_quantile.exp()).where(log_quantile > _LOG_UNDERFLOW, -square.sqrt())


@with_twin
def relax_in_intervals(
    current: Tensor,
    mean: Tensor,
    weight: Tensor,
    lower: Tensor,
    upper: Tensor,
    velocity: Tensor,
    relaxation: float,
) -> Tensor:
    """Update `current`, leaving N(mean, 1 / weight^2) between the bounds invariant.

    `velocity` is fresh N(0, 1) noise, and no distribution function is used.
    In standard units, the point (x, velocity) is uniform on the arc of its circle that the bounds
    leave. It slides along that arc and bounces off the ends, as in the exact Hamiltonian flow of
    Pakman and Paninski (2014). Far from the bounds this is Adler's over-relaxation.
    """
    x = (current - mean).mul_(weight)
    kinetic = velocity.square()

    def angle_at(bound: Tensor) -> Tensor:
        bound = (bound - mean).mul_(weight)
        return torch.addcmul(kinetic, x - bound, x + bound).clamp_(min=0).sqrt_().atan2_(bound)

    start = angle_at(upper)
    arc = angle_at(lower).sub_(start)
    along = velocity.abs().atan2_(x).sub_(start)
    along.addcmul_(arc, velocity.sign(), value=math.acos(relaxation) / math.pi)
    angle = start.add_(arc).sub_(along.abs_().sub_(arc).abs_())
    x = angle.cos_().mul_(kinetic.addcmul_(x, x).sqrt_())
    return x.div_(weight).add_(mean).clamp_(lower, upper)


def _in_lower_tail(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Each interval, or its mirror image if that lies further below zero; in float64."""
    return lower.minimum(-upper).double(), upper.minimum(-lower).double()


def _is_near(high: Tensor) -> bool:
    """Whether plain erfc will do. It is many times faster on the CPU than `log_ndtr`."""
    return on_host(high) and not (high < -30).any()


def _cdf(values: Tensor) -> Tensor:
    # Infinities and underflow would send the vectorised erfc down its slow path.
    return values.clamp(-35, 9).mul_(-(0.5**0.5)).erfc_().mul_(0.5)


def _log_density(values: Tensor) -> Tensor:
    return values.square().mul_(-0.5).sub_(_LOG_ROOT_TWO_PI)
