"""The result of a fit."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from torchfa.data.table import listing
from torchfa.model.noise import NOISE_FLOOR
from torchfa.posterior import alignment, diagnostics, moments, storage
from torchfa.posterior.stored import StoredFit


class Text(str):
    """Text that a prompt or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class Posterior:
    """Draws, and posterior means in the user's own labels and units."""

    families: ClassVar[dict[str, type["Posterior"]]] = {}

    def __init_subclass__(cls, family: str | None = None) -> None:
        """A subclass answers for the priors whose `family` it names."""
        if family is not None:
            cls.families[family] = cls

    def __init__(self, tree: xr.DataTree) -> None:
        self._fit = StoredFit(tree)

    @cached_property
    def n_factors(self) -> int:
        """The posterior median of the number of factors that stand clear of the noise."""
        return int(np.quantile(self.draws("n_factors").values, 0.5, method="lower"))

    def loadings(self) -> pd.DataFrame:
        """Variables by factors, strongest first, aligned over draws and chains."""
        return pd.DataFrame(self._aligned_mean("loadings"), self._fit.variables, self._factors)

    def scores(self) -> pd.DataFrame:
        """Rows by factors, in the frame of `loadings()`."""
        return pd.DataFrame(self._aligned_mean("scores"), self._fit.rows, self._factors)

    def covariance(self, group: Hashable | None = None) -> pd.DataFrame:
        scale = self._fit.constant("scale")
        return self._mean_matrix(moments.covariance, group) * np.outer(scale, scale)

    def correlation(self, group: Hashable | None = None) -> pd.DataFrame:
        return self._mean_matrix(moments.correlation, group)

    def partial_correlation(self, group: Hashable | None = None) -> pd.DataFrame:
        """The correlation of each pair of variables, given all the others."""
        return self._mean_matrix(moments.partial_correlation, group)

    def coefficients(self) -> pd.DataFrame:
        """Variables by covariates, per unit of each covariate and on each column's latent scale."""
        if "coefficients" not in self._fit.arrays:
            return pd.DataFrame({"intercept": self._fit.constant("center")}, self._fit.variables)
        mean = self.draws("coefficients").values.mean((0, 1))
        return pd.DataFrame(mean, self._fit.variables, self._fit.labels("covariate"))

    def draws(self, name: str) -> xr.DataArray:
        """The raw draws of one quantity: (chain, draw, ...), not aligned."""
        if name not in self._fit.arrays:
            raise KeyError(f"No draws of {name!r}. There are: {', '.join(self._fit.arrays)}.")
        return self._fit.arrays[name]

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat` and `ess_bulk` for a fixed sample of identified quantities."""
        return self._diagnostics.copy()

    @property
    def converged(self) -> bool:
        """Whether every R-hat in `diagnostics()` is under 1.05, and every ESS at least 100."""
        return not diagnostics.failures(self._diagnostics)

    def problems(self) -> list[str]:
        """Reasons to doubt this fit, each with its remedy."""
        found, attrs = [], self._fit.attrs
        if (kept := self.draws("n_factors").sizes["draw"]) < attrs["draws"]:
            found.append(f"The run stopped early, with {kept} of {attrs['draws']} draws a chain.")
        if failures := diagnostics.failures(self._diagnostics):
            found.append(f"Not converged: {'; '.join(failures)}. Raise warmup, and draws or thin.")
        if self.n_factors >= attrs["rank_ceiling"] > 0:
            found.append(
                f"All {self.n_factors} columns hold a factor, so there may be more. "
                "Raise max_factors if you set it, and otherwise warmup."
            )
        return found

    def summary(self) -> str:
        attrs, counts = self._fit.attrs, self.draws("n_factors")
        (chains, draws), (rows, variables) = counts.shape, self._fit.data.shape
        lines = [
            f"{attrs['prior']} on {rows} rows x {variables} variables",
            f"Run: {chains} chains x {draws} draws after {attrs['warmup']} warm-up sweeps, on "
            f"{attrs['device']} in {attrs['dtype']}, {attrs['seconds']:.1f} s, "
            f"seed {attrs['seed']}",
            *self._findings(),
            f"Converged: {'yes' if self.converged else 'NO'} (largest R-hat "
            f"{self._diagnostics['r_hat'].max():.3f}, least ESS "
            f"{self._diagnostics['ess_bulk'].min():.0f}, of {len(self._diagnostics)} quantities)",
            *self.problems(),
        ]
        return Text("\n".join(lines))

    def to_datatree(self) -> xr.DataTree:
        """All draws, the data and the settings, in ArviZ's layout."""
        return self._fit.tree.copy()

    def save(self, path: str | Path) -> None:
        """Write one netCDF file, which `torchfa.load` opens."""
        storage.write_tree(self._fit.tree, path)

    def __repr__(self) -> str:
        return self.summary()

    def _findings(self) -> Iterator[str]:
        """The lines of the summary that depend on the model."""
        kinds = pd.Series(self._fit.constant("likelihood")).value_counts()
        line = "Columns: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        if missing := np.isnan(self._fit.data).sum():
            line += f"; {missing} missing cells"
        if len(covariates := self.coefficients().columns[1:]):
            line += f"; covariates {listing(covariates)}"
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

    @property
    def _factors(self) -> pd.Index:
        return pd.Index([f"F{number + 1}" for number in range(self.n_factors)], name="factor")

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        tables = []
        for name in self._fit.attrs["diagnosed"].split():
            array = self.draws(name)
            table = diagnostics.diagnose(array.values, diagnostics.MOST_ENTRIES)
            places = np.unravel_index(table.index, array.shape[2:] or (1,))
            parts = [
                array[axis].values[at] for axis, at in zip(array.dims[2:], places, strict=False)
            ]
            labels = [f"{name}[{', '.join(map(str, entry))}]" for entry in zip(*parts, strict=True)]
            tables.append(table.set_axis(labels or [name]))
        table = pd.concat(tables)
        return table.dropna() if table["r_hat"].notna().any() else table

    def _unitless(self, loadings: np.ndarray) -> np.ndarray:
        return loadings / self._fit.constant("scale").astype(loadings.dtype)[:, None]

    @cached_property
    def _reference(self) -> np.ndarray:
        sample = np.concatenate([block for (block,) in self._fit.blocks("loadings", most=200)])
        symmetry = self._fit.attrs["symmetry"]
        return alignment.reference_loadings(self._unitless(sample), self.n_factors, symmetry)

    def _aligned(self, name: str) -> Iterator[np.ndarray]:
        """Blocks of the draws of `name`, with their last axis in the frame of the reference."""
        symmetry = self._fit.attrs["symmetry"]
        for loadings, values in self._fit.blocks("loadings", name):
            yield values @ alignment.transforms(self._unitless(loadings), self._reference, symmetry)

    def _aligned_mean(self, name: str) -> np.ndarray:
        total, count = np.zeros(()), 0
        for block in self._aligned(name):
            total, count = total + block.sum(0), count + len(block)
        return total / count

    def _covariance_blocks(self, group: Hashable | None) -> moments.Blocks:
        if group is not None:
            raise ValueError(f"{self._fit.attrs['prior']} has no groups: leave out `group`.")
        for loadings, noise in self._fit.blocks("loadings", "noise_variance"):
            yield self._unitless(loadings), noise / self._fit.constant("scale") ** 2

    def _mean_matrix(self, form: moments.Form, group: Hashable | None) -> pd.DataFrame:
        matrix = moments.mean_matrix(self._covariance_blocks(group), form)
        return pd.DataFrame(matrix, self._fit.variables, self._fit.variables, copy=False)
