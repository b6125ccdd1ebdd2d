"""Metropolis steps, for conditionals that have no direct draw."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchfa.kernels.linalg import cholesky, diagonal, identity_like, solve_lower
from torchfa.kernels.random import RandomStream

# From points (..., k) to the log density (...), its gradient and minus its Hessian (..., k, k).
Expansion = Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]


def newton_metropolis(
    random: RandomStream, expand: Expansion, current: Tensor, free: Tensor
) -> tuple[Tensor, Tensor]:
    """Update the `free` entries of each point. Returns the points, and which of them moved.

    The proposal is the normal that matches the density at the point, relaxed by a random amount:
    short steps let a chain leave a place where that match is poor.
    """
    both_free = free[..., None] & free[..., None, :]

    def whitened(point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        value, gradient, curvature = expand(point)
        root = cholesky(curvature.where(both_free, identity_like(curvature)))
        pull = solve_lower(root, (gradient * free)[..., None])[..., 0]
        return value + diagonal(root).log().sum(-1), root, pull

    relaxation = 1.2 * random.uniform((*current.shape[:-1], 1), current.dtype) - 0.2
    reach, noise = (1 - relaxation**2).sqrt(), random.normal(current.shape, current.dtype) * free
    log_here, root, pull = whitened(current)
    white = (1 - relaxation) * pull + reach * noise
    step = torch.linalg.solve_triangular(root.mT, white[..., None], upper=True)[..., 0]
    log_there, root, pull = whitened(current + step)
    noise_back = ((step[..., None, :] @ root)[..., 0, :] + (1 - relaxation) * pull) / reach
    moved = random.accept(log_there - log_here + (noise**2 - noise_back**2).sum(-1) / 2)
    return torch.where(moved[..., None], current + step, current), moved


def random_walk(
    random: RandomStream,
    log_density: Callable[[Tensor], Tensor],
    current: Tensor,
    step: float = 1.0,
) -> Tensor:
    """Update each entry of `current` on its own. `log_density` gives one value for each entry."""
    proposal = current + step * random.normal(current.shape, current.dtype)
    return proposal.where(random.accept(log_density(proposal) - log_density(current)), current)


def scatter_candidates(random: RandomStream, size: Sequence[int]) -> Tensor:
    """Offsets from a current point, in float64. The first along the leading axis is zero.

    All points scatter alike about one centre, so choosing among them in proportion to their density
    is exact (Tjelmeland, 2004). With many points, that is close to a Gibbs draw.
    """
    points = random.normal(size).double()
    return points - points[:1]
