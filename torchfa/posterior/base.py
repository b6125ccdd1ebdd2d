"""What every fit offers, whatever its model: draws, diagnostics, a summary and a file."""

import html
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from torchfa.posterior import diagnostics, storage
from torchfa.posterior.stored import StoredFit


class Text(str):
    """Text that a prompt or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class Result:
    def __init__(self, tree: xr.DataTree) -> None:
        self._fit = StoredFit(tree)
        self._means: dict[str, np.ndarray] = {}

    @cached_property
    def n_factors(self) -> int:
        """The posterior median of the number of factors that stand clear of the noise."""
        return int(np.quantile(self.draws("n_factors").values, 0.5, method="lower"))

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
        if attrs["recoveries"]:
            lines.append(
                f"{attrs['recoveries']} nearly singular matrices had to be factored twice."
            )
        return Text("\n".join(lines))

    def to_datatree(self) -> xr.DataTree:
        """All draws, the data and the settings, in ArviZ's layout."""
        return self._fit.tree.copy()

    def save(self, path: str | Path) -> None:
        """Write one netCDF file, which `torchfa.load` opens."""
        storage.write_tree(self._fit.tree, path)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary())}</pre>"

    def _findings(self) -> Iterator[str]:
        """The lines of the summary that depend on the model."""
        raise NotImplementedError

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        tables = []
        for name in self._fit.attrs["diagnosed"].split():
            array = self.draws(name)
            table = diagnostics.diagnose(array.values, diagnostics.MOST_ENTRIES)
            tables.append(table.set_axis(diagnostics.entry_labels(name, array, table.index)))
        table = pd.concat(tables)
        return table.dropna() if table["r_hat"].notna().any() else table
