"""Tables in files."""

import re
import tempfile
from pathlib import Path

import pandas as pd

_SNIFFED_LINES = 30
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*")
_ID_HEADER = re.compile(r"unnamed: 0|(.*[ ._])?(id|index|row|rownames|sample|date|year|time)", re.I)


def writable_folder(folder: str | Path, purpose: str) -> Path:
    """Make `folder`, and find out now, not after the run, whether it takes a file."""
    folder = Path(folder).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise type(error)(
            f"Cannot write {purpose} to the folder '{folder}': {error.strerror}. Choose another."
        ) from None
    return folder


def read_table(
    path: Path, index_column: str | None = None, decimal: str = ".", encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """A CSV file with a header. `index_column` names the rows; "none" says that none does."""
    import clevercsv

    try:
        with path.open(encoding=encoding) as file:
            head = "".join(line for line, _ in zip(file, range(_SNIFFED_LINES), strict=False))
        dialect = clevercsv.Sniffer().sniff(head, delimiters=",;\t| ") if head.strip() else None
        separator = (dialect and dialect.delimiter) or ","
        table = pd.read_csv(path, sep=separator, decimal=decimal, encoding=encoding)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as 'CSV UTF-8', or pass --encoding."
        ) from None
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise ValueError(f"{path} is not a table with one header row: {error}") from None

    for name, column in table.select_dtypes(exclude="number").items():
        if decimal == "." and column.astype(str).str.fullmatch(_DECIMAL_COMMA).any():
            raise ValueError(
                f"Column {name!r} of {path} has commas in its numbers. If they are decimal "
                "commas, pass --decimal , and otherwise save it without thousands separators."
            )
    if index_column is None and isinstance(table.index, pd.RangeIndex):
        index_column = table.columns[0] if _names_rows(table.iloc[:, 0]) else None
    if index_column in (None, "none"):
        return table
    if index_column not in table:
        raise ValueError(f"{path} has no column {index_column!r} to take row names from.")
    return table.set_index(index_column)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file in which a spreadsheet takes no label for a formula."""

    def as_text(label: object) -> object:
        return f"'{label}" if isinstance(label, str) and label[:1] in tuple("=+-@\t\r") else label

    names = [as_text(name) for name in table.index.names]
    table.rename(index=as_text, columns=as_text).to_csv(path, index_label=names)


def _names_rows(column: pd.Series) -> bool:
    if _ID_HEADER.fullmatch(str(column.name)):
        return True
    if pd.api.types.is_integer_dtype(column):
        return column.is_unique and column.is_monotonic_increasing
    return bool(pd.to_numeric(column.dropna(), errors="coerce").isna().mean() > 0.5)
