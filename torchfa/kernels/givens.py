"""Plane rotations of many pairs of rows at once."""

import torch
from torch import Tensor

from torchfa.kernels.fused import with_twin
from torchfa.kernels.linalg import diagonal, identity_like


def pair_up(order: Tensor) -> Tensor:
    """Neighbours in `order` (..., k) as pairs, (..., pair, 2). An odd one is left out."""
    return order[..., : order.shape[-1] // 2 * 2].unflatten(-1, (-1, 2))


def givens(pairs: Tensor, angle: Tensor, size: int) -> Tensor:
    """The (chain, size, size) matrix that turns each of the disjoint `pairs` by its `angle`."""
    cos, sin = angle.cos(), angle.sin()
    places = (pairs[..., None] * size + pairs[..., None, :]).flatten(1)
    identity = torch.eye(size, dtype=angle.dtype, device=angle.device).view(1, -1)
    entries = torch.stack([cos, sin, -sin, cos], -1).flatten(1)
    return identity.expand(len(angle), -1).scatter(1, places, entries).view(-1, size, size)


@with_twin
def turn_heavy_rows(
    values: Tensor,
    stiffness: Tensor,
    degrees: float,
    gram: Tensor,
    weight: Tensor,
    pairs: Tensor,
    angles: Tensor,
    thresholds: Tensor,
) -> tuple[Tensor, Tensor]:
    """Rounds of Metropolis rotations that turn rows of `values` and of x alike.

    Row h of `values` (chain, k, any) is Student's t with `degrees` and precision `stiffness_h`.
    Row h of x, known through their `gram`, is normal with precision `weight_h`. In each round the
    `pairs` (round, chain, pair, 2) are offered their `angles`, and turn if the log density gains
    more than their `thresholds`. Returns the new values, and the whole rotation.
    """

    def turned(turn: Tensor) -> tuple[Tensor, Tensor]:
        return turn.to(values.dtype) @ values, turn @ gram @ turn.mT

    def energy(values: Tensor, gram: Tensor) -> Tensor:
        logs = values.square().mul_(stiffness[..., None].to(values.dtype)).add_(degrees).log_()
        return ((degrees + 1) * logs.sum(2, dtype=gram.dtype) + weight * diagonal(gram)) / 2

    size, rotation, before = gram.shape[1], identity_like(gram), energy(values, gram)
    for pair, angle, threshold in zip(pairs, angles, thresholds, strict=True):
        members = pair.flatten(1)
        gains = (before - energy(*turned(givens(pair, angle, size)))).gather(1, members)
        accepted = gains.view_as(pair).sum(2) > threshold
        turn = givens(pair, angle * accepted, size)
        (values, gram), rotation = turned(turn), turn @ rotation
        before = before.scatter_add(1, members, -gains.where(accepted.repeat_interleave(2, 1), 0))
    return values, rotation
