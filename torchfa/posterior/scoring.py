"""Estimates of how well a fit predicts a new row, from log densities (draw, row).

All are sums over rows of a log predictive density, so higher is better.
"""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

_LARGEST_PARETO_K = 0.7


class Score(float):
    """A total log predictive density, with its `se` and its `pointwise` terms.

    `pareto_k` comes with `loo`: above 0.7, that row's term is unreliable.
    """

    pointwise: pd.Series
    pareto_k: pd.Series | None

    def __new__(cls, pointwise: pd.Series, pareto_k: pd.Series | None = None) -> Self:
        score = super().__new__(cls, pointwise.sum())
        score.pointwise, score.pareto_k = pointwise, pareto_k
        return score

    def __reduce__(self) -> tuple:
        return type(self), (self.pointwise, self.pareto_k)

    @property
    def se(self) -> float:
        return float(np.sqrt(len(self.pointwise)) * self.pointwise.std())

    def __repr__(self) -> str:
        terms = self.pointwise
        return f"{self:.1f} ({terms.name}, se {self.se:.1f}, {terms.mean():.3f} a row)"


def log_mean(log_values: np.ndarray) -> np.ndarray:
    return logsumexp(log_values, 0) - np.log(len(log_values))


def lpml(log_density: np.ndarray, rows: pd.Index) -> Score:
    return Score(pd.Series(-log_mean(-log_density), rows, name="lpml"))


def waic(log_density: np.ndarray, rows: pd.Index) -> Score:
    return Score(pd.Series(log_mean(log_density) - log_density.var(0), rows, name="waic"))


def loo(log_density: np.ndarray, rows: pd.Index) -> Score:
    from arviz_stats.base import array_stats

    if len(log_density) < 50:
        raise ValueError(f"loo needs at least 50 draws in all, and there are {len(log_density)}.")
    moving = np.ptp(log_density, 0) > 1e-9  # an empty row has the same density in every draw
    terms, pareto_k = log_density[0].copy(), np.zeros(len(rows))
    log_weights, pareto_k[moving] = array_stats.psislw(log_density.T[moving])
    terms[moving] = logsumexp(log_weights + log_density.T[moving], 1) - logsumexp(log_weights, 1)
    if unreliable := int((pareto_k > _LARGEST_PARETO_K).sum()):
        warnings.warn(
            f"loo is unreliable for {unreliable} of {len(rows)} rows (Pareto k over 0.7), and then "
            "too hopeful. torchfa.cross_validate has no such limit.",
            stacklevel=3,
        )
    return Score(pd.Series(terms, rows, name="loo"), pd.Series(pareto_k, rows, name="pareto_k"))


def compare(fits: Mapping[str, Any]) -> pd.DataFrame:
    """Rank posteriors by `loo`, or rank scores, best first. All must be of the same rows."""
    scores = {name: each if isinstance(each, Score) else each.loo() for name, each in fits.items()}
    best = max(scores.values())
    rows = {}
    for name, score in scores.items():
        if not score.pointwise.index.equals(best.pointwise.index):
            raise ValueError(f"{name!r} was scored on other rows than the rest. Use the same data.")
        gap = Score(score.pointwise - best.pointwise.to_numpy())
        rows[name] = [float(score), score.se, float(gap), gap.se]
        rows[name].append(
            0 if score.pareto_k is None else (score.pareto_k > _LARGEST_PARETO_K).sum()
        )
    table = pd.DataFrame(rows, ["elpd", "se", "difference", "difference_se", "unreliable_rows"]).T
    return table.sort_values("elpd", ascending=False)
