"""Posterior predictive checks: do replicates of each column look like the column?"""

import numpy as np
import pandas as pd

from torchfa.posterior.cases import Cases
from torchfa.posterior.prediction import Predictor

_STATISTICS = ["mean", "sd", "skewness", "kurtosis", "zeros"]


def p_values(predictor: Predictor, cases: Cases, draws: int) -> pd.DataFrame:
    """The share of replicates whose statistic is above the data's; ties count half."""
    data = cases.table.to_numpy(np.float64)
    seen = ~np.isnan(data)
    blocks = predictor.replicate_blocks(cases, draws)
    replicated = np.concatenate([_statistics(block, seen) for block in blocks])
    found = _statistics(data[None], seen)
    above = np.where(np.isclose(replicated, found, atol=0), 0.5, replicated > found)
    return pd.DataFrame(above.mean(0), cases.table.columns, _STATISTICS)


def _statistics(tables: np.ndarray, seen: np.ndarray) -> np.ndarray:
    def average(values: np.ndarray) -> np.ndarray:
        return values.mean(1, where=seen, keepdims=True)

    deviations = tables - (mean := average(tables))
    spread = np.sqrt(average(deviations**2))
    white = deviations / np.where(spread > 0, spread, 1)
    squares = white * white
    shape = [average(squares * white), average(squares * squares), average(tables == 0)]
    return np.concatenate([mean, spread, *shape], 1).swapaxes(1, 2)
