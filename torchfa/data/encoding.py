"""The user's tables, and the change of units that the sampler sees them through."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from torchfa.data import likelihoods as columns
from torchfa.data.design import Design, join
from torchfa.data.table import has_labels, numeric_table, ordered_text, refuse_cells, refuse_columns
from torchfa.model.identified import sample_pairs
from torchfa.model.observations import Intervals, Observations

_LARGEST_SCALE = 1e30  # draws are stored in the user's units, in float32
_UNIT_POWERS = {"loadings": 1, "coefficients": 1, "noise_variance": 2}


@dataclass(frozen=True)
class Inputs:
    """The arguments of `fit` that describe the data, as the user gave them."""

    data: Any
    likelihood: Any = "auto"
    covariates: Any = None
    offset: Any = None
    standardize: bool | None = None

    @property
    def labelled(self) -> bool:
        return has_labels(self.data)

    def table(self) -> pd.DataFrame:
        table = numeric_table(self.data)
        if len(table) < 3 or table.shape[1] < 2:
            raise ValueError(
                "A fit needs at least 3 rows (samples) and 2 columns (variables), but data has "
                f"{len(table)} and {table.shape[1]}."
            )
        return table

    def offsets(self, table: pd.DataFrame) -> np.ndarray:
        """(row or 1, variable or 1)."""
        if self.offset is None or np.ndim(self.offset) == 0:
            return np.full((1, 1), float(self.offset or 0))
        frame = join(self.offset, table.index, self.labelled, "offset")
        if frame.shape[1] > 1:
            by_label = self.labelled and isinstance(self.offset, pd.DataFrame)
            frame = join(frame.T, table.columns, by_label, "offset, turned on its side,").T
        frame = numeric_table(frame, "offset")
        refuse_cells(frame, frame.isna().to_numpy(), "of offset is missing", "Fill it in")
        return frame.to_numpy(np.float64)


@dataclass(frozen=True)
class Encoding:
    """The sampler's latent values are `(user's latent values - offset - center) / scale`.

    `designs` maps the name of an axis to the regressors along it, such as "covariate".
    `categories` has the names behind the codes of ordered text columns.
    """

    table: pd.DataFrame
    center: np.ndarray
    scale: np.ndarray
    likelihoods: np.ndarray
    levels: np.ndarray
    offset: np.ndarray
    designs: dict[str, Design] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict, kw_only=True)

    @classmethod
    def of(cls, inputs: Inputs, standardize: bool | None) -> Self:
        """`standardize` is True for a scale per column, False for one in all, None for none."""
        table = inputs.table()
        likelihoods = columns.choose_likelihoods(table, inputs.likelihood)
        offset = inputs.offsets(table)
        center, spread = _moments(table.to_numpy(), likelihoods, offset)
        extreme = ~((spread < _LARGEST_SCALE) & (spread > 1 / _LARGEST_SCALE))
        refuse_columns(table, extreme, "The spread is outside 1e-30 to 1e30", "Change the units")
        if not standardize and (free := np.isin(likelihoods, ("gaussian", "count"))).any():
            spread[free] = 1.0 if standardize is None else np.sqrt(np.mean(spread[free] ** 2))

        levels = columns.find_levels(table, likelihoods)
        encoding = cls(table, center, spread, likelihoods, levels, offset)
        if isinstance(inputs.data, pd.DataFrame):
            encoding.categories.update(ordered_text(inputs.data))
        if inputs.covariates is not None:
            covariates = join(inputs.covariates, table.index, inputs.labelled, "covariates")
            encoding.designs["covariate"] = Design.of(covariates, "covariates")
        elif encoding.has_latent_cells:  # centring is then no substitute for an intercept
            encoding.designs["covariate"] = Design.of(table.iloc[:, :0], "covariates")
        return encoding

    @property
    def has_latent_cells(self) -> bool:
        return bool((self.likelihoods != "gaussian").any() or np.isnan(self.table.to_numpy()).any())

    def observations(self, device: torch.device, dtype: torch.dtype) -> Observations:
        def tensor(values: np.ndarray, kind: torch.dtype = dtype) -> torch.Tensor:
            return torch.from_numpy(np.ascontiguousarray(values)).to(device, kind)

        designs = {
            axis: tensor(each.standardized, torch.float64) for axis, each in self.designs.items()
        }
        values = self.table.to_numpy()
        if not self.has_latent_cells:
            return Observations(tensor(self.to_sampler_units(values)), designs)

        cells = columns.cell_intervals(values, self.likelihoods, self.levels)
        lower, upper = self.to_sampler_units(cells.lower), self.to_sampler_units(cells.upper)
        cuts = columns.marginal_cuts(values, self.levels)
        intervals = Intervals.of(
            tensor(lower),
            tensor(upper),
            tensor(cells.level, torch.int8),
            tensor(cuts, torch.float64),
            shifted=bool(self.offset.any()),
        )
        return Observations(intervals.typical_values(), designs, intervals)

    def to_sampler_units(self, latent: np.ndarray) -> np.ndarray:
        values = latent - self.center
        values -= self.offset
        values /= self.scale
        return values

    def to_user_units(self, name: str, axes: tuple[str, ...], values: np.ndarray) -> None:
        """Change draws (chain, draw, *axes) in place. A prior's own variables have no units."""
        for axis in self.designs.keys() & axes:
            self.designs[axis].to_user_units(np.moveaxis(values, 2 + axes.index(axis), -1))
        if name in _UNIT_POWERS:
            along = np.moveaxis(values, 2 + axes.index("variable"), -1)
            along *= self.scale ** _UNIT_POWERS[name]
        if name == "coefficients":
            values[..., 0] += self.center
        elif name.endswith("covariance") and axes[-1:] == ("pair",):
            values *= self.scale[sample_pairs(len(self.scale))].prod(0)
        elif name == "log_likelihood":
            values -= len(self.table) * np.log(self.scale).sum()

    def labels(self) -> dict[str, pd.Index]:
        """The labels along each axis that has any."""
        variables = self.table.columns
        pairs = [f"{variables[j]}, {variables[k]}" for j, k in sample_pairs(len(variables)).T]
        regressors = {axis: design.table.columns for axis, design in self.designs.items()}
        return {
            "row": self.table.index,
            "variable": variables,
            "pair": pd.Index(pairs),
            **regressors,
        }

    def constants(self) -> dict[str, tuple]:
        """What a stored fit keeps beside the data, each as `(axes, values[, attrs])`."""
        constants: dict[str, tuple] = {
            "center": ("variable", self.center),
            "scale": ("variable", self.scale),
            "likelihood": ("variable", self.likelihoods),
            "levels": (
                ("variable", "level"),
                self.levels,
                {"categories": json.dumps(self.categories)},
            ),
            "offset": (("offset_row", "offset_variable"), self.offset),
        }
        for axis, design in self.designs.items():
            terms = {"terms": json.dumps(design.terms)}
            constants[f"{axis}_design"] = ((f"{axis}_case", axis), design.table.to_numpy(), terms)
        return constants


def _moments(
    values: np.ndarray, likelihoods: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centre and spread of each column's latent values; 0 and 1 where the noise is fixed."""
    center, spread = np.zeros(len(likelihoods)), np.ones(len(likelihoods))
    offset = np.broadcast_to(offset, (len(offset), len(likelihoods)))
    for block in np.array_split(np.arange(len(likelihoods)), 1 + values.size // 2**22):
        exact, counted = (block[likelihoods[block] == name] for name in ("gaussian", "count"))
        with np.errstate(over="ignore", invalid="ignore"):
            shifted = values[:, exact] - offset[:, exact]
            center[exact], spread[exact] = np.nanmean(shifted, 0), np.nanstd(shifted, 0)
        center[counted], spread[counted] = columns.count_moments(
            values[:, counted], offset[:, counted]
        )
    return center, spread
