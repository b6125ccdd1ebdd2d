"""Each column's likelihood, as the interval in which it puts each cell's latent value."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from torchfa.data.table import listing, refuse_cells, refuse_columns

LIKELIHOODS = ("gaussian", "probit", "ordinal", "count")
MOST_LEVELS = 30


def choose_likelihoods(table: pd.DataFrame, likelihood: Any) -> np.ndarray:
    """The name of each column's likelihood, after a check that its values suit it."""
    if isinstance(likelihood, Mapping | pd.Series):
        if unknown := [label for label in dict(likelihood) if label not in table.columns]:
            raise ValueError(f"likelihood names {listing(unknown)}, but data has no such column.")
        names = np.array([likelihood.get(label, "auto") for label in table.columns], object)
    elif isinstance(likelihood, str):
        names = np.full(table.shape[1], likelihood, object)
    else:
        raise TypeError("likelihood must be a name, or a mapping from column to name.")
    if unknown := list(set(names) - {"auto", *LIKELIHOODS}):
        raise ValueError(
            f"Unknown likelihood {listing(unknown)}. Choose from: {listing(LIKELIHOODS)}."
        )

    values, drop = table.to_numpy(), "Drop what carries no information"
    missing = np.isnan(values)
    refuse_columns(table, missing.all(0), "Every cell is empty", drop)
    least, most = np.nanmin(values, 0), np.nanmax(values, 0)
    constant, at_most_two = least == most, ((values == least) | (values == most) | missing).all(0)
    all_or_none = constant & np.isin(most, (0, 1))
    names[(names == "auto") & at_most_two & ~constant] = "probit"
    if (names == "probit").any():
        names[(names == "auto") & all_or_none] = "probit"
    names[names == "auto"] = "gaussian"

    informative = ~constant | (names == "count") | ((names == "probit") & all_or_none)
    refuse_columns(table, ~informative, "The values are constant", drop)
    remedy = "For presence pass `data > 0`; or use 'ordinal' or 'count'"
    refuse_columns(
        table, (names == "probit") & ~at_most_two, "Probit finds over two values", remedy
    )
    refuse_non_counts(table, names)
    return names


def refuse_non_counts(table: pd.DataFrame, likelihoods: np.ndarray) -> None:
    counts = table.loc[:, likelihoods == "count"]
    improper = ((counts < 0) | (counts % 1 > 0)).to_numpy(bool)
    refuse_cells(counts, improper, "is not a count", "Correct it, or use another likelihood")


def find_levels(table: pd.DataFrame, likelihoods: np.ndarray) -> np.ndarray:
    """(variable, level): the sorted values of probit and ordinal columns, padded with NaN."""
    found = {}
    for position in np.flatnonzero(np.isin(likelihoods, ("probit", "ordinal"))):
        values = np.unique(table.iloc[:, position].dropna())
        if len(values) > MOST_LEVELS:
            raise ValueError(
                f"Column {listing([table.columns[position]])} has {len(values)} values, and an "
                f"ordinal one may have {MOST_LEVELS}. Merge some, or use 'count' or 'gaussian'."
            )
        found[position] = values if len(values) > 1 else np.array([0.0, 1.0])
    levels = np.full((table.shape[1], max(map(len, found.values()), default=2)), np.nan)
    for position, values in found.items():
        levels[position, : len(values)] = values
    return levels


class Cells(NamedTuple):
    """A latent value lies in `[lower + cut[level - 1], upper + cut[level]]`, cuts aside for counts.

    `level` is the position among a column's levels, and 0 in other columns and in missing cells.
    """

    lower: np.ndarray
    upper: np.ndarray
    level: np.ndarray


def cell_intervals(values: np.ndarray, likelihoods: np.ndarray, levels: np.ndarray) -> Cells:
    lower, upper = values.astype(np.float64), values.astype(np.float64)
    counted = likelihoods == "count"
    with np.errstate(divide="ignore"):
        lower[:, counted], upper[:, counted] = (
            np.log(lower[:, counted]),
            np.log1p(upper[:, counted]),
        )
    level = np.zeros(values.shape, np.int8)
    for column in levels.T:
        level += values > column
    graded, top = ~np.isnan(levels[:, 0]), (~np.isnan(levels)).sum(1) - 1
    lower[:, graded] = np.where(level == 0, -np.inf, 0)[:, graded]
    upper[:, graded] = np.where(level == top, np.inf, 0)[:, graded]
    lower[np.isnan(values)], upper[np.isnan(values)] = -np.inf, np.inf
    return Cells(lower, upper, level)


def marginal_cuts(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """(variable, cut): where a standard normal is cut to give each column's shares; else NaN."""
    below = np.stack([(values <= column).sum(0) for column in levels.T[:-1]], 1)
    cuts = ndtri((below + 0.5) / ((~np.isnan(values)).sum(0)[:, None] + 1))
    return np.where(np.isnan(levels[:, 1:]), np.nan, cuts)


def count_moments(counts: np.ndarray, offset: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """A rough mean and spread of the latent values behind counts."""
    logs = np.log(counts + 0.5)
    mean, spread = np.nanmean(logs - offset, 0), np.nanstd(logs - offset, 0)
    # Zeros hide the lower tail: match their share, and the mean excess of the other cells.
    positive = (counts > 0).sum(0)
    share = (positive + 0.5) / ((~np.isnan(counts)).sum(0) + 1)
    threshold = -ndtri(share)
    unit_excess = np.exp(-(threshold**2) / 2) / np.sqrt(2 * np.pi) / share - threshold
    tail_spread = (np.where(counts > 0, logs, 0).sum(0) + 0.4) / (positive + 1) / unit_excess
    tail_mean = -threshold * tail_spread - (offset + np.zeros_like(logs)).mean(0)
    hidden, spread = share < 0.8, np.where(spread > 1e-8, spread, 1)
    return np.where(hidden, tail_mean, mean), np.where(hidden, tail_spread, spread)
