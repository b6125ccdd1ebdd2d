"""The answers of a fit."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from torchfa.data.encoding import Inputs
from torchfa.data.table import listing
from torchfa.model.noise import NOISE_FLOOR
from torchfa.posterior import alignment, checking, moments, scoring
from torchfa.posterior.base import Result
from torchfa.posterior.cases import Cases
from torchfa.posterior.prediction import Predictor

Labels = Sequence[Hashable] | None

_SAMPLED_DRAWS = 1000
_UNSIGNED = ("inclusion", "trait_effects")


class Interval(NamedTuple):
    lower: pd.DataFrame
    upper: pd.DataFrame


class Posterior(Result):
    """Posterior means and intervals, in the user's own labels and units.

    `variables` asks for some of the columns only. `data`, `covariates`, `groups` and `offset`
    describe new rows, as they did the fitted ones; without them the answer is for the fitted rows.
    """

    families: ClassVar[dict[str, type["Posterior"]]] = {}
    _predictor: ClassVar[type[Predictor]] = Predictor

    def __init_subclass__(cls, family: str | None = None) -> None:
        """A subclass answers for the priors whose `family` it names."""
        if family is not None:
            cls.families[family] = cls

    # Factors

    @property
    def n_specific_factors(self) -> int:
        """The factors that only some rows have; only FlexMSFA looks for any."""
        return 0

    def loadings(self) -> pd.DataFrame:
        """Variables by factors, strongest first, aligned over draws and chains."""
        return self._by_factor("loadings", self._aligned_mean("loadings"))

    def scores(
        self, data: Any = None, covariates: Any = None, groups: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Rows by factors, in the frame of `loadings()`."""
        cases = self._cases(data, covariates, groups, offset)
        if cases.positions is not None:
            return self._by_factor("scores", self._aligned_mean("scores"))
        total, count = np.zeros(()), 0
        for draws, (scores, log_weights) in self._predictor(self._fit).scores(cases, 400):
            means = (scores * log_weights.softmax(1)[..., None]).sum(1).numpy()
            total = total + (means @ self._transforms(draws.stored)).sum(0)
            count += len(means)
        return pd.DataFrame(total / count, cases.table.index, self._factors)

    def map_loadings(self) -> pd.DataFrame:
        """The aligned loadings of the draw that fits the data best. Its zeros are exact."""
        draws = self._predictor(self._fit).best_draw(self._cases(), self._log_density_draws)
        return self._by_factor("loadings", (draws["loadings"] @ self._transforms(draws))[0])

    def inclusion(self) -> pd.DataFrame:
        """The probability that each loading is not zero."""
        if self._fit.attrs["symmetry"] == "rotation":
            raise self._meaningless(
                "inclusion()", "its factors can be rotated, so it has no zeros. Use SIS"
            )
        return self._by_factor("loadings", self._aligned_mean("inclusion"))

    def trait_effects(self) -> pd.DataFrame:
        """Traits by factors: the effects on the log odds that a variable loads on the factor."""
        if "trait_effects" not in self._fit.arrays:
            raise self._meaningless("trait_effects()", "it takes no traits. Use SIS(meta=traits)")
        return self._by_factor("trait_effects", self._aligned_mean("trait_effects"))

    def coefficients(self) -> pd.DataFrame:
        """Variables by covariates, per unit of each covariate and on each column's latent scale."""
        if "coefficients" not in self._fit.arrays:
            return pd.DataFrame({"intercept": self._fit.constant("center")}, self._fit.variables)
        mean = self.draws("coefficients").values.mean((0, 1))
        return pd.DataFrame(mean, self._fit.variables, self._fit.labels("covariate"))

    def variance_explained(self, by_variable: bool = False) -> pd.Series | pd.DataFrame:
        """Shares of each variable's variance on its latent scale, averaged over the variables."""
        total, count = np.zeros(()), 0
        for parts in self._variance_parts():
            variances = np.stack(list(parts.values()), -1)
            total = total + (variances / variances.sum(-1, keepdims=True)).sum(0)
            count += len(variances)
        shares = pd.DataFrame(total / count, self._fit.variables, list(parts))
        return shares if by_variable else shares.mean().rename("share")

    # Matrices

    def covariance(
        self, group: Hashable | None = None, *, variables: Labels = None
    ) -> pd.DataFrame:
        """The covariance of the latent values, after the covariates."""
        return self._matrices("covariance", group, variables)[0]

    def correlation(
        self, group: Hashable | None = None, *, variables: Labels = None
    ) -> pd.DataFrame:
        return self._matrices("correlation", group, variables)[0]

    def partial_correlation(
        self, group: Hashable | None = None, *, variables: Labels = None
    ) -> pd.DataFrame:
        """The correlation of each pair of variables, given all the others in the fit."""
        return self._matrices("partial_correlation", group, variables)[0]

    def interval(
        self,
        name: str,
        prob: float = 0.9,
        *,
        group: Hashable | None = None,
        variables: Labels = None,
    ) -> Interval:
        """The central credible interval of each entry of the answer called `name`."""
        levels = central_levels(prob)
        if name in moments.FORMS:
            return Interval(*self._matrices(name, group, variables, levels))
        known = [
            n
            for n in ("loadings", "scores", "coefficients", "trait_effects")
            if n in ("loadings", *self._fit.arrays)
        ]
        if name not in known:
            raise ValueError(
                f"No interval for {name!r}. Choose from: {listing([*known, *moments.FORMS])}."
            )
        mean = getattr(self, name)()
        if name == "coefficients":
            draws = self.draws(name).values.reshape(-1, *mean.shape)
        else:
            draws = np.concatenate([block.astype(np.float32) for block in self._aligned(name)])
        rows = slice(None) if variables is None else self._positions(variables)
        ends = np.quantile(draws[:, rows], levels, 0).astype(np.float64)
        return Interval(*(pd.DataFrame(end, mean.index[rows], mean.columns) for end in ends))

    # Prediction

    def predict(
        self, data: Any = None, covariates: Any = None, groups: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """The expected value of every cell, given the cells of its row that are not NaN."""
        cases = self._cases(data, covariates, groups, offset)
        return pd.DataFrame(
            self._predictor(self._fit).expected(cases), cases.table.index, self._fit.variables
        )

    def predict_interval(
        self,
        data: Any = None,
        covariates: Any = None,
        groups: Any = None,
        *,
        offset: Any = None,
        prob: float = 0.9,
    ) -> Interval:
        """A central predictive interval for every cell, noise included."""
        cases, levels = self._cases(data, covariates, groups, offset), central_levels(prob)
        ends = self._predictor(self._fit).quantiles(cases, levels)
        return Interval(
            *(pd.DataFrame(end, cases.table.index, self._fit.variables) for end in ends)
        )

    def sample_predictive(
        self,
        data: Any = None,
        covariates: Any = None,
        groups: Any = None,
        *,
        offset: Any = None,
        draws: int = 100,
        seed: int = 0,
    ) -> xr.DataArray:
        """Up to `draws` replicate tables, (draw, row, variable)."""
        cases = self._cases(data, covariates, groups, offset)
        values = self._predictor(self._fit, seed).replicates(cases, draws)
        labels = {
            "row": cases.table.index.to_flat_index(),
            "variable": self._fit.variables.to_flat_index(),
        }
        return xr.DataArray(
            values, {axis: np.asarray(at) for axis, at in labels.items()}, ("draw", *labels)
        )

    def check(self, draws: int = 200) -> pd.DataFrame:
        """Posterior predictive p-values, variables by statistics. Near 0 or 1 is a misfit."""
        return checking.p_values(self._predictor(self._fit), self._cases(), draws)

    def log_predictive(
        self, data: Any, covariates: Any = None, groups: Any = None, *, offset: Any = None
    ) -> pd.Series:
        """The log density of each new row, with its scores integrated out.

        With probit, ordinal or count cells it is estimated, and `.attrs["mc_error"]` lists errors.
        """
        cases = self._cases(data, covariates, groups, offset)
        log_density, errors = self._predictor(self._fit).log_densities(cases)
        result = pd.Series(scoring.log_mean(log_density), cases.table.index, name="log_predictive")
        result.attrs["mc_error"] = tuple(errors.tolist())
        return result

    def lpml(self) -> scoring.Score:
        """The log pseudo-marginal likelihood: the sum of the rows' log CPO."""
        return scoring.lpml(self._log_density_draws, self._fit.rows)

    def waic(self) -> scoring.Score:
        """WAIC as a log density, so that higher is better; times -2 it is a deviance."""
        return scoring.waic(self._log_density_draws, self._fit.rows)

    def loo(self) -> scoring.Score:
        """Leave-one-row-out log density, by Pareto-smoothed importance sampling."""
        return scoring.loo(self._log_density_draws, self._fit.rows)

    # What a family may override

    def _findings(self) -> Iterator[str]:
        """The lines of the summary that depend on the model."""
        kinds = pd.Series(self._fit.constant("likelihood")).value_counts()
        line = "Columns: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        if missing := np.isnan(self._fit.data).sum():
            line += f"; {missing} missing cells"
        if len(covariates := self.coefficients().columns[1:]):
            line += f"; covariates {listing(covariates)}"
        if "trait_effects" in self._fit.arrays and len(traits := self._fit.labels("trait")[1:]):
            line += f"; traits {listing(traits)}"
        yield line
        share = float((self.draws("n_factors") == self.n_factors).mean())
        line = f"Factors: {self.n_factors} (in {share:.0%} of draws)"
        if "active_columns" in self._fit.arrays:
            active = self.draws("active_columns").values
            line += f"; active columns, weak ones included: {active.min()} to {active.max()}"
        yield line
        reference = pd.DataFrame(self._reference, self._fit.variables, self._factors)
        for factor, column in reference.iloc[:, :8].items():
            top = column.iloc[np.argsort(-column.abs().to_numpy())[:4]]
            yield f"  {factor}: " + ", ".join(f"{name} {value:+.2f}" for name, value in top.items())
        gaussian = self._fit.constant("likelihood") == "gaussian"
        variance = np.nanvar(self._fit.data, 0, np.float64) * gaussian
        at_floor = self.draws("noise_variance").values[:, -1].mean(0) < 10 * NOISE_FLOOR * variance
        if at_floor.any():
            names = listing(self._fit.variables[at_floor])
            yield f"No noise in {names}: each is a linear function of other columns."

    def _cases(
        self, data: Any = None, covariates: Any = None, groups: Any = None, offset: Any = None
    ) -> Cases:
        if groups is not None:
            raise self._meaningless("`groups`", "it has none. Leave it out")
        if data is None and covariates is None:
            return Cases.fitted(self._fit)
        return Cases.new(self._fit, Inputs(data, covariates=covariates, offset=offset))

    def _pointwise_log_density(self) -> np.ndarray:
        """(chain, draw, row), for the fitted rows."""
        log_density, _ = self._predictor(self._fit).log_densities(self._cases())
        return log_density.reshape(self.draws("n_factors").shape[0], -1, log_density.shape[1])

    def _covariance_blocks(self, group: Hashable | None) -> moments.Blocks:
        if group is not None:
            raise self._meaningless("`group`", "it has no groups. Leave it out")
        for loadings, noise in self._fit.blocks("loadings", "noise_variance"):
            yield self._unitless(loadings), noise / self._fit.constant("scale") ** 2

    def _variance_parts(self) -> Iterator[dict[str, np.ndarray]]:
        """Blocks of each source's variance, (draw, variable)."""
        names = [n for n in ("loadings", "noise_variance", "coefficients") if n in self._fit.arrays]
        for block in self._fit.blocks(*names, most=_SAMPLED_DRAWS):
            draws = dict(zip(names, block, strict=True))
            squares = np.square(draws["loadings"] @ self._transforms(draws))
            parts = dict(zip(self._factors, np.moveaxis(squares, -1, 0), strict=True))
            parts["weak factors"] = (
                np.square(draws["loadings"], dtype=float).sum(-1) - squares.sum(-1)
            ).clip(0)
            if "coefficients" in draws and draws["coefficients"].shape[-1] > 1:
                spread = np.cov(self._fit.constant("covariate_design").T, bias=True)
                parts["covariates"] = (draws["coefficients"] @ spread * draws["coefficients"]).sum(
                    -1
                )
            yield {**parts, "noise": draws["noise_variance"]}

    @cached_property
    def _reference(self) -> np.ndarray:
        sample = np.concatenate([block for (block,) in self._fit.blocks("loadings", most=200)])
        symmetry = self._fit.attrs["symmetry"]
        return alignment.reference_loadings(self._unitless(sample), self.n_factors, symmetry)

    def _transforms(self, draws: dict[str, np.ndarray]) -> np.ndarray:
        """The (draw, column, factor) maps that take a block of draws to the reference's frame."""
        return alignment.transforms(
            self._unitless(draws["loadings"]), self._reference, self._fit.attrs["symmetry"]
        )

    def _aligned(self, name: str) -> Iterator[np.ndarray]:
        """Blocks of the draws of `name`, with their last axis in the frame of the reference."""
        for loadings, values in self._fit.blocks(
            "loadings", "loadings" if name == "inclusion" else name
        ):
            transforms = self._transforms({"loadings": loadings})
            values = values != 0 if name == "inclusion" else values
            transforms = np.abs(transforms) if name in _UNSIGNED else transforms
            yield values @ transforms.astype(np.result_type(values, np.float32))

    # Helpers

    @property
    def _factors(self) -> pd.Index:
        return pd.Index([f"F{number + 1}" for number in range(self.n_factors)], name="factor")

    @cached_property
    def _log_density_draws(self) -> np.ndarray:
        return np.concatenate(self._pointwise_log_density())

    def _unitless(self, loadings: np.ndarray) -> np.ndarray:
        return loadings / self._fit.constant("scale").astype(loadings.dtype)[:, None]

    def _aligned_mean(self, name: str) -> np.ndarray:
        if name not in self._means:
            total, count = np.zeros(()), 0
            for block in self._aligned(name):
                total, count = total + block.sum(0, np.float64), count + len(block)
            self._means[name] = total / count
        return self._means[name].copy()

    def _by_factor(self, name: str, values: np.ndarray) -> pd.DataFrame:
        axis = {"loadings": "variable", "scores": "row", "trait_effects": "trait"}[name]
        return pd.DataFrame(values, self._fit.labels(axis), self._factors)

    def _positions(self, variables: Labels) -> np.ndarray:
        if variables is None:
            return np.arange(len(self._fit.variables))
        wanted = [variables] if isinstance(variables, str) else list(variables)
        if unknown := [label for label in wanted if label not in self._fit.variables]:
            raise ValueError(f"The fit has no variable {listing(unknown)}.")
        return self._fit.variables.get_indexer(wanted)

    def _matrices(
        self, name: str, group: Hashable | None, variables: Labels, levels: Sequence[float] = ()
    ) -> list[pd.DataFrame]:
        """The mean of a p x p answer, or its quantiles at `levels`."""
        at = self._positions(variables)
        forms = (moments.FORMS[name](*block) for block in self._covariance_blocks(group))
        blocks = ((root[:, at], diagonal[:, at]) for root, diagonal in forms)
        matrices = (
            moments.matrix_quantiles(blocks, levels)
            if levels
            else moments.mean_matrix(blocks)[None]
        )
        if name == "covariance":
            scale = self._fit.constant("scale")[at]
            matrices *= scale
            matrices *= scale[:, None]
        labels = self._fit.variables[at]
        return [pd.DataFrame(matrix, labels, labels, copy=False) for matrix in matrices]

    def _meaningless(self, question: str, reason: str) -> ValueError:
        return ValueError(f"{question} has no meaning for {self._fit.attrs['prior']}: {reason}.")


def central_levels(prob: float) -> tuple[float, float]:
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, such as 0.9, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2
