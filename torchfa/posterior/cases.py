"""Rows to predict or to score: the fitted ones, or new ones read the same way."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from torchfa.data.design import Design, join
from torchfa.data.encoding import Inputs
from torchfa.data.likelihoods import refuse_non_counts
from torchfa.data.table import as_frame, listing, numeric_table, refuse_cells
from torchfa.posterior.stored import StoredFit


@dataclass(frozen=True)
class Cases:
    """`table` has the fit's columns, and each array of `side` a row for each of its rows.

    `positions` says which fitted rows these are; it is None for new rows.
    """

    table: pd.DataFrame
    side: dict[str, np.ndarray] = field(default_factory=dict)
    positions: np.ndarray | None = None

    @classmethod
    def fitted(cls, fit: StoredFit) -> Self:
        offset = fit.constant("offset")
        side = {"offset": np.broadcast_to(offset, (len(fit.rows), offset.shape[1]))}
        if "coefficients" in fit.arrays:
            side["covariate"] = fit.constant("covariate_design")
        table = pd.DataFrame(fit.data, fit.rows, fit.variables, copy=False)
        return cls(table, side, np.arange(len(table)))

    @classmethod
    def new(cls, fit: StoredFit, inputs: Inputs) -> Self:
        if inputs.data is None:  # nothing is known of these rows but their covariates
            rows = as_frame(inputs.covariates, "covariates").index
            inputs = replace(inputs, data=pd.DataFrame(np.nan, rows, fit.variables))
        table = _with_fitted_columns(fit, inputs)
        if inputs.offset is None and fit.constant("offset").any():
            raise ValueError("The fit had an offset: pass `offset` for the new rows too.")
        offset = inputs.offsets(table)
        side = {"offset": np.broadcast_to(offset, (len(table), offset.shape[1]))}

        terms = fit.terms("covariate") if "coefficients" in fit.arrays else {}
        if terms and inputs.covariates is None:
            raise ValueError(f"The fit had covariates: pass {listing(terms)} for the new rows too.")
        if not terms and inputs.covariates is not None:
            raise ValueError("The fit had no covariates: leave them out, or fit again with them.")
        if "coefficients" in fit.arrays:
            frame = table.iloc[:, :0]
            if terms:
                frame = join(inputs.covariates, table.index, inputs.labelled, "covariates")
            side["covariate"] = Design.expand(frame, terms, "covariates").table.to_numpy()
        return cls(table, side)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice) -> Self:
        return replace(
            self,
            table=self.table.iloc[rows],
            side={name: values[rows] for name, values in self.side.items()},
            positions=None if self.positions is None else self.positions[rows],
        )

    def split(self, most_rows: int) -> list[Self]:
        most_rows = max(most_rows, 1)
        return [self[start : start + most_rows] for start in range(0, len(self), most_rows)]


def _with_fitted_columns(fit: StoredFit, inputs: Inputs) -> pd.DataFrame:
    data: Any = as_frame(inputs.data, "data")
    if inputs.labelled:
        if len(absent := fit.variables[~fit.variables.isin(data.columns)]):
            raise ValueError(
                f"data lacks {listing(absent)}. Add as NaN any column to be predicted."
            )
        data = data[fit.variables]
    if data.shape[1] != len(fit.variables) or not len(data):
        raise ValueError(
            f"data needs rows of {len(fit.variables)} cells; its shape is {data.shape}."
        )
    table = numeric_table(_with_fitted_codes(data.set_axis(fit.variables, axis=1), fit.categories))
    refuse_non_counts(table, fit.constant("likelihood"))
    values, levels = table.to_numpy(), fit.constant("levels")
    known = np.isnan(values) | np.isnan(levels[:, 0])
    for level in levels.T:
        known |= values == level
    remedy = "Set it to NaN, or fit again naming its likelihood: 'auto' takes two values as probit"
    refuse_cells(table, ~known, "is not one of the levels that the fit saw", remedy)
    return table


def _with_fitted_codes(data: pd.DataFrame, categories: dict[str, list[str]]) -> pd.DataFrame:
    """Code ordered text by the fit's categories, whatever categories the new rows list."""
    for label, dtype in data.dtypes.items():
        if str(label) in categories and not pd.api.types.is_numeric_dtype(dtype):
            codes = {name: code for code, name in enumerate(categories[str(label)])}
            data[label] = [codes.get(str(cell), cell) for cell in data[label]]
    return data
