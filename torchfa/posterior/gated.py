"""The result of a fit in which some factors act in only some of the rows."""

import json
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from torchfa.data.table import listing
from torchfa.posterior import alignment, moments
from torchfa.posterior.posterior import Posterior

_SYMMETRY = {"shared": "rotation", "specific": "signed permutation"}
_MOST_DESCRIBED = 8


def rv_coefficient(first: ArrayLike, second: ArrayLike) -> float:
    """The cosine between two covariance matrices (Robert and Escoufier, 1976): 1 if in proportion."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second)))


class GatedPosterior(Posterior, family="gated"):
    """Shared factors answer to the usual names; the specific ones have methods of their own."""

    @cached_property
    def n_factors(self) -> int:
        """The shared factors, in the most frequent pair of counts."""
        return self._counts.index[0][0]

    @property
    def n_specific_factors(self) -> int:
        return self._counts.index[0][1]

    @cached_property
    def groups(self) -> pd.Index:
        return self._fit.labels("group").rename(self._sources["labels"])

    def specific_loadings(self) -> pd.DataFrame:
        """Variables by specific factors, strongest first, matched over draws and chains."""
        mean = _mean(self._matched("loadings", "specific"))
        return pd.DataFrame(mean, self._fit.variables, self._specific_factors)

    def specific_scores(self) -> pd.DataFrame:
        """Rows by specific factors; a draw in which the gate is shut counts as zero."""
        mean = _mean(self._matched("scores", "specific"))
        return pd.DataFrame(mean, self._fit.rows, self._specific_factors)

    def inclusion(self, by: str = "sample") -> pd.DataFrame:
        """The probability that each specific factor acts in each "sample", or its "group" mean."""
        if by not in ("sample", "group"):
            raise ValueError(f"by must be 'sample' or 'group', not {by!r}.")
        if by == "group":
            return (
                self.inclusion()
                .groupby(self._fit.constant("row_group"))
                .mean()
                .set_axis(self.groups)
            )
        return pd.DataFrame(self._inclusion, self._fit.rows, self._specific_factors, copy=True)

    def rv(self, covariance: ArrayLike, group: Hashable | None = None) -> float:
        """The RV coefficient of `covariance(group)` with another p x p matrix."""
        own = self.covariance(group)
        if isinstance(covariance, pd.DataFrame) and own.index.isin(covariance.index).all():
            covariance = covariance.loc[own.index, own.columns]
        if np.shape(covariance) != own.shape:
            raise ValueError(f"covariance must have shape {own.shape}, not {np.shape(covariance)}.")
        return rv_coefficient(own, covariance)

    def problems(self) -> list[str]:
        found = super().problems()
        total = self.n_factors + self.n_specific_factors
        if total >= self._fit.attrs["rank_ceiling"] > self.n_factors:
            found.append(
                f"All {total} columns hold a factor, so there may be more. "
                "Raise max_factors if you set it, and otherwise warmup."
            )
        return found

    def _findings(self) -> Iterator[str]:
        yield from super()._findings()
        yield (
            f"Specific factors: {self.n_specific_factors} "
            f"(both counts hold in {self._counts.iloc[0]:.0%} of draws)"
        )
        shares = self.inclusion().mean()
        for factor, column in self.inclusion("group").iloc[:, :_MOST_DESCRIBED].items():
            line, mostly = (
                f"  {factor}: in {shares[factor]:.0%} of rows",
                column.index[column > 0.5],
            )
            yield (
                f"{line}, and most of {listing(mostly)}"
                if len(column) > 1 and len(mostly)
                else line
            )

    @cached_property
    def _sources(self) -> dict[str, Any]:
        return json.loads(self._fit.tree["constant_data/row_group"].attrs["sources"])

    @cached_property
    def _counts(self) -> pd.Series:
        """The share of draws with each (shared, specific) pair, the most frequent first."""
        names = ("n_factors", "n_specific_factors")
        counts = pd.DataFrame({name: self.draws(name).values.ravel() for name in names})
        shares = counts.value_counts(normalize=True)
        return shares.set_axis(
            pd.Index([tuple(map(int, pair)) for pair in shares.index], tupleize_cols=False)
        )

    @property
    def _specific_factors(self) -> pd.Index:
        return pd.Index([f"S{h + 1}" for h in range(self.n_specific_factors)], name="factor")

    @cached_property
    def _inclusion(self) -> np.ndarray:
        return _mean(scores != 0 for scores in self._matched("scores", "specific"))

    @cached_property
    def _references(self) -> dict[str, np.ndarray]:
        found = {}
        for role, count in zip(_SYMMETRY, self._counts.index[0], strict=True):
            blocks = self._fit.blocks("loadings", f"is_{role}", most=200)
            loadings, has_role = map(np.concatenate, zip(*blocks, strict=True))
            # The last draw seeds the reference, so it must have the right number of columns.
            order = np.argsort(-np.abs(has_role.sum(1) - count), kind="stable")
            sample = self._unitless(loadings * has_role[:, None])[order[-200:]]
            found[role] = alignment.reference_loadings(sample, count, _SYMMETRY[role])
        return found

    @cached_property
    def _reference(self) -> np.ndarray:
        return self._references["shared"]

    def _aligned(self, name: str) -> Iterator[np.ndarray]:
        return self._matched(name, "shared")

    def _matched(self, name: str, role: str) -> Iterator[np.ndarray]:
        for loadings, has_role, values in self._fit.blocks("loadings", f"is_{role}", name):
            yield values @ self._transforms(loadings, has_role, role)

    def _transforms(self, loadings: np.ndarray, has_role: np.ndarray, role: str) -> np.ndarray:
        """(draw, column, factor) maps from the columns of one role to that role's reference."""
        loadings = self._unitless(loadings * has_role[:, None])
        maps = alignment.transforms(loadings, self._references[role], _SYMMETRY[role])
        return maps * has_role[..., None]

    def _positions(self, labels: Any) -> np.ndarray:
        positions = self.groups.get_indexer(labels)
        if (positions < 0).any():
            unknown = pd.Index(labels)[positions < 0].unique()
            raise ValueError(
                f"The fit has no group {listing(unknown)}. Its groups are {listing(self.groups)}."
            )
        return positions

    def _covariance_blocks(self, group: Hashable | None) -> moments.Blocks:
        position = None if group is None else self._positions([group])[0]
        names = ["loadings", "noise_variance", "is_shared" if group is None else "open_share"]
        if group is not None and "group_noise" in self._fit.arrays:
            names.append("group_noise")
        for loadings, noise, shares, *added in self._fit.blocks(*names):
            weights = shares if group is None else np.sqrt(shares[..., position])
            noise = noise + sum(each[:, position] for each in added)
            yield (
                self._unitless(loadings * weights[:, None]),
                noise / self._fit.constant("scale") ** 2,
            )


def _mean(blocks: Iterator[np.ndarray]) -> np.ndarray:
    total, count = np.zeros(()), 0
    for block in blocks:
        total, count = total + block.sum(0), count + len(block)
    return total / count
