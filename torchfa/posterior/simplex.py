"""The answers of a fit in which each row is a mixture of signatures."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from torchfa.data.table import listing
from torchfa.posterior import alignment, moments
from torchfa.posterior.posterior import Interval, Labels, Posterior, central_levels
from torchfa.posterior.simplex_prediction import SimplexPredictor, Subspace
from torchfa.samplers.trace import MEMORY_BUDGET

_BLOCK_ENTRIES = 2**22
_SUMMARY_DRAWS = 200


class SimplexPosterior(Posterior, family="simplex"):
    """`loadings()` are the signatures, never negative, and `scores()` the proportions.

    Known factors come first, and then the others by their mean proportion.
    """

    _predictor = SimplexPredictor

    def __init__(self, tree: xr.DataTree) -> None:
        super().__init__(tree)
        self._subspace = Subspace(self._fit)
        # The count was made with more slots than the stored draws have.
        visits = self._fit.arrays.get("count_visits")
        ceiling = 0 if visits is None else visits.sizes["count"]
        self._fit.attrs = {**self._fit.attrs, "rank_ceiling": ceiling}

    def loadings(self) -> pd.DataFrame:
        """Variables by factors: the mean signatures, in the data's units."""
        signatures = self._subspace.signatures(self._aligned_vertices.mean(0))
        return self._by_factor("loadings", signatures)

    def scores(
        self, data: Any = None, covariates: Any = None, groups: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Rows by factors: the mean proportions, of the fitted rows or of those in `data`."""
        cases = self._cases(data, covariates, groups, offset)
        blocks = SimplexPredictor(self._fit).mean_scores(cases)
        total = np.sum([(each @ self._transforms(draws)).sum(0) for draws, each in blocks], 0)
        return pd.DataFrame(total / total.sum(1, keepdims=True), cases.table.index, self._factors)

    def inclusion(self) -> pd.DataFrame:
        """Rows by factors: the probability that each proportion is not zero."""
        return self._by_factor("scores", self._aligned_mean("inclusion"))

    def map_loadings(self) -> pd.DataFrame:
        """The signatures of the draw with the highest joint posterior density."""
        return self._by_factor("loadings", self._subspace.signatures(self._best_draw[0]))

    def map_scores(self) -> pd.DataFrame:
        """The proportions of that draw. Its zeros are exact."""
        scores = self._best_draw[1]
        return self._by_factor("scores", scores / scores.sum(1, keepdims=True))

    def dominant_variables(self) -> pd.DataFrame:
        """Each variable's largest `factor`, its `loading` there, and its `lead` over the next.

        The rows are grouped by factor and sorted by lead, so each group opens with its markers.
        """
        signatures = self.loadings().to_numpy()
        ranked = np.sort(np.pad(signatures, ((0, 0), (1, 0))), 1)
        largest, lead = signatures.argmax(1), ranked[:, -1] - ranked[:, -2]
        columns = {"factor": self._factors[largest], "loading": ranked[:, -1], "lead": lead}
        return pd.DataFrame(columns, self._fit.variables).iloc[np.lexsort((-lead, largest))]

    def count_probabilities(self) -> pd.Series:
        """The share of the counting sweeps that the chains spent at each number of factors."""
        if "count_visits" not in self._fit.arrays:
            raise self._meaningless("count_probabilities()", "nothing was counted. Set max_factors")
        visits = self.draws("count_visits").values[:, 0].sum(0)
        counts = pd.RangeIndex(1, len(visits) + 1, name="n_factors")
        return pd.Series(visits / visits.sum(), counts, name="probability")

    def interval(
        self,
        name: str,
        prob: float = 0.9,
        *,
        group: Hashable | None = None,
        variables: Labels = None,
    ) -> Interval:
        if name != "loadings":
            return super().interval(name, prob, group=group, variables=variables)
        at, levels, vertices = (
            self._positions(variables),
            central_levels(prob),
            self._aligned_vertices,
        )
        pieces = np.array_split(at, 1 + len(at) * vertices[..., 0].size // _BLOCK_ENTRIES)
        ends = [np.quantile(self._subspace.signatures(vertices, p), levels, 0) for p in pieces]
        labels = self._fit.variables[at]
        return Interval(*(pd.DataFrame(e, labels, self._factors) for e in np.concatenate(ends, 1)))

    def draws(self, name: str) -> xr.DataArray:
        """The raw draws of one quantity: (chain, draw, ...), not aligned.

        "loadings" and "noise_variance" are made on request, and thinned to the memory budget.
        """
        if name not in ("loadings", "noise_variance"):
            return super().draws(name)
        space, variables = self._subspace, self._fit.tree["constant_data"]["variable"]
        source = super().draws("vertices" if name == "loadings" else "noise_level")
        size = 8 * len(variables) * np.prod(source.shape[:3])
        source = source[:, :: 1 + size // MEMORY_BUDGET]
        coordinates = {axis: source[axis] for axis in source.dims[:3]} | {"variable": variables}
        if name == "noise_variance":
            values = space.noise_variance(source.values)
            values *= space.scale**2
            return xr.DataArray(values, coordinates, ("chain", "draw", "variable"), name)
        dims = ("chain", "draw", "variable", "factor")
        return xr.DataArray(space.signatures(source.values), coordinates, dims, name)

    def coefficients(self) -> pd.DataFrame:
        raise self._meaningless("coefficients()", "it takes no covariates. See loadings()")

    def partial_correlation(
        self, group: Hashable | None = None, *, variables: Labels = None
    ) -> pd.DataFrame:
        raise self._meaningless(
            "partial_correlation()", "mixtures are not Gaussian. See correlation()"
        )

    def _findings(self) -> Iterator[str]:
        power = self._subspace.settings["noise_power"]
        yield f"Noise: Gaussian; its variance goes as a column's mean to the power {power:.2f}"
        line = f"Factors: {self.n_factors}"
        if "count_visits" in self._fit.arrays:
            share = self.count_probabilities()[self.n_factors]
            line += f" vertices of the simplex (in {share:.0%} of the counting sweeps)"
        yield line
        dominant, scores, inclusion = self.dominant_variables(), self.scores(), self.inclusion()
        for factor in self._factors:
            markers = dominant.index[dominant["factor"] == factor]
            yield (
                f"  {factor}: mean proportion {scores[factor].mean():.2f}, present in "
                f"{inclusion[factor].mean():.0%} of rows, largest in {len(markers)} variables"
                + (f", led by {listing(markers[:3])}" if len(markers) else "")
            )

    def _covariance_blocks(self, group: Hashable | None) -> moments.Blocks:
        """The spread of the fitted rows' mixtures, and the noise."""
        if group is not None:
            raise self._meaningless("`group`", "it has no groups. Leave it out")
        for vertices, scores, noise in self._short_blocks():
            yield self._mixture_root(vertices, scores), self._subspace.noise_variance(noise)

    def _variance_parts(self) -> Iterator[dict[str, np.ndarray]]:
        """The mixtures' variance is shared out by mean proportion times squared distance from the
        mean row, which is exact for Dirichlet proportions."""
        for vertices, scores, noise in self._short_blocks():
            shares = scores.mean(1, keepdims=True, dtype=np.float64)
            distances = ((vertices - shares @ vertices) @ self._subspace.basis).swapaxes(1, 2)
            parts = shares * distances**2 @ self._transforms({"vertices": vertices})
            variance = np.square(self._mixture_root(vertices, scores)).sum(-1, keepdims=True)
            parts *= variance / parts.sum(-1, keepdims=True).clip(min=1e-300)
            by_factor = dict(zip(self._factors, np.moveaxis(parts, -1, 0), strict=True))
            yield {**by_factor, "noise": self._subspace.noise_variance(noise)}

    def _short_blocks(self) -> Iterator[list[np.ndarray]]:
        longest = _BLOCK_ENTRIES // (len(self._fit.variables) * self.n_factors)
        names = ("vertices", "scores", "noise_level")
        return self._fit.blocks(*names, most=_SUMMARY_DRAWS, longest=longest)

    def _mixture_root(self, vertices: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """(draw, variable, component), whose square is the covariance of the noise-free rows."""
        points = scores @ vertices
        root = np.linalg.qr(points - points.mean(1, keepdims=True), "r") / np.sqrt(scores.shape[1])
        return (root @ self._subspace.basis).swapaxes(1, 2)

    @property
    def _factors(self) -> pd.Index:
        known = self._subspace.settings["known"]
        return pd.Index([*known, *super()._factors[len(known) :]], name="factor")

    @cached_property
    def _reference(self) -> np.ndarray:
        """(component, factor): the mean vertices, in the order of the answers."""
        blocks = self._fit.blocks("vertices", "scores", most=_SUMMARY_DRAWS)
        sample = [(vertices.swapaxes(1, 2), scores.mean(1)) for vertices, scores in blocks]
        vertices, shares = (np.concatenate(each) for each in zip(*sample, strict=True))
        reference = alignment.reference_loadings(vertices, self.n_factors, "permutation")
        matched = alignment.transforms(vertices, reference, "permutation")
        known = alignment.transforms(vertices.mean(0)[None], reference, "permutation")[0]
        known = known.argmax(1)[: len(self._subspace.settings["known"])]
        by_share = np.argsort(-(shares[:, None] @ matched).mean((0, 1)))
        return reference[:, [*known, *by_share[~np.isin(by_share, known)]]]

    def _transforms(self, draws: dict[str, np.ndarray]) -> np.ndarray:
        return alignment.transforms(
            draws["vertices"].swapaxes(1, 2), self._reference, "permutation"
        )

    def _aligned(self, name: str) -> Iterator[np.ndarray]:
        if name == "loadings":
            pieces = 1 + self._aligned_vertices.size * len(self._fit.variables) // _BLOCK_ENTRIES
            yield from map(
                self._subspace.signatures, np.array_split(self._aligned_vertices, pieces)
            )
            return
        for vertices, scores in self._fit.blocks("vertices", "scores"):
            values = scores > 0 if name == "inclusion" else scores
            yield values @ self._transforms({"vertices": vertices})

    @cached_property
    def _aligned_vertices(self) -> np.ndarray:
        """(draw, factor, component), over all chains."""
        vertices = np.concatenate(self.draws("vertices").values)
        return self._transforms({"vertices": vertices}).swapaxes(1, 2) @ vertices

    @cached_property
    def _best_draw(self) -> tuple[np.ndarray, np.ndarray]:
        """The aligned vertices and scores at the highest density, of the draws that kept both."""
        best = (-np.inf, np.empty(0), np.empty(0))
        for density, vertices, scores in self._fit.blocks("log_posterior", "vertices", "scores"):
            if density[i := density.argmax()] > best[0]:
                best = (density[i], vertices[i], scores[i])
        transform = self._transforms({"vertices": best[1][None]})[0]
        return transform.T @ best[1], best[2] @ transform
