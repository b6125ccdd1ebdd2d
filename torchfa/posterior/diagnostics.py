"""R-hat and effective sample size (Vehtari et al., 2021), and the verdict that rests on them."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

LARGEST_R_HAT = 1.05
LEAST_ESS = 100
MOST_ENTRIES = 200


class ConvergenceWarning(UserWarning):
    """The draws should not be trusted yet."""


def diagnose(draws: np.ndarray, most: int | None = None) -> pd.DataFrame:
    """`r_hat` and `ess_bulk` for each entry of draws (chain, draw, ...); NaN if it is constant.

    The index is the flat position of the entry. `most` asks for a fixed sample of the entries.
    """
    from arviz_stats.base import array_stats

    entries = np.sort(np.random.default_rng(0).permutation(draws[0, 0].size)[:most])
    series = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)[entries]
    if len(draws) == 1:  # the halves of a lone chain can still be compared
        series = series[..., draws.shape[1] % 2 :].reshape(len(series), 2, -1)
    table = pd.DataFrame(np.nan, entries, ["r_hat", "ess_bulk"])
    moving = (series != series[:, :1, :1]).any((1, 2))
    if series.shape[-1] >= 4 and moving.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # a constant chain: R-hat is infinite
            table.loc[moving, "r_hat"] = array_stats.rhat(series[moving])
            table.loc[moving, "ess_bulk"] = array_stats.ess(series[moving], method="bulk")
    return table


def failures(table: pd.DataFrame) -> list[str]:
    """What keeps a fit from counting as converged."""
    r_hat, ess = table["r_hat"].dropna(), table["ess_bulk"].dropna()
    if r_hat.empty:
        return ["there are too few draws to tell"]
    found = []
    if r_hat.max() >= LARGEST_R_HAT:
        found.append(f"R-hat is {r_hat.max():.3f} for {r_hat.idxmax()} (limit {LARGEST_R_HAT})")
    if ess.min() < LEAST_ESS:
        found.append(f"ESS is {ess.min():.0f} for {ess.idxmin()} (at least {LEAST_ESS} needed)")
    return found


def entry_labels(name: str, draws: xr.DataArray, positions: Sequence[int]) -> list[str]:
    """Labels such as `coefficients[x1, intercept]`, for flat positions within one draw."""
    if draws.ndim == 2:
        return [name]
    places = zip(draws.dims[2:], np.unravel_index(positions, draws.shape[2:]), strict=True)
    entries = zip(*(draws[axis].values[at] for axis, at in places), strict=True)
    return [f"{name}[{', '.join(map(str, entry))}]" for entry in entries]
