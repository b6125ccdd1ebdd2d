"""Rows of text cells, from a text file or a worksheet, as a table under its header."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from torchfa.data.reading.cells import TEXT, Notation, label
from torchfa.data.reading.form import Form, Note
from torchfa.data.reading.row_names import could_be_ids, is_label_header
from torchfa.data.table import listing

HEAD_ROWS = 40
_TITLE_CELLS = 2  # as in "Exported, 2024-01-31"


class Row(NamedTuple):
    line: int
    cells: list[str]

    def filled(self) -> list[int]:
        return [position for position, cell in enumerate(self.cells) if cell.strip()]


class Sheet:
    """`rows` can be called again and again, so that no more than a row is ever held as cells."""

    def __init__(self, rows: Callable[[], Iterable[Row]], form: Form, note: Note) -> None:
        self._rows, self._form, self._above_body = rows, form, 0
        head = list(islice(self.body(), HEAD_ROWS))
        if not head:
            raise ValueError("the file is empty.")
        start = _table_start(head)
        if start:
            title = " ".join(head[0].cells).strip()
            note(f"skipped what is above line {head[start].line}, starting with {title[:40]!r}.")
        first, *rest = head[start:]
        self._width = 1 + max(row.filled()[-1] for row in (first, *rest))
        self._above_body = first.line - (form.header is False)
        self._names = None if form.header is False else self._header(first, rest)

    def body(self) -> Iterator[Row]:
        below = (row for row in self._rows() if row.line > self._above_body)
        return (row for row in below if any(map(str.strip, row.cells)))

    def table(self, notation: Notation) -> pd.DataFrame:
        """Columns of numbers as floats. Those with text, or that may be labels, stay as written."""
        values = [notation.numbers(self._cells(row)) for row in self.body()]
        if not values:
            raise ValueError("there are no rows under the header.")
        numbers = np.stack(values)
        del values
        names = self._names or [str(position + 1) for position in range(self._width)]
        wanted = {self._form.index_column, *self._form.categorical}
        as_text = (numbers == TEXT).any(0)
        as_text |= [name in wanted or is_label_header(name) for name in names]
        as_text |= list(map(could_be_ids, numbers.T))
        is_empty = np.isnan(numbers).all(0)
        used = np.flatnonzero(~is_empty | [bool(self._names and name) for name in names])
        if not len(used):
            raise ValueError("every cell is missing.")
        as_text[used[0]] = True
        if unnamed := [position + 1 for position in used[1:] if not names[position]]:
            raise ValueError(
                f"the header, on line {self._above_body}, has no name for column "
                f"{listing(unnamed)}. Keep one header row, with a name for every column."
            )
        positions = np.flatnonzero(as_text).tolist()
        texts = np.array([[row.cells[at] for at in positions] for row in self.body()], object)
        parts = [
            pd.DataFrame(numbers[:, ~as_text], columns=np.flatnonzero(~as_text), copy=False),
            pd.DataFrame(texts, columns=positions, dtype=object),
        ]
        del numbers
        table = pd.concat(parts, axis=1)[used]
        table.columns = [names[at] for at in used] if self._names else used + 1
        return table

    def _header(self, first: Row, rest: list[Row]) -> list[str]:
        names = [label(cell) for cell in first.cells[: self._width]]
        if len(names) == self._width - 1 and all(len(r.cells) >= self._width for r in rest):
            names.insert(0, "")  # R's write.table leaves out the name of the row names
            if len({row.cells[0] for row in rest}) < len(rest):
                raise ValueError(
                    f"the header, on line {first.line}, is one name short of the rows below it. "
                    "Name every column; and if a comma is the decimal mark, separate by semicolons."
                )
        elif len(names) < self._width:
            self._width = len(names)  # so that the first row that is longer gets the blame
        if self._form.header is None and _reads_as_data(names):
            raise ValueError(
                f"line {first.line} holds numbers where the column names should be. Add a header "
                "row; or, for the data file, pass --no-header, or --header if these are the names."
            )
        return names

    def _cells(self, row: Row) -> list[str]:
        if len(row.cells) < self._width or any(map(str.strip, row.cells[self._width :])):
            raise ValueError(
                f"line {row.line}, which starts with {row.cells[0][:40]!r}, has {len(row.cells)} "
                f"cells where the table has {self._width} columns. Correct it, or delete it."
            )
        return row.cells[: self._width]


def _reads_as_data(names: list[str]) -> bool:
    numbers = Notation().numbers(name.replace(",", ".") for name in names if name)
    if not names[0]:  # an empty corner may be a missing cell; years and wavelengths come in order
        return not ((numbers == TEXT).any() or (np.diff(numbers) > 0).all())
    return (numbers == TEXT).mean() <= 0.5 and not is_label_header(names[0])


def _table_start(head: list[Row]) -> int:
    """The position in `head` of the first row that is no title or comment."""
    width = len({position for row in head for position in row.filled()})
    for position, row in enumerate(head):
        filled = row.filled()
        is_comment = row.cells[0].startswith("#") and len(filled) < width - 1
        if len(filled) >= min(width, _TITLE_CELLS + 1) and not is_comment:
            return position
        lacks_corner = len(filled) == width - 1 and (filled[0] > 0 or len(row.cells) < width)
        if lacks_corner and row.line + 1 in (below.line for below in head):
            return position
    return 0
