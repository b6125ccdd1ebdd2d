"""The generalised inverse Gaussian, by the log-concave method of Devroye (2014)."""

import torch
from torch import Tensor

from torchfa.kernels.host import on_host
from torchfa.kernels.random import RandomStream

_ATTEMPTS = 24  # each succeeds with probability over 0.7


def generalized_inverse_gaussian(
    random: RandomStream, power: Tensor | float, a: Tensor, b: Tensor
) -> Tensor:
    """Density proportional to `x^(power - 1) exp(-(a x + b / x) / 2)`, for positive a and b."""
    dtype = torch.result_type(a, b)
    a, b = torch.broadcast_tensors(a.double().clamp(min=1e-100), b.double().clamp(min=1e-100))
    signed = power + torch.zeros_like(a)
    order, square = signed.abs(), a * b
    twice_mode = order + (square + order**2).sqrt()
    bend = square / twice_mode

    # In x = log(draw / mode), the log density is concave with its top at 0.
    def log_density(x: Tensor) -> Tensor:
        return -2 * bend * (x / 2).sinh() ** 2 - order * (x.expm1() - x)

    def tail(x: Tensor) -> tuple[Tensor, Tensor]:
        """Where the tangent at x reaches the top, and the length over which it falls by 1."""
        slope = -bend * x.sinh() - order * x.expm1()
        return x - log_density(x) / slope, -1 / slope

    right, right_length = tail(2 * (2 * (bend + order)).rsqrt().asinh())
    left, left_length = tail(
        -(2 * (2 * bend).rsqrt().asinh()).minimum(1 / order + (2 / order).sqrt())
    )
    total = right_length - left_length + right - left

    x, done = torch.zeros_like(a), torch.zeros_like(a, dtype=torch.bool)
    for _ in range(_ATTEMPTS):
        flat = left + left_length + total * random.uniform(a.shape, a.dtype)
        fall = random.gamma(1, torch.ones_like(a)) * ((flat < left) | (flat > right))
        proposal = flat.clamp(left, right) + fall * right_length.where(flat > right, left_length)
        x = x.where(done, proposal)
        done = done | random.accept(log_density(proposal) + fall)
        if on_host(done) and done.all():
            break
    scaled = twice_mode * (x * done).exp()
    return (scaled / a).where(signed >= 0, b / scaled).to(dtype)
