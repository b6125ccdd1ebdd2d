"""Seeded random draws that run on any device and can be captured in a CUDA graph."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin
from torchfa.kernels.host import empty, on_host

_VON_MISES_ATTEMPTS = 12


@with_twin
def fill_normal(out: Tensor, generator: torch.Generator) -> Tensor:
    return out.normal_(generator=generator)


@with_twin
def fill_uniform(out: Tensor, generator: torch.Generator) -> Tensor:
    return out.uniform_(generator=generator).clamp_(min=torch.finfo(out.dtype).eps / 4)


class RandomStream:
    """One generator, and the draws made from it. Torch's global generator is never touched."""

    def __init__(self, seed: int, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.dtype = dtype
        self.generator = torch.Generator("cpu" if device.type == "meta" else device)
        self.generator.manual_seed(seed)

    def normal(self, size: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        """N(0, 1)."""
        return fill_normal(self._empty(size, dtype), self.generator)

    def uniform(self, size: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        """Uniform on (0, 1), without either end, so that its log is finite."""
        return fill_uniform(self._empty(size, dtype), self.generator)

    def gamma(self, shape: Tensor | float, rate: Tensor) -> Tensor:
        """Gamma with mean `shape / rate`, in the precision of `rate`."""
        if not isinstance(rate, Tensor):
            raise TypeError("The rate sets the size of the draw: pass state.full(axes, rate).")
        if not isinstance(shape, Tensor) and not shape > 0:
            raise ValueError(f"The shape of a gamma must be positive, not {shape!r}.")
        if isinstance(shape, Tensor):
            shape, rate = torch.broadcast_tensors(shape.to(rate.dtype), rate)
        elif shape in (1, 2):
            # A sum of exponentials is several times faster than rejection sampling.
            product = self._uniform_like(rate)
            if shape == 2:
                product *= self._uniform_like(rate)
            return product.log_().neg_().div_(rate)
        shapes = shape if isinstance(shape, Tensor) else torch.full_like(rate, shape)
        return torch._standard_gamma(shapes, generator=self.generator) / rate

    def inverse_gamma(self, shape: Tensor | float, scale: Tensor) -> Tensor:
        """The reciprocal of Gamma(shape, rate=scale); its mean is `scale / (shape - 1)`."""
        return self.gamma(shape, scale).reciprocal_()

    def inverse_gaussian(self, mean: Tensor, shape: Tensor | float) -> Tensor:
        """Michael, Schucany and Haas (1976); the variance is `mean**3 / shape`."""
        half = self.normal(mean.shape, mean.dtype).square_() * mean / (2 * shape)
        ratio = 1 + half + half.sqrt() * (2 + half).sqrt()
        return mean * ratio.where(self._uniform_like(mean) * (1 + ratio) < 1, 1 / ratio)

    def capped_gamma(
        self, shape: Tensor | float, rate: Tensor, cap: Tensor, current: Tensor
    ) -> Tensor:
        """Update `current`, leaving Gamma(shape, rate) truncated to (0, cap] invariant.

        A plain draw is kept if it is under the cap. Otherwise the mass sits against the cap, and a
        Metropolis step proposes from the exponential that is tangent to the density there.
        """
        plain = self.gamma(shape, rate)
        if on_host(plain) and (plain <= cap).all():
            return plain
        slope = ((shape - 1) / cap - rate).clamp_(min=0) + shape**0.5 / (2 * cap)
        proposal = cap - self.gamma(1, slope)
        log_ratio = (shape - 1) * (proposal / current).log() - (rate + slope) * (proposal - current)
        return torch.where(plain <= cap, plain, proposal.where(self.accept(log_ratio), current))

    def beta(self, a: Tensor, b: Tensor) -> Tensor:
        """Beta with mean `a / (a + b)`. Next to 0 or 1 it rounds, which `beta_logit` does not."""
        return self.beta_logit(a, b).sigmoid_()

    def beta_logit(self, a: Tensor, b: Tensor) -> Tensor:
        """The logit of a Beta(a, b) draw, which keeps its precision next to 0 and 1."""
        a, b = torch.broadcast_tensors(a, b)
        return self._log_gamma(a) - self._log_gamma(b)

    def bernoulli(self, logit: Tensor) -> Tensor:
        """True with probability `sigmoid(logit)`."""
        return self._uniform_like(logit).logit_() < logit

    def categorical(self, log_weights: Tensor) -> Tensor:
        """An index into the last axis, drawn in proportion to `exp(log_weights)`."""
        return (log_weights - self._uniform_like(log_weights).log_().neg_().log_()).argmax(-1)

    def accept(self, log_ratio: Tensor) -> Tensor:
        """The Metropolis test: True with probability `min(1, exp(log_ratio))`, never for NaN."""
        return self._uniform_like(log_ratio).log_() < log_ratio

    def von_mises(self, mode: Tensor, concentration: Tensor) -> Tensor:
        """An angle with density proportional to `exp(concentration * cos(angle - mode))`.

        Rejection from a wrapped Cauchy, with a fixed number of attempts. Fewer than 3 draws in a
        million use them all; those return 0, which leaves a Gibbs rotation exact.
        """
        size = (*mode.shape, _VON_MISES_ATTEMPTS)
        twice = 2 * concentration[..., None]
        width = 1 + 1 / (twice + (1 + twice**2).sqrt())
        cauchy = (torch.pi * (self.uniform(size, mode.dtype) - 0.5)).tan()
        half_angle = (cauchy * (1 + 2 * twice / width).rsqrt()).atan()
        energy = twice * half_angle.sin() ** 2 + width / 2
        found, first = self.accept(energy.log() + 1 - energy).max(-1, keepdim=True)
        return ((mode[..., None] + 2 * half_angle.gather(-1, first)) * found)[..., 0]

    def _empty(self, size: Sequence[int], dtype: torch.dtype | None) -> Tensor:
        return empty(size, dtype or self.dtype, self.device)

    def _log_gamma(self, shape: Tensor) -> Tensor:
        """The log of a Gamma(shape, 1) draw; it does not underflow at tiny shapes."""
        boosted = torch._standard_gamma(shape + 1, generator=self.generator)
        return boosted.log() + self._uniform_like(shape).log() / shape

    def _uniform_like(self, template: Tensor) -> Tensor:
        if template.ndim > 1 and not template.is_contiguous() and template.mT.is_contiguous():
            # Matching a transposed layout keeps the arithmetic that follows vectorised.
            return self.uniform(template.mT.shape, template.dtype).mT
        return self.uniform(template.shape, template.dtype)
