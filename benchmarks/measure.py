"""Timing a sampler, and counting what its draws are worth."""

import itertools
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import torchfa
from benchmarks.baselines import textbook
from torchfa.model.identified import sample_pairs
from torchfa.posterior.diagnostics import diagnose
from torchfa.samplers import State, Sweep

_BATCHES = 8  # in each chain


class Run(NamedTuple):
    """`draws` (chain, draw, quantity) of identified quantities, made in `seconds` after warm-up."""

    draws: np.ndarray
    seconds: float

    def figures(self) -> dict[str, float]:
        table, (chains, sweeps, _) = diagnose(self.draws), self.draws.shape
        return {
            "ms/chain-sweep": 1000 * self.seconds / (chains * sweeps),
            "ESS/s": table["ess_bulk"].median() / self.seconds,
            "least ESS/s": table["ess_bulk"].min() / self.seconds,
            "by batch means": self._batch_mean_ess() / self.seconds,
            "R-hat": table["r_hat"].max(),
        }

    def _batch_mean_ess(self) -> float:
        """A second opinion: a sweep that oscillates can fool an estimate from autocorrelations."""
        draws = self.draws[..., self.draws.std((0, 1)) > 0].astype(np.float64)
        means = np.concatenate([part.mean(1) for part in np.array_split(draws, _BATCHES, 1)])
        return len(means) * np.median(draws.var((0, 1)) / means.var(0, ddof=1))


def timed_fit(data: Any, prior: Any, **settings: Any) -> tuple[torchfa.Posterior, float, float]:
    """The fit, the seconds from the end of warm-up to its return, and the seconds in all."""
    marks = [time.perf_counter()] * 2

    def mark(state: State, sweep: Sweep) -> None:
        if not sweep.stage.sampling:
            marks[1] = time.perf_counter()

    posterior = torchfa.fit(data, prior, progress=False, callbacks=[mark], **settings)
    ended = time.perf_counter()
    return posterior, ended - marks[1], ended - marks[0]


def standardized(data: pd.DataFrame) -> np.ndarray:
    return ((data - data.mean()) / data.std(ddof=0)).to_numpy()


def run_textbook(data: pd.DataFrame, columns: int, warmup: int, sweeps: int) -> Run:
    first, second = sample_pairs(data.shape[1])
    with threadpool_limits(1):
        chain = textbook.mgp(standardized(data), columns, seed=0)
        next(itertools.islice(chain, warmup, None))
        started = time.perf_counter()
        entries = [
            (loadings[first] * loadings[second]).sum(1) + noise[first] * (first == second)
            for loadings, noise in itertools.islice(chain, sweeps)
        ]
        return Run(np.array([entries]), time.perf_counter() - started)


def verdict(value: float, sign: str, target: float) -> str:
    met = value >= target if sign == ">=" else value <= target
    return "not measured" if np.isnan(value) else "met" if met else "MISSED"


def report(title: str, rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    text = table.to_string(index=False, na_rep="", float_format="{:.4g}".format)
    print(f"\n{title}\n{text}", flush=True)
    return table
