"""What the user says about a file."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

Note = Callable[[str], None]


@dataclass(frozen=True)
class Form:
    """None leaves a choice to the reader.

    Attributes:
        index_column: the column of row names, or "none".
        transpose: whether the file has variables in rows.
        not_samples: picks the columns to leave out before transposing, such as gene symbols.
        claimed: columns that the user has a use for, which are not taken for row names.
        categorical: columns that stay text, even if they hold numbers.
    """

    encoding: str = "utf-8"
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    index_column: str | None = None
    transpose: bool = False
    not_samples: Callable[[pd.DataFrame], list] = lambda table: []
    claimed: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
