"""The text of a cell, as a label or as a number."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

MISSING = frozenset({"", ".", "na", "n/a", "#n/a", "<na>", "nan", "null"})
TEXT = -np.finfo(float).max  # stands for a cell that is no number; NaN is a missing one

_LOGICAL = {"true": 1.0, "false": 0.0}
_AMOUNT = re.compile(r"\W*(\d{1,3}([, '.]\d{3})+|\d+)([.,]\d*)?([eE][-+]?\d+)?\W*")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?"),
}
# Each is searched for in a row's cells, one to a line.
_WITH_COMMA = re.compile(r"^ *[-+\u2212]?[\d. \xa0\u202f]*,\d[\d,.]*(e[-+]?\d+)? *$", re.M | re.I)
_WITH_POINT = re.compile(r"^ *[-+\u2212]?[\d,]*\.\d+(,\d+)?(e[-+]?\d+)? *$", re.M | re.I)


def label(cell: object) -> str:
    """One spelling for labels that look alike, so that they match between files."""
    return unicodedata.normalize("NFC", str(cell).replace("\0", "").strip())


def are_amounts(cells: Collection[object]) -> bool:
    """Whether most cells are meant as numbers, if only in such forms as (5.2), 12% or $3."""
    return 2 * sum(bool(_AMOUNT.fullmatch(str(cell))) for cell in cells) > len(cells)


@dataclass(frozen=True)
class Notation:
    """How a file writes numbers. `grouped` allows the other mark between thousands."""

    decimal: str = "."
    grouped: bool = False

    @classmethod
    def infer(cls, rows: Callable[[], Iterable[list[str]]], semicolons: bool) -> "Notation":
        """The one notation that fits every number in `rows`; 1,234 alone fits two."""

        def numbers(mark: str, pattern: re.Pattern) -> Iterable[str]:
            texts = (text for row in rows() if mark in (text := "\n".join(row)))
            return (match[0].strip() for text in texts for match in pattern.finditer(text))

        comma = next(iter(numbers(",", _WITH_COMMA)), None)
        if comma is None and not semicolons:
            return cls()
        point = next(iter(numbers(".", _WITH_POINT)), None)
        if comma is None:
            if point is None or not all(map(_GROUPED[","].fullmatch, numbers(".", _WITH_POINT))):
                return cls()
        elif point is None and not all(map(_GROUPED["."].fullmatch, numbers(",", _WITH_COMMA))):
            return cls(",")
        examples = " and ".join(map(repr, dict.fromkeys(filter(None, (comma, point)))))
        raise ValueError(
            f"numbers such as {examples} leave the decimal mark in doubt. Pass --decimal . or "
            "--decimal , and the other mark is taken to separate thousands."
        )

    def numbers(self, cells: Iterable[object]) -> np.ndarray:
        """Each cell's number: NaN if it is missing, and TEXT if it is none."""
        return np.fromiter(map(self.number, cells), float)

    def is_text(self, cells: Iterable[object]) -> bool:
        """Whether most of the cells are."""
        return bool((self.numbers(cells) == TEXT).mean() > 0.5)

    def number(self, cell: object) -> float:
        if not isinstance(cell, str):
            return float(cell) if isinstance(cell, float | int | np.number) else TEXT
        try:
            return self._plain(cell)
        except ValueError:
            text = unicodedata.normalize("NFKC", label(cell)).replace("\u2212", "-").lower()
        if text in MISSING or text in _LOGICAL:
            return _LOGICAL.get(text, math.nan)
        if _GROUPED[self.decimal].fullmatch(text):
            text = re.sub(f"[^-\\d{self.decimal}]" if self.grouped else "[ ']", "", text)
        try:
            return self._plain(text)
        except ValueError:
            return TEXT

    def _plain(self, text: str) -> float:
        if "_" in text or (self.decimal == "," and "." in text):  # float() would take both
            raise ValueError(text)
        return float(text if self.decimal == "." else text.replace(",", "."))
