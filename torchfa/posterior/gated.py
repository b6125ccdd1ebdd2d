"""The result of a fit in which some factors act in only some of the rows."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from torchfa.data.encoding import Inputs
from torchfa.data.table import listing
from torchfa.posterior import alignment, moments
from torchfa.posterior.cases import Cases
from torchfa.posterior.gated_cases import Grouping
from torchfa.posterior.gated_prediction import GatedPredictor
from torchfa.posterior.posterior import Posterior

_ROLES = ("shared", "specific")
_MATCHING_ROUNDS = 5
_MOST_DESCRIBED = 8


def rv_coefficient(first: ArrayLike, second: ArrayLike) -> float:
    """Escoufier's RV, the cosine between two covariance matrices: 1 if they are in proportion."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second)))


class GatedPosterior(Posterior, family="gated"):
    """Shared factors answer to the usual names; the specific ones have methods of their own."""

    _predictor = GatedPredictor

    @cached_property
    def n_factors(self) -> int:
        """The shared factors, in the most frequent pair of counts."""
        return int(self._counts.index[0][0])

    @property
    def n_specific_factors(self) -> int:
        return int(self._counts.index[0][1])

    @property
    def groups(self) -> pd.Index:
        return self._grouping.labels

    def specific_loadings(self) -> pd.DataFrame:
        """Variables by specific factors, strongest first, matched over draws and chains."""
        mean = _mean(self._matched("loadings", "specific"))
        return pd.DataFrame(mean, self._fit.variables, self._specific_factors)

    def specific_scores(self) -> pd.DataFrame:
        """Rows by specific factors; a draw in which the gate is shut counts as zero."""
        mean = _mean(self._matched("scores", "specific"))
        return pd.DataFrame(mean, self._fit.rows, self._specific_factors)

    def gate_effects(self) -> pd.DataFrame:
        """Gate covariates by specific factors: the effects on the log odds that a gate is open."""
        blocks = self._fit.blocks("loadings", "is_specific", "gate_effects")
        mean = _mean(
            effects.swapaxes(1, 2) @ np.abs(self._maps(loadings, has_role, "specific"))
            for loadings, has_role, effects in blocks
        )
        return pd.DataFrame(mean, self._fit.labels("gate"), self._specific_factors)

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
        by_chain = self.draws("n_factors") + self.draws("n_specific_factors")
        totals = np.quantile(by_chain.values, 0.5, 1, method="lower")
        if np.ptp(totals) and not self.converged:
            found.append(
                f"The chains hold {listing(totals)} factors in all, so they sit in different modes "
                "and the answers average over those. n_factors gives them one rank."
            )
        return found

    def _findings(self) -> Iterator[str]:
        yield from super()._findings()
        covariates = self._fit.labels("gate")[1:]
        yield (
            f"Specific factors: {self.n_specific_factors} (both counts hold in "
            f"{self._counts.iloc[0]:.0%} of draws); groups: {len(self.groups)}"
            + (f"; gate covariates {listing(covariates)}" if len(covariates) else "")
        )
        shares = self.inclusion().mean()
        for factor, column in self.inclusion("group").iloc[:, :_MOST_DESCRIBED].items():
            mostly = column.index[(column > 0.5) & (len(column) > 1)]
            where = f", and most of {listing(mostly)}" if len(mostly) else ""
            yield f"  {factor}: in {shares[factor]:.0%} of rows{where}"

    def _cases(
        self, data: Any = None, covariates: Any = None, groups: Any = None, offset: Any = None
    ) -> Cases:
        if data is None and covariates is None and groups is None:
            return self._grouping.fitted_cases()
        return self._grouping.new_cases(Inputs(data, covariates=covariates, offset=offset), groups)

    def _variance_parts(self) -> Iterator[dict[str, np.ndarray]]:
        """Over all the fitted rows, so that a specific factor counts by the share it is open in."""
        wanted = ("loadings", "noise_variance", "open_share", "is_shared", "is_specific")
        names = [n for n in (*wanted, "coefficients", "group_noise") if n in self._fit.arrays]
        group_share = self._group_share
        for block in self._fit.blocks(*names, most=1000):
            draws = dict(zip(names, block, strict=True))
            weighted = draws["loadings"] * np.sqrt(draws["open_share"] @ group_share)[:, None]
            maps = [self._maps(draws["loadings"], draws[f"is_{role}"], role) for role in _ROLES]
            squares = np.square(weighted @ np.concatenate(maps, -1))
            factors = [*self._factors, *self._specific_factors]
            parts = dict(zip(factors, np.moveaxis(squares, -1, 0), strict=True))
            parts["weak factors"] = (np.square(weighted).sum(-1) - squares.sum(-1)).clip(0)
            if "coefficients" in draws and draws["coefficients"].shape[-1] > 1:
                spread = np.cov(self._fit.constant("covariate_design").T, bias=True)
                coefficients = draws["coefficients"]
                parts["covariates"] = (coefficients @ spread * coefficients).sum(-1)
            added = group_share @ draws["group_noise"] if "group_noise" in draws else 0
            yield {**parts, "noise": draws["noise_variance"] + added}

    @cached_property
    def _grouping(self) -> Grouping:
        return Grouping(self._fit)

    @cached_property
    def _counts(self) -> pd.Series:
        """The share of draws with each (shared, specific) pair, the most frequent first."""
        names = ("n_factors", "n_specific_factors")
        counts = pd.DataFrame({name: self.draws(name).values.ravel() for name in names})
        return counts.value_counts(normalize=True)

    @property
    def _specific_factors(self) -> pd.Index:
        return pd.Index([f"S{h + 1}" for h in range(self.n_specific_factors)], name="factor")

    @cached_property
    def _inclusion(self) -> np.ndarray:
        return _mean(scores != 0 for scores in self._matched("scores", "specific"))

    @cached_property
    def _reference(self) -> np.ndarray:
        loadings, _ = self._typical_draws("shared", self.n_factors)
        return alignment.reference_loadings(loadings, self.n_factors, "rotation")

    @cached_property
    def _specific_reference(self) -> np.ndarray:
        """The mean of the matched specific loadings: strongest first, and mostly positive."""
        loadings, shares = self._typical_draws("specific", self.n_specific_factors)
        strongest = np.argsort(-np.square(loadings[-1]).sum(0))[: self.n_specific_factors]
        reference = loadings[-1][:, strongest]
        for _ in range(_MATCHING_ROUNDS):
            maps = _match(loadings, reference)
            reference = (loadings @ maps).mean(0)
        variance = (shares[:, None] @ np.abs(maps)).mean(0)[0] * np.square(reference).sum(0)
        return (reference * np.where((reference**3).sum(0) < 0, -1, 1))[:, np.argsort(-variance)]

    def _typical_draws(self, role: str, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The loadings of one role, and each column's share of the rows; draws of `count` last."""
        blocks = self._fit.blocks("loadings", f"is_{role}", "open_share", most=200)
        loadings, has_role, shares = map(np.concatenate, zip(*blocks, strict=True))
        order = np.argsort(-np.abs(has_role.sum(1) - count), kind="stable")[-200:]
        return self._unitless(loadings * has_role[:, None])[order], shares[
            order
        ] @ self._group_share

    @cached_property
    def _group_share(self) -> np.ndarray:
        return np.bincount(self._fit.constant("row_group")) / len(self._fit.rows)

    def _aligned(self, name: str) -> Iterator[np.ndarray]:
        return self._matched(name, "shared")

    def _matched(self, name: str, role: str) -> Iterator[np.ndarray]:
        for loadings, has_role, values in self._fit.blocks("loadings", f"is_{role}", name):
            yield values @ self._maps(loadings, has_role, role)

    def _transforms(self, draws: dict[str, np.ndarray]) -> np.ndarray:
        return self._maps(draws["loadings"], draws["is_shared"], "shared")

    def _maps(self, loadings: np.ndarray, has_role: np.ndarray, role: str) -> np.ndarray:
        """(draw, column, factor) maps from the columns of one role to that role's reference."""
        loadings = self._unitless(loadings * has_role[:, None])
        if role == "specific":
            return _match(loadings, self._specific_reference)
        return alignment.transforms(loadings, self._reference, "rotation") * has_role[..., None]

    def _covariance_blocks(self, group: Hashable | None) -> moments.Blocks:
        position = None if group is None else self._grouping.positions([group])[0]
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


def _match(loadings: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Signed permutations by direction alone, so that a poor match still beats an empty column."""
    size = np.linalg.norm(loadings, axis=1, keepdims=True)
    directions = 1e-3 * loadings / np.where(size > 0, size, 1)
    maps = alignment.transforms(directions, reference, "signed permutation")
    return maps * (size > 0).swapaxes(1, 2)


def _mean(blocks: Iterator[np.ndarray]) -> np.ndarray:
    total, count = np.zeros(()), 0
    for block in blocks:
        total, count = total + block.sum(0), count + len(block)
    return total / count
