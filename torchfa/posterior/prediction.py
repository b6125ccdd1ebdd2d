"""Predicting and scoring rows, a block of draws and a block of rows at a time."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchfa.data.likelihoods import Cells, cell_intervals
from torchfa.kernels.random import RandomStream
from torchfa.posterior import outcomes
from torchfa.posterior.cases import Cases
from torchfa.posterior.conditioning import Conditional, condition
from torchfa.posterior.gaussian_rows import GaussianRows
from torchfa.posterior.stored import StoredFit

_BLOCK_CELLS = 2**18
_HELD_CELLS = 2**24
_LEAST_DRAWS, _QUANTILE_DRAWS = 200, 1000
# How many cells, over all draws, an answer may work through before it thins the draws.
_EXACT_CELLS, _BOUNDED_CELLS = 2e8, 4e6


class Parameters(NamedTuple):
    """A block of draws, in the user's units. `stored` has every array that was asked for."""

    mean: Tensor  # (draw, row, variable), before the factors
    loadings: Tensor  # (draw, variable, factor)
    spread: Tensor  # (draw, 1, variable), of the noise
    cuts: Tensor  # (draw, variable, cut)
    stored: dict[str, np.ndarray]


class Predictor:
    """The predictive distribution of the Gaussian family. Its Monte Carlo is seeded."""

    needs: tuple[str, ...] = ("loadings", "noise_variance", "coefficients", "cut_points")

    def __init__(self, fit: StoredFit, seed: int = 0) -> None:
        self.fit, self.random = fit, RandomStream(seed, torch.device("cpu"), torch.float64)
        self.likelihoods, self.levels = fit.constant("likelihood"), fit.constant("levels")
        self._read: tuple[Cases, Cells] | None = None

    def conditional(self, draws: Parameters, cases: Cases) -> Conditional:
        """The scores of each row given its cells."""
        return condition(self.random, draws.loadings / draws.spread.mT, *self.bounds(draws, cases))

    def bounds(self, draws: Parameters, cases: Cases) -> tuple[Tensor, Tensor]:
        """The interval of each cell, around its mean before the factors and in units of noise."""
        if self._read is None or self._read[0] is not cases:  # every block of draws asks again
            self._read = (
                cases,
                cell_intervals(cases.table.to_numpy(), self.likelihoods, self.levels),
            )
        cells = self._read[1]
        lower, upper = (torch.from_numpy(bound) - draws.mean for bound in cells[:2])
        if draws.cuts.shape[2] > 1:
            level, columns = torch.from_numpy(cells.level).long(), torch.arange(len(self.levels))
            lower += draws.cuts[:, columns, (level - 1).clamp(min=0)]
            upper += draws.cuts[:, columns, level.clamp(max=draws.cuts.shape[2] - 1)]
        return lower.div_(draws.spread), upper.div_(draws.spread)

    def log_densities(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        """Each row's log density (draw, row), and the Monte Carlo error of its mean over draws."""
        if (alike := self._gaussian_rows(cases)) is not None:
            blocks = [alike.log_densities(*block) for block in self._regressions(cases)]
            return torch.cat(blocks).numpy(), np.zeros(len(cases))
        parts, errors = [], []
        for rows in cases.split(_BLOCK_CELLS // len(self.levels)):
            exact = torch.from_numpy(
                rows.table.notna().to_numpy() & (self.likelihoods == "gaussian")
            )
            weights = torch.cat(
                [
                    self.conditional(draws, rows).log_weights
                    - (draws.spread.log() @ exact.double().T)
                    for draws in self.parameters(rows, self._affordable_draws(cases))
                ]
            )
            scaled = (weights - weights.amax((0, 1))).exp().unflatten(1, (2, -1)).mean(1)
            variance = scaled.var(1).mean(0) / scaled[..., 0].numel() if scaled.shape[1] > 1 else 0
            parts.append(Conditional(weights, weights).log_density.numpy())
            errors.append((variance**0.5 / scaled.mean((0, 1))).numpy())
        return np.concatenate(parts, 1), np.concatenate(errors)

    def best_draw(self, cases: Cases, log_density: np.ndarray) -> dict[str, np.ndarray]:
        """The stored arrays, as a block of one, of the best draw in `log_densities`."""
        blocks = self.parameters(cases[:1], self._affordable_draws(cases))
        draws = ((block.stored, i) for block in blocks for i in range(len(block.mean)))
        stored, i = next(itertools.islice(draws, int(log_density.sum(1).argmax()), None))
        return {name: values[i : i + 1] for name, values in stored.items()}

    def expected(self, cases: Cases) -> np.ndarray:
        if cases.positions is None and (alike := self._gaussian_rows(cases)) is not None:
            total, count = torch.zeros(()), 0
            for block in self._regressions(cases):
                total, count = alike.summed_means(*block).add_(total), count + len(block[0])
            return total.div_(count).numpy() + cases.side["offset"]
        means = []
        for rows in cases.split(_BLOCK_CELLS // len(self.levels)):
            total, count, ceiling = torch.zeros(()), 0, self._count_ceiling(rows)
            for draws, (scores, log_weights) in self.scores(rows, self._affordable_draws(cases)):
                for sample, weight in zip(
                    scores.unbind(1), log_weights.softmax(1).unbind(1), strict=True
                ):
                    latent = torch.baddbmm(draws.mean, sample, draws.loadings.mT)
                    cells = outcomes.expected(
                        latent,
                        draws.spread,
                        draws.cuts[:, None],
                        self.likelihoods,
                        self.levels,
                        ceiling,
                    )
                    total = total + cells.mul_(weight[..., None]).sum(0)
                count += len(scores)
            means.append((total / count).numpy())
        return np.concatenate(means)

    def quantiles(self, cases: Cases, levels: Sequence[float]) -> np.ndarray:
        """(level, row, variable), of replicates. Each is a value that the cell can take."""
        draws = min(self._affordable_draws(cases), _QUANTILE_DRAWS)
        pieces = cases.split(_HELD_CELLS // (draws * len(self.levels)))
        ends = []
        for rows in pieces:
            ordered = np.sort(np.moveaxis(self.replicates(rows, draws), 0, -1).copy())
            # Order statistic i of m draws has, on average, i / (m + 1) of the mass below it.
            places = np.rint(np.multiply(levels, ordered.shape[-1] + 1)).astype(int) - 1
            ends.append(np.moveaxis(ordered.take(places, -1, mode="clip"), -1, 0))
        return np.concatenate(ends, 1)

    def replicates(self, cases: Cases, most: int) -> np.ndarray:
        """(draw, row, variable): new outcomes for every cell, from each row's own scores."""
        return np.concatenate(list(self.replicate_blocks(cases, most)))[:most]

    def replicate_blocks(self, cases: Cases, most: int) -> Iterator[np.ndarray]:
        for draws, (scores, log_weights) in self.scores(cases, most):
            chosen = self.random.categorical(log_weights.mT)[:, None, :, None]
            latent = torch.baddbmm(
                draws.mean, scores.take_along_dim(chosen, 1)[:, 0], draws.loadings.mT
            )
            latent.addcmul_(draws.spread, self.random.normal(latent.shape, torch.float32))
            yield outcomes.observed(
                latent, draws.cuts[:, None], self.likelihoods, self.levels
            ).numpy()

    def scores(self, cases: Cases, most: int) -> Iterator[tuple[Parameters, Conditional]]:
        """The sampler's own scores for fitted rows, and conditional ones for new rows."""
        if cases.positions is None:
            yield from (
                (draws, self.conditional(draws, cases)) for draws in self.parameters(cases, most)
            )
            return
        for draws in self.parameters(cases, most, "scores"):
            scores = torch.from_numpy(draws.stored["scores"][:, None, cases.positions]).double()
            yield draws, Conditional(scores, scores.new_zeros(scores.shape[:3]))

    def parameters(self, cases: Cases, most: int, *also: str) -> Iterator[Parameters]:
        names = [name for name in (*self.needs, *also) if name in self.fit.arrays]
        # A row with missing cells needs a k x k matrix of its own.
        width = max(len(self.levels), self.fit.arrays["loadings"].shape[-1] ** 2 // 4)
        longest = _BLOCK_CELLS // (len(cases) * width)
        for block in self.fit.blocks(*names, most=most, longest=longest):
            stored = dict(zip(names, block, strict=True))
            loadings = torch.from_numpy(stored["loadings"]).double()
            spread = torch.from_numpy(stored["noise_variance"]).sqrt()[:, None]
            fixed = self.fit.constant("center")
            if "coefficients" in stored:
                fixed = cases.side["covariate"] @ stored["coefficients"].swapaxes(1, 2)
            mean = torch.from_numpy(fixed + cases.side["offset"]).expand(len(loadings), -1, -1)
            if "coefficients" not in stored and cases.positions is not None and not also:
                mean = mean + self._error_of_the_center(loadings, spread)
            cuts = stored.get("cut_points", np.zeros((*loadings.shape[:2], 1)))
            yield Parameters(mean, loadings, spread, torch.from_numpy(cuts), stored)

    def _gaussian_rows(self, cases: Cases) -> GaussianRows | None:
        """The closed forms, where they hold."""
        if self.fit.attrs["family"] != "gaussian" or (self.likelihoods != "gaussian").any():
            return None
        values = cases.table.to_numpy(np.float64) - cases.side["offset"]
        if (np.isnan(values) != np.isnan(values[0])).any():
            return None
        return GaussianRows(values, cases.side.get("covariate", np.ones((len(cases), 1))))

    def _regressions(self, cases: Cases) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Blocks of draws as `GaussianRows` takes them; the column means stand for an intercept."""
        for draws in self.parameters(cases[:1], self._affordable_draws(cases)):
            coefficients = draws.stored.get("coefficients")
            if coefficients is None:
                coefficients = (draws.mean.numpy() - cases.side["offset"][:1]).swapaxes(1, 2)
            yield torch.from_numpy(coefficients), draws.loadings, draws.spread

    def _count_ceiling(self, cases: Cases) -> Tensor:
        """A log-normal whose variance is uncertain has no finite mean, so counts need a ceiling."""
        more_effort = (cases.side["offset"] - self.fit.constant("offset").max(0)).clip(0, 100)
        return torch.from_numpy(10 * (self._largest + 2) * np.exp(more_effort))

    @cached_property
    def _largest(self) -> np.ndarray:
        return np.nanmax(self.fit.data, 0)

    def _error_of_the_center(self, loadings: Tensor, spread: Tensor) -> Tensor:
        """The sampler plugs in the column means. Scoring the same rows must pay for them."""
        shared = self.random.normal((len(loadings), 1, loadings.shape[2])) @ loadings.mT
        return (shared + spread * self.random.normal(spread.shape)) / len(self.fit.rows) ** 0.5

    def _affordable_draws(self, cases: Cases) -> int:
        cells = _EXACT_CELLS if (self.likelihoods == "gaussian").all() else _BOUNDED_CELLS
        if cases.table.isna().any(axis=None):
            cells = min(cells, _EXACT_CELLS / 10)
        return max(_LEAST_DRAWS, int(cells / cases.table.size))
