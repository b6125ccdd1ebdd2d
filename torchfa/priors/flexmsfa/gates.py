"""Which rows a specific column may be open in: any samples, whole groups, or one group.

Under all three, row i is open in column h with probability
`sigmoid(design_i . gate_effects_h + group_effects_h,group(i))`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from torchfa.kernels.grouped import sum_softplus
from torchfa.kernels.linalg import draw_gaussian, identity_like
from torchfa.kernels.polya_gamma import polya_gamma
from torchfa.samplers import State, Step, Update

CERTAIN = 40.0  # a logit that stands for a gate which never differs within its group
_CANDIDATES = 8
_SHARES = 20
_PROPOSAL_COUNT = 0.15  # a logit of Beta(0.15, 0.15) has wider tails than the default prior


class Offer(NamedTuple):
    """What a column would be if it were specific.

    `log_evidence` (chain,) is its likelihood over that of an absent column, with the gates summed
    out. `group_effects` (chain, group) and `gates` (chain, row) are a draw given the data.
    """

    log_evidence: Tensor
    group_effects: Tensor
    gates: Tensor


# From a position in the block and each row's log likelihood ratio of open to shut, (chain, row).
Offers = Callable[[int, Tensor], Offer]


class Gates(ABC):
    """A prior on the gates of specific columns."""

    @abstractmethod
    def draw_prior(self, state: State) -> dict[str, Tensor]:
        """`gate_effects` and `group_effects` of every column."""

    @abstractmethod
    def offers(self, state: State, block: Tensor) -> Offers:
        """Prepare for the columns numbered in `block`."""

    def steps(self) -> list[Step]:
        """The steps that update the effects, given the gates."""
        return [Step("idle gates", lambda state: self._unless_idle(state, {}))]

    def _unless_idle(self, state: State, values: Update) -> Update:
        """`values` in the specific columns, and a draw from the prior in the others."""
        specific = state["column_specific"][..., None]
        return {
            name: values.get(name, state[name]).where(specific, idle)
            for name, idle in self.draw_prior(state).items()
        }


def gate_logits(state: State) -> Tensor:
    """(chain, factor, row)."""
    linear = state["gate_effects"] @ state.data.designs["gate"].mT
    return linear + state.data.by_row(state["group_effects"])


@dataclass(frozen=True)
class SampleGates(Gates):
    """Each row has its own gate. Effects are N(0, effect_sd^2), the groups' N(0, group_sd^2)."""

    effect_sd: float
    group_sd: float

    def draw_prior(self, state: State) -> dict[str, Tensor]:
        return {
            "gate_effects": self.effect_sd * _normal(state, state.shape("factor", "gate")),
            "group_effects": self.group_sd * _normal(state, state.shape("factor", "group")),
        }

    def offers(self, state: State, block: Tensor) -> Offers:
        """Each group's effect is summed over a few candidates: its present one, and prior draws."""
        data, effects = state.data, state["gate_effects"][:, block]
        current = state["group_effects"][:, block, None]
        shape = (state.chains, len(block), _CANDIDATES - 1, state.sizes["group"])
        candidates = torch.cat([current, self.group_sd * _normal(state, shape)], 2)
        gumbel = -(-state.random.uniform(candidates.shape, torch.float64).log()).log()
        linear = effects @ data.designs["gate"].mT
        thresholds = state.row_random.uniform(linear.shape).logit_() - linear
        # Without covariates, all the rows of a group have the same prior.
        alike = softplus(candidates + effects[..., :1, None], threshold=40) * data.group_sizes
        parts = (each.unbind(1) for each in (candidates, linear, alike, gumbel, thresholds))
        columns = list(zip(*parts, strict=True))

        def offer(h: int, log_ratio: Tensor) -> Offer:
            own, own_linear, prior, own_gumbel, threshold = columns[h]
            if state.sizes["gate"] > 1:
                prior = sum_softplus(own, own_linear, data)
            fit = sum_softplus(own, own_linear + log_ratio, data).sub_(prior)
            chosen = own.gather(1, (fit + own_gumbel).argmax(1, keepdim=True))[:, 0]
            evidence = fit.logsumexp(1).sum(1) - state.sizes["group"] * math.log(_CANDIDATES)
            return Offer(evidence, chosen, data.by_row(chosen) + log_ratio > threshold)

        return offer

    def steps(self) -> list[Step]:
        def update(state: State) -> Update:
            draw = self._given_counts if state.sizes["gate"] == 1 else self._given_covariates
            return self._unless_idle(state, draw(state))

        return [Step("gate effects", update)]

    def _given_counts(self, state: State) -> Update:
        """Propose each group's logit from a beta on its counts; then draw the intercept.

        Most groups are all open or all shut, and there Polya-Gamma draws would crawl.
        """
        intercept, data = state["gate_effects"], state.data
        opened = data.by_group(state["gates"].mT)
        current = intercept + state["group_effects"]
        proposal = state.random.beta_logit(
            opened + _PROPOSAL_COUNT, data.group_sizes - opened + _PROPOSAL_COUNT
        )
        both = torch.stack([current, proposal])
        weights = _PROPOSAL_COUNT * (2 * softplus(both, threshold=40) - both)
        weights -= ((both - intercept) / self.group_sd).square() / 2
        logits = proposal.where(state.random.accept(weights[1] - weights[0]), current)

        precision = self.effect_sd**-2 + state.sizes["group"] / self.group_sd**2
        mean = logits.sum(2, keepdim=True) / (self.group_sd**2 * precision)
        intercept = mean + _normal(state, mean.shape) / precision**0.5
        return {"gate_effects": intercept, "group_effects": logits - intercept}

    def _given_covariates(self, state: State) -> Update:
        """A Polya-Gamma regression with the groups' effects integrated out; then those effects."""
        data, design = state.data, state.data.designs["gate"]
        weighted = polya_gamma(state.row_random, gate_logits(state))[:, :, None] * design.mT
        centred = state["gates"].mT.double() - 0.5
        overlap = data.by_group(weighted.flatten(1, 2)).unflatten(1, weighted.shape[1:3])
        variance = 1 / (overlap[:, :, :1] + self.group_sd**-2)
        pull = data.by_group(centred)[:, :, None]

        precision = weighted @ design - (overlap * variance) @ overlap.mT
        precision += identity_like(precision) / self.effect_sd**2
        linear = (centred @ design)[:, :, None] - (pull * variance) @ overlap.mT
        effects = draw_gaussian(state.random, precision, linear)
        groups = (pull - effects @ overlap) * variance
        groups += _normal(state, groups.shape) * variance.sqrt()
        return {"gate_effects": effects[:, :, 0], "group_effects": groups[:, :, 0]}


class _WholeGroups(Gates):
    """Gates that are the same in all the rows of a group."""

    @abstractmethod
    def choose(self, state: State, log_ratio: Tensor) -> tuple[Tensor, Tensor]:
        """The log evidence (...) and the open groups, given their `log_ratio` (..., group)."""

    def draw_prior(self, state: State) -> dict[str, Tensor]:
        _, is_open = self.choose(state, state.full(["factor", "group"], 0.0, torch.float64))
        return {
            "gate_effects": torch.zeros_like(state["gate_effects"]),
            "group_effects": CERTAIN * (2 * is_open.double() - 1),
        }

    def offers(self, state: State, block: Tensor) -> Offers:
        def offer(h: int, log_ratio: Tensor) -> Offer:
            evidence, is_open = self.choose(state, state.data.by_group(log_ratio[:, None])[:, 0])
            return Offer(evidence, CERTAIN * (2 * is_open.double() - 1), state.data.by_row(is_open))

        return offer


class SubsetGates(_WholeGroups):
    """A column is open in each group with a probability of its own, uniform on a grid."""

    def choose(self, state: State, log_ratio: Tensor) -> tuple[Tensor, Tensor]:
        grid = torch.arange(0.5, _SHARES, dtype=torch.float64, device=state.device) / _SHARES
        logits = grid.logit()[:, None]
        fit = softplus(logits + log_ratio[..., None, :], threshold=40) - softplus(logits)
        fit = fit.sum(-1) - math.log(_SHARES)
        chosen = logits[state.random.categorical(fit)]
        return fit.logsumexp(-1), state.random.bernoulli(chosen + log_ratio)


class SingleGates(_WholeGroups):
    """A column is open in exactly one group, and all are equally likely."""

    def choose(self, state: State, log_ratio: Tensor) -> tuple[Tensor, Tensor]:
        groups = torch.arange(state.sizes["group"], device=state.device)
        is_open = state.random.categorical(log_ratio)[..., None] == groups
        return log_ratio.logsumexp(-1) - math.log(len(groups)), is_open


def _normal(state: State, shape: tuple[int, ...]) -> Tensor:
    return state.random.normal(shape).double()
