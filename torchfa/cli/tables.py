"""The files and columns that the options name, as the tables that `fit` takes."""

import argparse
import difflib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pandas.api import types

from torchfa.cli.console import say
from torchfa.data.reading import Form, read_table
from torchfa.data.reading.checks import check_side_table, check_variables
from torchfa.data.table import listing

_PER_ROW = ("covariates", "offset", "groups")


class Tables:
    """`data` holds the variables, and `side` the covariates, offset, groups and meta if given."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._seen: set[str] = set()
        sources = {role: words for role in _PER_ROW if (words := getattr(options, role))}
        within = {role: words for role, words in sources.items() if not _is_file(words[0])}
        named = [word for words in within.values() for word in words]
        group_names = options.groups if "groups" in within else options.groups[1:]
        self._form = Form(
            options.encoding,
            options.decimal,
            claimed=_mentioned([*options.drop, *options.keep, *options.categorical]),
            categorical=frozenset([*options.categorical, *group_names[:1]]),
        )
        data_form = replace(
            self._form,
            header=options.header,
            sheet=options.sheet,
            index_column=options.index_col,
            transpose=options.transpose,
            not_samples=lambda table: self._present(table, options.drop),
            claimed=self._form.claimed | _mentioned(named),
        )
        whole = read_table(options.data, data_form, say)
        self.side = {
            role: self._checked(whole[_columns(whole, words, f"--{role}")], options.data)
            for role, words in within.items()
        }
        taken = [name for table in self.side.values() for name in table.columns]
        self.data = self._without_dropped(whole).drop(columns=taken, errors="ignore")
        check_variables(self.data, options.data, self._kept(self.data))

        for role in (role for role in sources if role not in within):
            self.side[role] = self._side_file(role, self.data.index)
        if options.meta:
            self.side["meta"] = self._side_file("meta", self.data.columns)
        for role, table in self.side.items():
            say(f"{role.capitalize()}: {listing(table.columns)}.")
        self._refuse_unknown_names()

    def likelihood(self) -> str | dict[object, str]:
        """A bare name serves the columns that have none of their own."""
        pairs = [word.rpartition("=")[::2] for word in self._options.likelihood]
        general = [name for column, name in pairs if not column] or ["auto"]
        if len(general) > 1:
            raise ValueError("--likelihood takes one name for all, and COLUMN=NAME for exceptions.")
        special = {
            label: name
            for column, name in pairs
            if column
            for label in _columns(self.data, [column], "--likelihood")
        }
        return dict.fromkeys(self.data.columns, general[0]) | special if special else general[0]

    def setting(self, path: Path) -> pd.DataFrame:
        """A table that is passed to the prior as it stands."""
        return read_table(path, self._form, say)

    def _side_file(self, role: str, labels: pd.Index) -> pd.DataFrame:
        first, *words = getattr(self._options, role)
        path = Path(first)
        form = replace(self._form, claimed=self._form.claimed | _mentioned(words))
        table = read_table(path, form, say, labels)
        if words:
            table = table[_columns(table, words, f"--{role}")]
        elif role == "groups" and table.shape[1] == 1:  # only now is it known which column is text
            codes = form.categorical | {str(table.columns[0])}
            self._form = replace(self._form, categorical=codes)
            table = read_table(path, replace(form, categorical=codes), lambda _: None, labels)
        table = self._checked(table, path)
        if _is_labelled(labels) and _is_labelled(table.index):
            return table
        unnamed = path if _is_labelled(labels) else self._options.data
        if len(table) != len(labels):
            raise ValueError(
                f"{path} has {len(table)} rows where {len(labels)} are needed, and {unnamed} has "
                "no names to join them by. Put the same names in both files."
            )
        say(f"{path.name}: rows are matched by position, as {unnamed.name} has no names for them.")
        return table.set_axis(labels)

    def _checked(self, table: pd.DataFrame, path: Path) -> pd.DataFrame:
        table = self._without_dropped(table)
        if table.columns.empty:
            raise ValueError(f"{path} has no column left to use, beside its row names.")
        codes = [name for name in table.columns if str(name) in self._form.categorical]
        self._present(table, self._options.categorical)
        kept = {*self._kept(table), *self._options.categorical}
        # Numbers that stand for groups are text by design, and no slip.
        numbered = [name for name in codes if _holds_only_codes(table[name])]
        check_side_table(table.drop(columns=numbered), path, kept)
        return table.astype(dict.fromkeys(codes, "category"))

    def _without_dropped(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.drop(columns=self._present(table, self._options.drop))

    def _kept(self, table: pd.DataFrame) -> set[str]:
        return {str(name) for name in self._present(table, self._options.keep)}

    def _present(self, table: pd.DataFrame, words: list[str]) -> list:
        """The columns of `table` among `words`, which may also speak of other files."""
        found = {word: _matches(table, word) for word in words}
        self._seen.update(word for word, names in found.items() if names)
        return [name for names in found.values() for name in names]

    def _refuse_unknown_names(self) -> None:
        for option in ("drop", "keep", "categorical"):
            if unknown := [w for w in getattr(self._options, option) if w not in self._seen]:
                raise ValueError(
                    f"--{option} names {listing(unknown)}, which is not a column in use."
                )


def _is_file(word: str) -> bool:
    return Path(word).exists() and not Path(word).is_dir()


def _is_labelled(labels: pd.Index) -> bool:
    return not types.is_integer_dtype(labels)


def _holds_only_codes(column: pd.Series) -> bool:
    return bool(column.dropna().astype(str).str.match(r"-?\d").all())


def _mentioned(words: Iterable[str]) -> frozenset[str]:
    return frozenset(part for word in words for part in (word, *word.split(":")))


def _matches(table: pd.DataFrame, word: str) -> list:
    """The columns that a name, or a range FIRST:LAST, stands for."""
    positions = {str(name): position for position, name in enumerate(table.columns)}
    ends = [word] if word in positions else word.split(":", 1)
    if not all(end in positions for end in ends):
        return []
    places = [positions[end] for end in ends]
    return list(table.columns[min(places) : max(places) + 1])


def _columns(table: pd.DataFrame, words: list[str], option: str) -> list:
    found = {word: _matches(table, word) for word in words}
    for word, names in found.items():
        if not names:
            close = difflib.get_close_matches(word, map(str, table.columns), 1)
            hint = "Did you mean {}?" if close else "The columns are {}."
            raise ValueError(
                f"{option} names {word!r}, but there is no such column or file. "
                + hint.format(listing(close or table.columns))
            )
    return list(dict.fromkeys(name for names in found.values() for name in names))
