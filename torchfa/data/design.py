"""Side tables: joined to the data by label, and expanded into regressors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from torchfa.data.table import as_frame, listing, numeric_table, refuse_cells

# For each source column, its levels with the baseline first; None if it is a number.
Terms = dict[str, list[str] | None]


def join(side: Any, labels: pd.Index, by_label: bool, name: str) -> pd.DataFrame:
    """The rows of `side` for `labels`: by label if both have labels, otherwise by position."""
    if isinstance(side, pd.Series):
        side = side.to_frame(name if side.name is None else side.name)
    by_label = by_label and isinstance(side, pd.DataFrame)
    if not isinstance(side, pd.DataFrame | dict | str) and np.ndim(side) == 1:
        side = {name: side.detach().cpu().numpy() if hasattr(side, "detach") else side}
    frame = as_frame(side, name)
    if not by_label or frame.index.equals(labels):
        if len(frame) != len(labels):
            raise ValueError(
                f"{name} has {len(frame)} rows where {len(labels)} are needed. Give one for each, "
                "or label both tables to have them joined."
            )
        return frame.set_axis(labels)
    if len(absent := labels[~labels.isin(frame.index)].unique()):
        raise ValueError(
            f"{name} has no row for {listing(absent)}. Its rows are labelled "
            f"{listing(frame.index[:3])} and so on: index it by the same labels as the data."
        )
    frame = frame[frame.index.isin(labels)]
    if frame.index.has_duplicates:
        twice = listing(frame.index[frame.index.duplicated()].unique())
        raise ValueError(f"{name} has more than one row for {twice}. Keep one of each.")
    return frame.loc[labels]


@dataclass(frozen=True)
class Design:
    """Regressors in the user's units, the intercept first; the sampler sees `standardized`."""

    table: pd.DataFrame
    terms: Terms

    @classmethod
    def of(cls, frame: pd.DataFrame, name: str) -> Self:
        """Learn the terms of `frame`. Constant columns are left out: the intercept has them."""
        _refuse_gaps(frame, name)
        varying = [column for _, column in frame.items() if _varies(column)]
        return cls.expand(frame, {str(each.name): _levels(each, name) for each in varying}, name)

    @classmethod
    def expand(cls, frame: pd.DataFrame, terms: Terms, name: str) -> Self:
        frame = frame.set_axis([str(label) for label in frame.columns], axis=1)
        if absent := [source for source in terms if source not in frame]:
            raise ValueError(f"{name} lacks {listing(absent)}, which the fit used.")
        _refuse_gaps(frame[list(terms)], name)
        columns = [("intercept", np.ones(len(frame)))]
        for source, levels in terms.items():
            if levels is None:
                columns.append((source, numeric_table(frame[[source]], name).to_numpy()[:, 0]))
                continue
            text = _as_text(frame[source])
            if len(unseen := text[~text.isin(levels)].unique()):
                raise ValueError(
                    f"Column {source!r} of {name} holds {listing(unseen)}, which the fit never "
                    f"saw. Its levels are {listing(levels)}."
                )
            columns += [(f"{source}[{level}]", (text == level).to_numpy()) for level in levels[1:]]
        labels, values = zip(*columns, strict=True)
        return cls(pd.DataFrame(np.column_stack(values), frame.index, list(labels)), terms)

    @property
    def standardized(self) -> np.ndarray:
        center, scale = self._center_and_scale()
        return (self.table.to_numpy() - center) / scale

    def to_user_units(self, coefficients: np.ndarray) -> None:
        """Turn (..., regressor) coefficients of `standardized` into those of `table`, in place."""
        center, scale = self._center_and_scale()
        coefficients /= scale
        coefficients[..., 0] -= coefficients @ center

    def _center_and_scale(self) -> tuple[np.ndarray, np.ndarray]:
        """Numbers get unit spread, and contrasts keep their unit step."""
        values = self.table.to_numpy()
        is_number = self.table.columns.isin([s for s, levels in self.terms.items() if not levels])
        is_number[0] = False
        return np.r_[0, values[:, 1:].mean(0)], np.where(is_number, values.std(0), 1)


def _refuse_gaps(frame: pd.DataFrame, name: str) -> None:
    remedy = "Fill it in, or drop that row or column"
    refuse_cells(frame, frame.isna().to_numpy(bool), f"of {name} is missing", remedy)


def _varies(column: pd.Series) -> bool:
    if types.is_float_dtype(column) and np.isfinite(column).all():  # by more than rounding
        return column.max() - column.min() > 1e-13 * column.abs().max()
    return column.nunique() > 1


def _as_text(values: Any) -> pd.Series:
    """1 and 1.0 are the same level."""
    whole = (
        int(each) if isinstance(each, float) and each.is_integer() else each for each in values
    )
    return pd.Series([str(each) for each in whole], dtype=object)


def _levels(column: pd.Series, name: str) -> list[str] | None:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(_as_text(column.cat.remove_unused_categories().cat.categories))
    if not (types.is_string_dtype(column) or types.is_object_dtype(column)):
        return None
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    is_text = types.infer_dtype(column) == "string"
    codes = is_text and (numbers % 1 == 0).all() and column.nunique() <= len(column) / 2
    if numbers.notna().mean() > 0.8 and not codes:
        return None  # numbers, in which a stray piece of text is a slip to be named
    levels = sorted(_as_text(column).unique())
    if len(levels) > max(10, 0.9 * len(column)):
        raise ValueError(
            f"Column {column.name!r} of {name} holds {len(levels)} different texts in "
            f"{len(column)} rows. Drop it, or make it the index if it names the rows."
        )
    return levels
