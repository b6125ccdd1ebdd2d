"""Rotating a pair of sparse columns, with their loadings and their zeros integrated out."""

import torch
from torch import Tensor

from torchfa.kernels.linalg import identity_like
from torchfa.kernels.random import RandomStream
from torchfa.model import statistics
from torchfa.model.rotations import random_order
from torchfa.model.scores import transformed_scores
from torchfa.samplers import State, Update

_ANGLES = 4


def rotate_sparse(
    state: State, active: Tensor, variance: Tensor, gate_logit: Tensor, pairs: int = 1
) -> Update:
    """Turn the scores of random `active` pairs by one of several evenly spaced angles, 0 included.

    A loading is N(0, `variance`) (chain, factor) with log odds `gate_logit` (chain, factor,
    variable), and otherwise zero. More than one pair at a time is not exact.
    """
    pairs, random = min(pairs, state.sizes["factor"] // 2), state.random
    if pairs == 0:
        return {}
    gram, loadings = statistics.score_gram(state), state["loadings"].mT.double()
    order = random_order(state, active)[:, : 2 * pairs]
    pick = identity_like(gram)[order]

    def of_pairs(values: Tensor) -> Tensor:
        """From (chain, factor, m) to (chain, pair, angle, 2, m), with one angle."""
        return (pick @ values.double()).unflatten(1, (pairs, 1, 2))

    own, own_loadings = pick.unflatten(1, (pairs, 1, 2)), of_pairs(loadings)
    pair_gram = of_pairs(gram) @ own.mT
    cross = of_pairs(statistics.score_cross(state) - gram @ loadings) + pair_gram @ own_loadings
    priors = (of_pairs(variance[..., None]), of_pairs(gate_logit))
    noise = state["noise_variance"][:, None, None]

    def turned(angle: Tensor) -> tuple[Tensor, _Pair]:
        cos, sin = angle.cos(), angle.sin()
        turn = torch.stack([cos, sin, -sin, cos], -1).unflatten(-1, (2, 2))
        return turn, _Pair(turn @ pair_gram @ turn.mT, turn @ cross, noise, *priors)

    size = (state.chains, pairs, 1)
    spacing = (torch.pi / _ANGLES) * 20 ** -random.uniform(size, torch.float64)
    here = (random.uniform(size) * _ANGLES).floor()
    angles = (torch.arange(_ANGLES, device=state.device) - here) * spacing
    choice = random.categorical(turned(angles)[1].log_weights.logsumexp(0).sum(-1))
    angle = angles.gather(2, choice[..., None]) * of_pairs(active[..., None])[..., 1, 0]

    # A pair that stays keeps its loadings, and with them the momentum of over-relaxation.
    turn, pair = turned(angle)
    change = (pair.draw(random) - own_loadings) * (angle != 0)[..., None, None]
    basis = identity_like(gram) + pick.mT @ (turn @ own - own).flatten(1, 3)
    return {
        "loadings": (loadings + pick.mT @ change.flatten(1, 3)).mT,
        "scores": transformed_scores(state, basis),
    }


class _Pair:
    """Each variable's regression on two score columns, for the four patterns of zeros."""

    def __init__(self, gram: Tensor, cross: Tensor, noise: Tensor, variance: Tensor, gate: Tensor):
        self.overlap = gram[..., 0, 1:] / noise
        self.linear = (cross / noise[..., None, :]).unbind(-2)
        self.precision = [gram[..., i, i, None] / noise + 1 / variance[..., i, :] for i in (0, 1)]
        slope = self.overlap / self.precision[0]
        self.second_given_first = (
            self.linear[1] - slope * self.linear[0],
            self.precision[1] - slope * self.overlap,
        )

        def log_odds(i: int, linear: Tensor, precision: Tensor) -> Tensor:
            return (
                gate[..., i, :]
                + (linear**2 / precision - (precision * variance[..., i, :]).log()) / 2
            )

        first, second = (log_odds(i, self.linear[i], self.precision[i]) for i in (0, 1))
        both = first + log_odds(1, *self.second_given_first)
        self.log_weights = torch.stack([torch.zeros_like(first), first, second, both])

    def draw(self, random: RandomStream) -> Tensor:
        def normal(linear: Tensor, precision: Tensor) -> Tensor:
            return linear / precision + random.normal(linear.shape, linear.dtype) / precision.sqrt()

        pattern = random.categorical(self.log_weights.movedim(0, -1))
        has_first, has_second = pattern % 2 == 1, pattern > 1
        alone = normal(self.linear[1], self.precision[1])
        second = normal(*self.second_given_first).where(has_first, alone) * has_second
        first = normal(self.linear[0] - self.overlap * second, self.precision[0]) * has_first
        return torch.stack([first, second], -2)
