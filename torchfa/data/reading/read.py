"""From a file to a labelled table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api import types

from torchfa.data.reading.cells import TEXT, Notation, label
from torchfa.data.reading.form import Form, Note
from torchfa.data.reading.formats import load
from torchfa.data.reading.row_names import with_row_names
from torchfa.data.table import listing

_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.I)


def read_table(path: Path, form: Form, note: Note, partner: pd.Index | None = None) -> pd.DataFrame:
    """A table of numbers and text. Labels are text; an axis without any is numbered from 1.

    Args:
        note: is told of each choice that was made for the user.
        partner: for a side table, the labels that its rows will be joined to.
    """
    if not path.exists() or path.is_dir():
        raise FileNotFoundError(f"There is no file '{path}'.")

    def note_on_file(text: str) -> None:
        note(f"{path.name}: {text}")

    try:
        table, notation = load(path, form, note_on_file)
        if table.empty:
            raise ValueError("the table is empty.")
        _refuse_repeats(table.columns, "column")
        table = with_row_names(table, notation, form, note_on_file, partner)
        table = _with_numbers(table, notation, form)
        _refuse_totals(table)
        if form.transpose:
            table = _transposed(table.drop(columns=form.not_samples(table)), notation, form)
    except (ValueError, MemoryError) as error:
        raise ValueError(f"{path}: {error}") from error
    except Exception as error:  # each library has errors of its own for a damaged file
        raise ValueError(f"{path} cannot be read as a {path.suffix} file: {error}") from error
    return table


def _transposed(table: pd.DataFrame, notation: Notation, form: Form) -> pd.DataFrame:
    _refuse_repeats(table.index, "row")
    has_header = not types.is_integer_dtype(table.columns)
    if has_header and types.is_integer_dtype(table.index) and form.index_column is None:
        raise ValueError(
            "no column was found to name the variables. Pass --index-col NAME, or --index-col none."
        )
    texts = table.select_dtypes(exclude=["number", "bool"])
    if notes := [name for name, column in texts.items() if notation.is_text(column)]:
        raise ValueError(
            f"column {listing(notes)} holds text, and is no sample. Pass it to --drop."
        )
    return _with_numbers(table.T, notation, form)


def _with_numbers(table: pd.DataFrame, notation: Notation, form: Form) -> pd.DataFrame:
    """Turn into floats the text columns that hold only numbers, and tidy the others."""
    is_text = np.array([dtype.kind == "O" and dtype != "category" for dtype in table.dtypes], bool)
    columns = {}
    for name, cells in zip(table.columns[is_text], table.loc[:, is_text].to_numpy().T, strict=True):
        cells = np.where(pd.isna(cells), np.nan, cells)
        values = notation.numbers(cells)
        if (values == TEXT).any() or str(name) in form.categorical:
            labels = np.array([label(cell) for cell in cells], object)
            values = np.where(np.isnan(values), None, labels)  # type: ignore[call-overload]
        columns[name] = values
    if not columns:
        return table
    parts = [table.loc[:, ~is_text].reset_index(drop=True), pd.DataFrame(columns)]
    return pd.concat(parts, axis=1)[table.columns].set_axis(table.index)


def _refuse_repeats(labels: pd.Index, noun: str) -> None:
    if labels.has_duplicates:
        twice = listing(labels[labels.duplicated()].unique())
        raise ValueError(f"more than one {noun} is called {twice}. Rename or delete the repeats.")


def _refuse_totals(table: pd.DataFrame) -> None:
    numbers = table.select_dtypes("number")
    last, sums = numbers.iloc[-1].astype(float), numbers.iloc[:-1].sum().astype(float)
    is_sum = np.isclose(last, sums, rtol=1e-4) & (numbers.iloc[:-1].fillna(0) != 0).sum().gt(2)
    if _TOTAL.fullmatch(str(table.index[-1])) or (is_sum.sum() > max(1, len(is_sum) / 2)):
        raise ValueError(f"the last row, {listing(table.index[-1:])}, holds totals. Delete it.")
