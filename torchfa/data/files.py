"""Folders and files to write to."""

import tempfile
from pathlib import Path

import pandas as pd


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


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file in which a spreadsheet takes no label for a formula."""

    def as_text(label: object) -> object:
        return f"'{label}" if isinstance(label, str) and label[:1] in tuple("=+-@\t\r") else label

    names = [as_text(name) for name in table.index.names]
    table.rename(index=as_text, columns=as_text).to_csv(path, index_label=names)
