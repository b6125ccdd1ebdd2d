"""Predicting rows whose gates are unknown: a row's density is a mixture over its gate patterns."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from torchfa.kernels.linalg import identity_like, inverse_cholesky
from torchfa.kernels.random import RandomStream
from torchfa.kernels.row_systems import RowSystems
from torchfa.posterior.cases import Cases
from torchfa.posterior.conditioning import Conditional, RowCells, condition
from torchfa.posterior.prediction import Parameters, Predictor

MOST_ENUMERATED = 6
_SAMPLED_PATTERNS = 4
_NEVER = -1e3  # the logit of a slot that a draw does not use
_AFFORDABLE_ENTRIES = 1e8
_LEAST_DRAWS = 200

# Gates (draw, column, row), their log weight, and their log likelihood over that of all shut.
Patterns = Iterator[tuple[Tensor, Tensor, Tensor]]


class GatedPredictor(Predictor):
    """Sums over the gate patterns where there are few, and samples them where there are many."""

    needs = (
        *Predictor.needs,
        *("column_active", "column_specific", "gate_effects", "group_effects"),
        *("group_noise", "is_shared"),
    )

    def conditional(self, draws: Parameters, cases: Cases) -> Conditional:
        if "group_noise" not in draws.stored:
            return self._given_one_noise(draws, cases)
        parts, spread = [], self._spread_by_group(draws)
        for group in np.unique(cases.side["group"]):
            at = np.flatnonzero(cases.side["group"] == group)
            rows = Cases(cases.table.iloc[at], {name: s[at] for name, s in cases.side.items()})
            own = draws._replace(mean=draws.mean[:, at], spread=spread[:, group, None])
            scores, log_weights = self._given_one_noise(own, rows)
            # The caller changes the units of the density by the common noise.
            exact = torch.from_numpy(
                rows.table.notna().to_numpy() & (self.likelihoods == "gaussian")
            )
            parts.append(
                (scores, log_weights + (draws.spread / own.spread).log() @ exact.double().T)
            )
        samples = max(scores.shape[1] for scores, _ in parts)
        back = np.argsort(cases.side["group"], kind="stable").argsort()
        return Conditional(
            *(
                torch.cat([x.repeat_interleave(samples // x.shape[1], 1) for x in each], 2)[
                    :, :, back
                ]
                for each in zip(*parts, strict=True)
            )
        )

    def scores(self, cases: Cases, most: int) -> Iterator[tuple[Parameters, Conditional]]:
        for draws, conditional in super().scores(cases, most):
            if "group_noise" in draws.stored:
                draws = draws._replace(spread=self._spread_by_group(draws)[:, cases.side["group"]])
            yield draws, conditional

    def _spread_by_group(self, draws: Parameters) -> Tensor:
        return (draws.spread.square() + torch.from_numpy(draws.stored["group_noise"])).sqrt()

    def _given_one_noise(self, draws: Parameters, cases: Cases) -> Conditional:
        """Pick a pattern by its share of a Gaussian mixture, and weigh it to stand for them all.

        The mixture is exact for Gaussian and missing cells; for the others the weight corrects it.
        """
        loadings, bounds = draws.loadings / draws.spread.mT, self.bounds(draws, cases)
        specific = torch.from_numpy(draws.stored["column_specific"])
        shared = torch.from_numpy(draws.stored["column_active"]) & ~specific
        if not specific.any():
            return condition(self.random, loadings, *bounds)

        slots = specific.byte().argsort(descending=True)[:, : int(specific.sum(1).max())]
        logits = draws.stored["gate_effects"] @ cases.side["gate"].T
        logits = torch.from_numpy(logits + draws.stored["group_effects"][..., cases.side["group"]])
        logits = logits.masked_fill(~specific[..., None], _NEVER).take_along_dim(
            slots[..., None], 1
        )
        precision, linear = _beside_shared(*self._quadratic(loadings, *bounds), shared, slots)
        if slots.shape[1] <= MOST_ENUMERATED:
            patterns = _every_pattern(precision, linear, logits)
        else:
            patterns = _sampled_patterns(self.random, precision, linear, logits)

        gates, log_weights, log_likelihoods = (
            torch.stack(x, -1) for x in zip(*patterns, strict=True)
        )
        log_weights += log_likelihoods
        chosen = self.random.categorical(log_weights)[..., None]
        gates = gates.take_along_dim(chosen[:, None], -1)[..., 0].mT
        on = torch.zeros((*gates.shape[:2], shared.shape[1]), dtype=torch.bool)
        on.scatter_(2, slots[:, None].expand_as(gates), gates)
        scores, log_density = condition(self.random, loadings, *bounds, on | shared[:, None])
        correction = log_weights.logsumexp(-1) - log_likelihoods.gather(-1, chosen)[..., 0]
        return Conditional(scores, log_density + correction[:, None])

    def _quadratic(self, loadings: Tensor, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
        """The log likelihood of the scores around their mode with all gates open: its curvature
        (draw, row or 1, factor, factor) and its linear term (draw, row, factor)."""
        cells, mean = RowCells(lower, upper), torch.zeros_like(lower)
        if cells.any_bounded:
            mean = condition(self.random, loadings, lower, upper).scores.mean(1) @ loadings.mT
        slope, curvature = cells.derivatives(mean)
        outer = loadings[..., None] * loadings[..., None, :]
        gram = (curvature @ outer.flatten(2)).unflatten(2, outer.shape[2:])
        return gram, (slope + curvature * mean) @ loadings

    def _affordable_draws(self, cases: Cases) -> int:
        entries = len(cases) * self.fit.arrays["loadings"].shape[-1] ** 2
        return min(
            super()._affordable_draws(cases),
            max(_LEAST_DRAWS, int(_AFFORDABLE_ENTRIES / entries / 4)),
        )


def _beside_shared(
    gram: Tensor, linear: Tensor, shared: Tensor, slots: Tensor
) -> tuple[Tensor, Tensor]:
    """The equations of the scores in `slots`, with the shared ones integrated out; rows last."""
    mask, slots = shared[:, None, :, None], slots[:, None, None]
    root = inverse_cholesky(gram * (mask & mask.mT) + identity_like(gram)) * mask
    beside = gram.take_along_dim(slots, 3)
    coupling = root @ beside
    precision = beside.take_along_dim(slots.mT, 2) - coupling.mT @ coupling
    explained = torch.einsum("drf,drfk->drk", linear, root.mT @ coupling)
    linear = linear.take_along_dim(slots[:, 0], 2) - explained
    return (precision + identity_like(precision)).movedim(1, -1), linear.mT


def _log_prior(gates: Tensor, logits: Tensor) -> Tensor:
    return logsigmoid(logits.where(gates, -logits)).sum(1)


def _every_pattern(precision: Tensor, linear: Tensor, logits: Tensor) -> Patterns:
    """In Gray's order, where each pattern is one switch from the last."""
    gates, log_likelihood = (
        torch.zeros_like(logits, dtype=torch.bool),
        torch.zeros_like(logits[:, 0]),
    )
    systems, everywhere = RowSystems(precision, [linear], gates), ~gates[:, 0]
    yield gates.clone(), _log_prior(gates, logits), log_likelihood
    for number in range(1, 2 ** logits.shape[1]):
        h = (number & -number).bit_length() - 1
        log_likelihood = log_likelihood + systems.log_ratio(h) * (1 - 2 * gates[:, h].double())
        systems.switch(h, everywhere)
        gates[:, h] ^= True
        yield gates.clone(), _log_prior(gates, logits), log_likelihood


def _sampled_patterns(
    random: RandomStream, precision: Tensor, linear: Tensor, logits: Tensor
) -> Patterns:
    """Importance samples. Each is one Gibbs scan from the last, so that its density is known."""
    gates, log_likelihood = (
        torch.zeros_like(logits, dtype=torch.bool),
        torch.zeros_like(logits[:, 0]),
    )
    systems = RowSystems(precision, [linear], gates)
    for scan in range(-2, _SAMPLED_PATTERNS):
        odds = torch.empty_like(logits)
        for h in range(logits.shape[1]):
            log_ratio = systems.log_ratio(h)
            odds[:, h] = logits[:, h] + log_ratio
            is_open = random.bernoulli(odds[:, h])
            log_likelihood = log_likelihood + log_ratio * (is_open.double() - gates[:, h].double())
            systems.switch(h, is_open != gates[:, h])
            gates[:, h] = is_open
        if scan >= 0:
            log_weight = _log_prior(gates, logits) - _log_prior(gates, odds)
            yield gates.clone(), log_weight - math.log(_SAMPLED_PATTERNS), log_likelihood
