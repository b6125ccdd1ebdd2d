"""Random draws and batched linear algebra. Nothing here knows a model or waits for the host."""

from torchfa.kernels.gig import generalized_inverse_gaussian
from torchfa.kernels.linalg import draw_gaussian
from torchfa.kernels.metropolis import newton_metropolis, random_walk
from torchfa.kernels.polya_gamma import polya_gamma
from torchfa.kernels.random import RandomStream
from torchfa.kernels.truncated import truncated_normal

__all__ = [
    "RandomStream",
    "draw_gaussian",
    "generalized_inverse_gaussian",
    "newton_metropolis",
    "polya_gamma",
    "random_walk",
    "truncated_normal",
]
