"""One loader for each kind of file."""

import bz2
import csv
import datetime
import gzip
import lzma
from collections import Counter
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from torchfa.data.reading.cells import Notation
from torchfa.data.reading.form import Form, Note
from torchfa.data.reading.sheets import HEAD_ROWS, Row, Sheet
from torchfa.data.table import as_frame, listing

Loaded = tuple[pd.DataFrame, Notation]

_OPENERS: dict[str, Callable] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = "\t;|,"  # a tie goes to the first, since commas also occur in numbers
_UNREAD = (".xls", ".ods", ".zip", ".rds", ".rdata", ".sav", ".dta", ".npz", ".mtx", ".json", ".nc")


def load(path: Path, form: Form, note: Note) -> Loaded:
    """The file's table, and the notation of any numbers in it that are still text."""
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read. Save it as CSV, or as {listing(_LOADERS)}.")
    return _LOADERS.get(suffix, _text)(path, form, note)


def _text(path: Path, form: Form, note: Note) -> Loaded:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=form.encoding) as file:
            lines = file.readlines() or [""]
    except UnicodeError:
        raise ValueError(
            f"it is not {form.encoding} text. Save it as 'CSV UTF-8', or pass --encoding "
            "(cp1252 for Excel's plain CSV in Western Europe, utf-16 for its Unicode text)."
        ) from None
    lines[0] = lines[0].removeprefix("\ufeff")
    if lines[0].startswith("sep="):  # a hint for Excel
        lines[0] = ""
    separator = _separator([line for line in lines[:HEAD_ROWS] if line.strip()])
    sheet = Sheet(lambda: _split(lines, separator), form, note)
    if form.decimal is None:
        notation = Notation.infer(lambda: (row.cells for row in sheet.body()), separator == ";")
    else:
        notation = Notation(form.decimal, grouped=True)
    return sheet.table(notation), notation


def _split(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num == len(lines) > line and cells[-1].count(separator) > 1:
                raise csv.Error("a quotation mark is never closed")
            yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} cannot be split: {error}. Check its quotes.") from None


def _separator(head: list[str]) -> str:
    """The separator that splits the most lines alike."""

    def agreement(separator: str, least_cells: int = 2) -> int:
        # A line that is not split is one field, which may pass the csv module's limit.
        split = [line for line in head if separator in line]
        try:
            widths = Counter(len(row.cells) for row in _split(split, separator))
        except ValueError:
            return 0
        return max((count for width, count in widths.items() if width >= least_cells), default=0)

    best = max(_SEPARATORS, key=agreement)
    # Spaces also occur in a single column of names, so it takes more to believe in them.
    if 2 * agreement(best) < len(head) < 2 * agreement(" ", least_cells=3):
        return " "
    return best if agreement(best) else ","


def _workbook(path: Path, form: Form, note: Note) -> Loaded:
    book = _library("openpyxl", "excel").load_workbook(path, read_only=True, data_only=True)
    try:
        name = form.sheet or book.sheetnames[0]
        if name not in book.sheetnames:
            raise ValueError(f"there is no sheet {name!r}, only {listing(book.sheetnames)}.")
        if form.sheet is None and len(book.sheetnames) > 1:
            note(f"read the first of the sheets {listing(book.sheetnames)}.")
        book[name].reset_dimensions()  # some programs record too small a range
        cells = [list(map(_as_typed, row)) for row in book[name].values]
    finally:
        book.close()
    width = max(map(len, cells), default=0)
    rows = [Row(line, row + [""] * (width - len(row))) for line, row in enumerate(cells, 1)]
    return Sheet(lambda: rows, form, note).table(Notation()), Notation()


def _as_typed(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else str(value)


def _parquet(path: Path, form: Form, note: Note) -> Loaded:
    _library("pyarrow", "parquet")
    table = pd.read_parquet(path).rename(columns=str)
    if not isinstance(table.index, pd.RangeIndex) or table.index.name:
        table = table.reset_index(names=[name or "" for name in table.index.names])
    return table, Notation()


def _array(path: Path, form: Form, note: Note) -> Loaded:
    values = np.load(path, allow_pickle=False)
    table = as_frame(values[:, None] if values.ndim == 1 else values, "the array")
    return table.set_axis(range(1, table.shape[1] + 1), axis=1), Notation()


def _annotated(path: Path, form: Form, note: Note) -> Loaded:
    """X, and beside it the columns of `obs` that the user has named."""
    data = _library("anndata", "anndata").read_h5ad(path)
    named = data.obs.columns.isin([*form.claimed, *form.categorical])
    table = pd.concat([data.obs.loc[:, named], as_frame(data, "it")], axis=1)
    return table.reset_index(names=""), Notation()


def _library(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(
            f"reading it takes {module}. Install the extra: pip install 'torchfa-gibbs[{extra}]'."
        ) from None


_LOADERS = {".xlsx": _workbook, ".parquet": _parquet, ".npy": _array, ".h5ad": _annotated}
