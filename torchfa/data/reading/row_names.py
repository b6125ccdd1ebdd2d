"""Which column names the rows."""

import re

import numpy as np
import pandas as pd

from torchfa.data.reading.cells import Notation, are_amounts, label
from torchfa.data.reading.form import Form, Note
from torchfa.data.table import listing

_ID_HEADER = re.compile(
    r"(?i:(.*[ ._])?id|id[ ._].*|unnamed: 0|\.\.\.1|index|row[ ._]?(names?)?|"
    r"(sample|site|plot|subject|respondent|participant|patient|survey|station|gene|probe)"
    r"([ ._]?(id|no\.?|nr|number|name|code))?)|.*[a-z]I[dD]|"
)
_TIME_HEADER = re.compile(r"(.*[ ._])?date|year|quarter|month|week|day|time(stamp)?|period", re.I)


def is_id_header(name: object) -> bool:
    return bool(_ID_HEADER.fullmatch(str(name)))


def is_time_header(name: object) -> bool:
    return bool(_TIME_HEADER.fullmatch(str(name)))


def is_label_header(name: object) -> bool:
    return is_id_header(name) or is_time_header(name)


def could_be_ids(values: np.ndarray) -> bool:
    """Whether these are whole numbers, mostly present, of which no two are alike."""
    present = values[np.isfinite(values)]
    if 2 * len(present) <= len(values) or (present % 1).any():
        return False
    return len(np.unique(present)) == len(present)


def with_row_names(
    table: pd.DataFrame, notation: Notation, form: Form, note: Note, partner: pd.Index | None
) -> pd.DataFrame:
    """Move the row names, as text, to the index. Rows without names are numbered from 1.

    `partner` holds the labels that a side table will be joined to; it is None for the data.
    """
    name: object = form.index_column
    if name is None:
        name = _find(table, notation, form, partner)
        if name is not None:
            note(f"row names are in {f'column {name!r}' if name else 'the unnamed first column'}.")
    elif name == "none":
        name = None
    elif (name := {str(each): each for each in table.columns}.get(str(name))) is None:
        raise ValueError(
            f"there is no column {form.index_column!r} to take row names from, only "
            f"{listing(table.columns)}."
        )
    if name is None:
        return table.set_axis(pd.RangeIndex(1, len(table) + 1))
    labels = _labels(table.pop(name))
    if (labels == "").any():
        raise ValueError(
            f"row {(labels == '').argmax() + 1} under the header has no name in column {name!r}. "
            "Name it; or delete it, if it holds units or totals."
        )
    return table.set_axis(labels.rename(name if isinstance(name, str) and name else None))


def _find(table: pd.DataFrame, notation: Notation, form: Form, partner: pd.Index | None) -> object:
    first = table.columns[0]
    candidates = [
        name
        for name, dtype in table.dtypes.items()
        if str(name) not in form.claimed
        and (dtype.kind in "OM" or name == first or is_label_header(name))
    ]
    if partner is not None:
        for name in candidates:
            if name == partner.name or partner.isin(_labels(table[name])).mean() > 0.5:
                return name
        # Beside the data, a year is a covariate.
        candidates = [name for name in candidates if not is_time_header(name)]

    if first in candidates and (first == "" or (form.transpose and notation.is_text(table[first]))):
        return first
    for name in candidates:
        is_named = is_label_header(name) if name == first else is_id_header(name)
        if table[name].is_unique and (is_named or _reads_as_names(table[name], notation)):
            return name
    return None


def _reads_as_names(column: pd.Series, notation: Notation) -> bool:
    if not are_amounts(column):
        return notation.is_text(column)
    return bool(column.astype(str).str.fullmatch(r"0\d+").any())  # no measurement is "007"


def _labels(column: pd.Series) -> pd.Index:
    return pd.Index([label(cell) for cell in column.astype(str).where(column.notna(), "")])
