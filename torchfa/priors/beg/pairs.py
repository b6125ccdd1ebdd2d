"""How two factors share what the others leave of each row: exactly, and for all rows at once.

With the other proportions held, a row's pair has a fixed total. It goes wholly to the first
factor, wholly to the second, or is divided by a truncated normal. Each case has a closed-form
mass, so the division can be integrated out of any move of the two vertices.

Scores are (chain, factor, row) here, which keeps each factor's proportions contiguous.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from torchfa.kernels.random import RandomStream
from torchfa.kernels.truncated import log_normal_mass, truncated_normal
from torchfa.priors.beg.mixtures import Mixtures
from torchfa.samplers import State

_MARGIN = 1e-12  # keeps a divided total from rounding to an exact zero


class Cases(NamedTuple):
    """Each is (..., chain, 1, row). The first factor's part lies `lower` to `upper` sds out."""

    log_first_only: Tensor
    log_second_only: Tensor
    log_total: Tensor
    lower: Tensor
    upper: Tensor

    def choose(self, picked: Tensor) -> "Cases":
        return Cases(*(choose(picked, each) for each in self))


class Pair:
    """The factors `index` (chain, 2, 1) of each chain, with all else held.

    `scores` and `vertices` may have a leading axis of candidates, until `keep` is called.
    """

    def __init__(
        self, state: State[Mixtures], scores: Tensor, vertices: Tensor, index: Tensor
    ) -> None:
        self._index, self._vertices = index, vertices
        self._others = scores.scatter(-2, _spread(index, scores), 0.0)
        self._noise = state["noise_level"].view(-1, 1, 1)
        self._unexplained = state.data.values.mT - vertices.mT @ self._others
        self.ends = take(vertices, index)
        self.total = take(scores, index).sum(-2, keepdim=True)

    def keep(self, picked: Tensor) -> None:
        self._others, self.total = (choose(picked, x) for x in (self._others, self.total))

    def face_ratio(self, log_face_mass: Tensor) -> Tensor:
        """What the exchangeable prior's normaliser pays for holding both factors, not one."""
        ratios = log_face_mass[1:-1] - log_face_mass[2:]
        return ratios[self._others.sign().sum(-2, keepdim=True).long()]

    def log_held(self, ridge: float) -> Tensor:
        """The terms of the joint density that `log_marginal` leaves out: the other factors'."""
        residual, held = (
            x.square().sum((-2, -1), keepdim=True) for x in (self._unexplained, self._others)
        )
        return (residual / self._noise + ridge * held) / -2

    def cases(
        self, ends: Tensor, log_odds: Tensor, ridge: Tensor | float, face_ratio: Tensor | float
    ) -> Cases:
        """The cases if the two vertices were `ends` (..., chain, 2, component).

        `log_odds` of presence and the prior precision `ridge` are (..., chain, 2, row or 1).
        """
        weighted = ends / self._noise
        pull = weighted @ self._unexplained
        square = (weighted * ends).sum(-1, keepdim=True) + ridge
        cross = (weighted[..., :1, :] * ends[..., 1:, :]).sum(-1, keepdim=True)
        corners = torch.addcmul(pull, self.total, square, value=-0.5).mul_(self.total)
        first_only, second_only = (corners + log_odds).split(1, -2)

        root = (square.sum(-2, keepdim=True) - 2 * cross).sqrt_()
        lower = torch.addcmul(pull.diff(dim=-2), self.total, cross - square[..., 1:, :]).div_(root)
        upper = torch.addcmul(lower, self.total, root)
        both = log_normal_mass(lower, upper).addcmul_(lower, lower, value=0.5)
        both += second_only + face_ratio
        both += log_odds[..., :1, :] + (math.sqrt(2 * math.pi) / root).log_()
        both.nan_to_num_(-torch.inf, neginf=-torch.inf)
        log_total = torch.logaddexp(torch.logaddexp(first_only, second_only), both)
        return Cases(first_only, second_only, log_total, lower, upper)

    def log_marginal(self, cases: Cases) -> Tensor:
        """The joint density with every row's division integrated out: (..., chain, 1, 1)."""
        return cases.log_total.masked_fill(self.total == 0, 0).sum(-1, keepdim=True)

    def redraw(self, random: RandomStream, cases: Cases) -> Tensor:
        """All the scores, with the pair's total divided afresh."""
        lower, upper = cases.lower, cases.upper
        share = (truncated_normal(random, lower, upper) - lower).div_(upper - lower)
        share.nan_to_num_(0.5).clamp_(_MARGIN, 1 - _MARGIN)
        pick = random.uniform(share.shape, share.dtype)
        share.masked_fill_(pick < (cases.log_first_only - cases.log_total).exp_(), 1)
        share.masked_fill_(1 - pick < (cases.log_second_only - cases.log_total).exp_(), 0)
        first = share.mul_(self.total)
        parts = torch.cat([first, self.total - first], 1)
        return self._others.scatter(1, _spread(self._index, parts), parts)

    def with_ends(self, ends: Tensor) -> Tensor:
        """All the vertices, with the pair's replaced."""
        return self._vertices.scatter(1, _spread(self._index, ends), ends)


def random_factors(state: State, count: int, size: int = 2) -> Tensor:
    """(count, chain, size, 1): ordered pairs or triples of the factors that are on.

    They go round a random circle, and then round it again with wider gaps, so that no pair comes
    twice before all have come once. Independent choices would leave some waiting.
    """
    on = state["factor_on"]
    circle = (state.random.uniform(on.shape, torch.float64) - 2 * on).argsort()
    length = on.sum(1, keepdim=True).clamp_(min=size)
    move = torch.arange(count, device=state.device)[:, None, None]
    gaps = 1 + (move // length + torch.arange(size - 1, device=state.device)) % (length - 1)
    places = (move + pad(gaps, (1, 0))) % length
    return circle.expand(count, -1, -1).gather(2, places)[..., None]


def take(values: Tensor, index: Tensor) -> Tensor:
    """The factors `index` (chain, size, 1) of `values` (..., chain, factor, any)."""
    return values.gather(-2, _spread(index, values))


def choose(picked: Tensor, candidates: Tensor) -> Tensor:
    """From a leading axis of candidates, the one that each chain has `picked` (chain, 1, 1)."""
    return candidates.gather(0, picked.expand_as(candidates[:1]))[0]


def _spread(index: Tensor, over: Tensor) -> Tensor:
    return index.expand(*over.shape[:-2], -1, over.shape[-1])
