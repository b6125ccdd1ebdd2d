"""Metropolis steps, for conditionals that have no direct draw."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from torchfa.kernels.linalg import cholesky, diagonal, identity_like, relax, solve_lower
from torchfa.kernels.random import RandomStream

_GAMMA_RELAXATION = -0.7  # any stronger, and the spread of the multiplier is slow to mix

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


def lattice_candidates(random: RandomStream, count: int, size: Sequence[int]) -> Tensor:
    """(count, *size): a run of whole numbers with 0 at a random place, rolled to put 0 first."""
    here = (random.uniform(size, torch.float64) * count).floor_()
    places = torch.arange(count, device=here.device).view(-1, *[1] * len(size))
    return (places + here) % count - here


def pick_opposite(random: RandomStream, log_density: Tensor, places: Tensor) -> Tensor:
    """An index into the leading axis, whose first entry is the current point. NaN is never picked.

    With the candidates in order of their `places`, a point at quantile q goes to the one at 1 - q.
    That is over-relaxation; with two candidates it is the Metropolis test.
    """
    odds = (log_density - log_density[:1]).nan_to_num_(-torch.inf).clamp_(max=600).exp_()
    above = (odds * (places > 0)).sum(0) + random.uniform(odds.shape[1:], odds.dtype)
    order = places.argsort(0)
    passed = (odds.gather(0, order).cumsum(0)[:-1] < above).sum(0, keepdim=True)
    picked = order.gather(0, passed)
    # Rounding could leave the search on a candidate that has no mass.
    return (picked * (odds.gather(0, picked) > 0))[0]


def gamma_multiplier(random: RandomStream, shape: Tensor | float, rate: Tensor) -> Tensor:
    """Update a multiplier that is now 1, and has the law Gamma(`shape`, `rate`).

    Its cube root is nearly normal, so that is over-relaxed, and a Metropolis test mends the rest.
    """
    root, width = (rate / shape) ** (1 / 3), 3 * shape**0.5
    here = (root - 1) * width
    there = relax(random, here, 0.0, _GAMMA_RELAXATION)
    proposal = ((1 + there / width) / root) ** 3
    log_ratio = (there**2 - here**2) / 2 + (shape - 1 / 3) * proposal.log() - rate * (proposal - 1)
    return proposal.where(random.accept(log_ratio), 1.0)
