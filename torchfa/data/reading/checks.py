"""Columns that would be fitted as something they are not."""

import unicodedata
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api import types

from torchfa.data.reading.cells import TEXT, Notation, are_amounts
from torchfa.data.reading.row_names import could_be_ids, is_id_header, is_time_header
from torchfa.data.table import listing

_LEAST_ROWS = 10  # fewer whole numbers may be in order by chance


def check_variables(table: pd.DataFrame, path: Path, kept: Collection[str]) -> None:
    """Refuse text, ids and dates among the variables."""
    uses = "name it in --index-col, --covariates, --groups or --drop"
    for name, dtype in table.dtypes.items():
        if not (types.is_numeric_dtype(dtype) or getattr(dtype, "ordered", False)):
            _refuse_stray_text(table[name], path, f"If the column is no variable, {uses}")
            raise ValueError(
                f"{path}: column {name!r} holds text or dates, such as "
                f"{listing(table[name].dropna().astype(str)[:1])}. Recode it as numbers, or {uses}."
            )
    suspects = _ids(table) + [name for name in table.columns if is_time_header(name)]
    _refuse_ids(suspects, kept, path, uses)


def check_side_table(table: pd.DataFrame, path: Path, kept: Collection[str]) -> None:
    """Refuse ids, and slips that would turn numbers into categories or one category into two."""
    remedy = "If these are categories, name the column in --categorical"
    for name, column in table.select_dtypes(object).items():
        if str(name) not in kept:
            _refuse_stray_text(column, path, remedy)
            _refuse_near_repeats(column, path, remedy)
    suspects = [name for name in _ids(table) if not is_time_header(name)]
    _refuse_ids(suspects, kept, path, "name it in --drop or --categorical")


def _ids(table: pd.DataFrame) -> list:
    """Columns named like ids, and those of distinct whole numbers that betray themselves."""
    numbers = table.select_dtypes("number")
    values = numbers.to_numpy(float, na_value=np.nan)
    suspects = [name for name in numbers.columns if is_id_header(name)]
    if len(values) < _LEAST_ROWS:
        return suspects
    distinct = [at for at, column in enumerate(values.T) if could_be_ids(column)]
    for at in distinct:
        column = values[np.isfinite(values[:, at]), at]
        rises, is_range = (np.diff(column) > 0).all(), np.ptp(column) < len(values)
        if rises or is_range or (distinct == [0] and len(values) >= 3 * _LEAST_ROWS):
            suspects.append(numbers.columns[at])
    return suspects


def _refuse_ids(suspects: list, kept: Collection[str], path: Path, uses: str) -> None:
    if suspects := [name for name in dict.fromkeys(suspects) if str(name) not in kept]:
        raise ValueError(
            f"{path}: column {listing(suspects)} looks like an id or a date. If so, {uses}; "
            "if it is a measurement, name it in --keep."
        )


def _refuse_stray_text(column: pd.Series, path: Path, otherwise: str) -> None:
    cells = column.dropna().astype(str)
    if not are_amounts(cells):
        return
    # Whichever mark the file has, blame a cell that no notation reads if there is one.
    unread = [Notation(mark).numbers(cells) == TEXT for mark in ".,"]
    stray = cells[min(unread, key=sum)]
    if len(stray):
        where = listing(stray.index[:1])
        advice = "Write a plain number, or leave the cell empty"
        if stray.index[0] == column.index[0]:
            advice += "; delete the row if it holds units or a second header"
        raise ValueError(
            f"{path}: {stray.iloc[0]!r}, in row {where} and column {column.name!r}, is not a "
            f"number. {advice}. {otherwise}."
        )
    raise ValueError(
        f"{path}: column {column.name!r} holds numbers as text, such as {cells.iloc[0]!r}. "
        f"Check --decimal. {otherwise}."
    )


def _refuse_near_repeats(column: pd.Series, path: Path, otherwise: str) -> None:
    spellings: dict[str, str] = {}
    for level in column.dropna().astype(str).unique():
        key = " ".join(unicodedata.normalize("NFKC", level).casefold().rstrip(".").split())
        if spellings.setdefault(key, level) != level:
            raise ValueError(
                f"{path}: column {column.name!r} holds both {spellings[key]!r} and {level!r}. "
                f"Spell them alike. {otherwise}."
            )
