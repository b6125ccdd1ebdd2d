"""The predictive distribution of mixtures, worked out in the span of the principal directions."""

import json
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchfa.model import simplex_densities as densities
from torchfa.posterior.cases import Cases
from torchfa.posterior.prediction import Predictor
from torchfa.posterior.simplex_rows import ProjectedRows, propose_scores
from torchfa.posterior.stored import StoredFit

Draws = dict[str, np.ndarray]

_PARTICLES = 16
_BLOCK_ENTRIES = 2**21
_MOST_DRAWS, _LEAST_DRAWS = 400, 40
_AFFORDABLE_ENTRIES = 2e5  # draws times rows times factors


class Subspace:
    """How the coordinates in a stored fit map to the user's units."""

    def __init__(self, fit: StoredFit) -> None:
        stored = fit.tree.children["constant_data"].dataset["basis"]
        self.settings = json.loads(stored.attrs["settings"])
        self.basis = stored.values[: fit.arrays["vertices"].shape[-1]]
        self.center, self.scale = fit.constant("center"), fit.constant("scale")
        self.leftover_variance = self.settings["leftover_variances"][len(self.basis)]

    def values(self, points: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(..., component) to (..., variable)."""
        return self.center[at] + points @ (self.basis[:, at] * self.scale[at])

    def signatures(self, vertices: np.ndarray, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(..., factor, component) to (..., variable, factor), clipped at zero."""
        return self.values(vertices, at).clip(min=0).swapaxes(-1, -2)

    def noise_variance(self, level: np.ndarray) -> np.ndarray:
        """(..., variable), in units of `scale`."""
        inside = np.square(self.basis).sum(0)
        return level[..., None] * inside + self.leftover_variance * (1 - inside)


class SimplexPredictor(Predictor):
    needs = ("vertices", "noise_level", "weights")

    @cached_property
    def subspace(self) -> Subspace:
        return Subspace(self.fit)

    def mean_scores(self, cases: Cases) -> Iterator[tuple[Draws, np.ndarray]]:
        """Blocks of draws, and each row's mean proportions (draw, row, factor) under them."""
        if cases.positions is not None:
            yield from self._sampled_scores(cases, None)
            return
        for draws, scores, log_weights in self._particles(cases, self._affordable_draws(cases)):
            yield draws, (log_weights.softmax(-1)[..., None] * scores).sum(-2).numpy()

    def expected(self, cases: Cases) -> np.ndarray:
        total, count = np.zeros(()), 0
        for draws, scores in self.mean_scores(cases):
            total, count = total + (scores @ draws["vertices"]).sum(0), count + len(scores)
        return self.subspace.values(total / count)

    def log_densities(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        blocks = self._particles(cases, self._affordable_draws(cases))
        log_weights = torch.cat([log_weights for _, _, log_weights in blocks])
        scaled = (log_weights - log_weights.amax((0, 2), keepdim=True)).exp()
        error = (scaled.var(2).mean(0) / scaled[:, 0].numel()).sqrt() / scaled.mean((0, 2))
        log_density = log_weights.logsumexp(-1).numpy() - math.log(_PARTICLES)
        observed = cases.table.notna().to_numpy()
        return log_density - observed @ np.log(self.subspace.scale), error.numpy()

    def replicate_blocks(self, cases: Cases, most: int) -> Iterator[np.ndarray]:
        space = self.subspace
        blocks = self._sampled_scores if cases.positions is not None else self._resampled_scores
        for draws, scores in blocks(cases, most):
            for points, level in zip(scores @ draws["vertices"], draws["noise_level"], strict=True):
                white = self.random.normal(cases.table.shape).numpy()
                outside = math.sqrt(space.leftover_variance)
                points = points + (math.sqrt(level) - outside) * white @ space.basis.T
                yield (space.values(points) + outside * white * space.scale)[None]

    def _sampled_scores(self, cases: Cases, most: int | None) -> Iterator[tuple[Draws, np.ndarray]]:
        for draws in self._draws(most, "scores"):
            yield draws, draws["scores"][:, cases.positions]

    def _resampled_scores(self, cases: Cases, most: int) -> Iterator[tuple[Draws, np.ndarray]]:
        for draws, scores, log_weights in self._particles(cases, most):
            chosen = self.random.categorical(log_weights)[..., None, None]
            yield draws, scores.take_along_dim(chosen, 2)[:, :, 0].numpy()

    def _particles(self, cases: Cases, most: int) -> Iterator[tuple[Draws, Tensor, Tensor]]:
        space = self.subspace
        rows = torch.from_numpy((cases.table.to_numpy(np.float64) - space.center) / space.scale)
        projected = ProjectedRows.of(rows, torch.from_numpy(space.basis))
        entries = len(cases) * _PARTICLES * self.fit.arrays["vertices"].shape[2] ** 2
        for draws in self._draws(most, longest=_BLOCK_ENTRIES // entries):
            vertices, noise = (torch.from_numpy(draws[name]) for name in self.needs[:2])
            likelihood = projected.likelihood(vertices, noise, space.leftover_variance)
            # The published prior has no weight per factor, and its last factor is always present.
            unweighted = np.tile([*[0.5] * (vertices.shape[1] - 1), 1.0], (len(vertices), 1))
            weights = torch.from_numpy(draws.get("weights", unweighted))
            scores, log_ratio = propose_scores(self.random, likelihood, weights, _PARTICLES)
            log_weights = log_ratio + self._log_prior(scores, weights[:, None, None])
            yield draws, scores, log_weights.where(~log_weights.isnan(), -torch.inf)

    def _log_prior(self, scores: Tensor, weights: Tensor) -> Tensor:
        settings = self.subspace.settings
        if settings["score_prior"] == "sequential":
            return densities.sequential_log_density(scores, settings["alpha"])
        masses = torch.from_numpy(densities.log_face_masses(settings["alpha"], scores.shape[-1]))
        return densities.exchangeable_log_density(scores, weights, settings["alpha"], masses)

    def _draws(self, most: int | None, *also: str, longest: int = 10**9) -> Iterator[Draws]:
        names = [name for name in (*self.needs, *also) if name in self.fit.arrays]
        for block in self.fit.blocks(*names, most=most, longest=longest):
            yield dict(zip(names, block, strict=True))

    def _affordable_draws(self, cases: Cases) -> int:
        entries = len(cases) * self.fit.arrays["vertices"].shape[2]
        return int(np.clip(_AFFORDABLE_ENTRIES / entries, _LEAST_DRAWS, _MOST_DRAWS))
