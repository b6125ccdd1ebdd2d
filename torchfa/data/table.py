"""Whatever the user passes as data, as a checked table of floats."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api import types
from scipy import sparse

_MOST_LISTED = 8


def listing(labels: Iterable[object]) -> str:
    """A few labels for a message."""
    names = [repr(label.item() if isinstance(label, np.generic) else label) for label in labels]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def has_labels(data: Any) -> bool:
    """Whether `data` names its rows and columns, so that side tables are joined by label."""
    return isinstance(data, pd.DataFrame) or _is_anndata(data)


def as_frame(data: Any, name: str) -> pd.DataFrame:
    """A dense table. What a sparse matrix leaves out is zero, and a masked cell is missing."""
    if _is_anndata(data):
        if data.X is None:
            raise ValueError(f"{name} is an AnnData without X. Put the layer to be fitted in X.")
        data = (data.to_memory() if data.isbacked else data).to_df()
    elif sparse.issparse(data):
        data = data.toarray()
    elif isinstance(data, torch.Tensor):
        data = data.detach().cpu().to_dense()
        data = (data if data.dtype == torch.float32 or data.is_complex() else data.double()).numpy()
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise TypeError(f"{name} must be a table, not a path: read it first, with pandas.read_csv.")
    if not isinstance(data, pd.DataFrame | dict) and np.ndim(data) != 2:
        raise ValueError(
            f"{name} must be a table with samples in rows, but it has {np.ndim(data)} axes."
        )
    frame = pd.DataFrame(data, copy=False)
    if frame.columns.has_duplicates:
        twice = listing(frame.columns[frame.columns.duplicated()].unique())
        raise ValueError(f"{name} has more than one column called {twice}. Rename or drop them.")
    return frame


def numeric_table(data: Any, name: str = "data") -> pd.DataFrame:
    """A float copy of `data`, in which NaN is a missing cell and all else is finite."""
    frame = as_frame(data, name)
    unread = [i for i, dtype in enumerate(frame.dtypes) if not _is_real(dtype)]
    if unread:
        frame = frame.copy()
        for position in unread:
            frame.isetitem(position, _read_numbers(frame.iloc[:, position], name))
    dtype = np.float32 if (frame.dtypes == np.float32).all() else np.float64
    values = frame.to_numpy(dtype, copy=True, na_value=np.nan)
    table = pd.DataFrame(values, frame.index, frame.columns, copy=False)
    refuse_cells(table, np.isinf(values), f"of {name} is infinite", "Correct it, or set it to NaN")
    return table


def refuse_cells(table: pd.DataFrame, bad: np.ndarray, fault: str, remedy: str) -> None:
    if bad.any():
        row, column = np.unravel_index(bad.argmax(), bad.shape)
        others = f", as are {bad.sum() - 1} more" if bad.sum() > 1 else ""
        raise ValueError(
            f"The cell in row {listing([table.index[row]])} and column "
            f"{listing([table.columns[column]])} {fault}{others}. {remedy}."
        )


def refuse_columns(table: pd.DataFrame, bad: np.ndarray, fault: str, remedy: str) -> None:
    if bad.any():
        noun = "columns" if bad.sum() > 1 else "column"
        raise ValueError(f"{fault} in {noun} {listing(table.columns[bad])}. {remedy}.")


def _is_anndata(data: Any) -> bool:
    anndata = sys.modules.get("anndata")  # optional, and imported by whoever holds one
    return anndata is not None and isinstance(data, anndata.AnnData)


def _is_real(dtype: Any) -> bool:
    return types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype)


def ordered_text(frame: pd.DataFrame) -> dict[str, list[str]]:
    """The categories of the columns that `numeric_table` turns into codes."""
    found = ((label, dtype) for label, dtype in frame.dtypes.items() if _is_ordered_text(dtype))
    return {str(label): [str(each) for each in dtype.categories] for label, dtype in found}


def _is_ordered_text(dtype: Any) -> bool:
    ordered = isinstance(dtype, pd.CategoricalDtype) and dtype.ordered
    return bool(ordered) and not _is_real(dtype.categories.dtype)


def _read_numbers(column: pd.Series, name: str) -> np.ndarray:
    where = f"Column {listing([column.name])} of {name}"
    if column.dtype.kind in "mMc" or isinstance(column.dtype, pd.PeriodDtype):
        raise ValueError(
            f"{where} holds {column.dtype} values, not real numbers. Drop it, or make it the index."
        )
    if _is_ordered_text(column.dtype):
        return np.where(column.isna(), np.nan, column.cat.codes)
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    text = column[(numbers.isna() & column.notna()).to_numpy()]
    if len(text):
        raise ValueError(
            f"{where} holds text: {text.iloc[0]!r} in row {listing(text.index[:1])}. Correct the "
            "cell, drop the column, or make it the index if it names the rows."
        )
    return numbers.to_numpy(np.float64, na_value=np.nan)
