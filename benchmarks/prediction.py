"""loo beside true leave-one-out refits, and the coverage of predictive intervals."""

import warnings
from collections.abc import Iterator

import numpy as np

import torchfa
from benchmarks.measure import report


def leave_one_out(rows: int = 50) -> Iterator[dict]:
    data = torchfa.simulate(rows, 6, 1, seed=100).data
    posterior = torchfa.fit(data, seed=0, progress=False)
    refits = torchfa.cross_validate(data, folds=rows, warmup=100, draws=150, seed=0, progress=False)
    for score in (refits, posterior.loo(), posterior.waic(), posterior.lpml()):
        gap = (score.pointwise - refits.pointwise).abs().max()
        yield {
            "estimate": score.pointwise.name,
            "total": f"{score:.2f}",
            "largest gap in a row": gap,
        }


def coverage() -> Iterator[dict]:
    """A quarter of the cells are hidden, in 200 fitted rows and 200 new ones."""
    for seed in range(100, 105):
        full = torchfa.simulate(400, 30, 4, seed=seed).data
        hidden = np.random.default_rng([seed, 1]).random(full.shape) < 0.25
        given = full.mask(hidden)
        posterior = torchfa.fit(given[:200], draws=250, seed=seed, progress=False)
        ends = np.concatenate([posterior.predict_interval(rows) for rows in (None, given[200:])], 1)
        inside = (ends[0] < full.to_numpy()) & (full.to_numpy() < ends[1])
        yield {
            "fitted rows": inside[:200][hidden[:200]].mean(),
            "new rows": inside[200:][hidden[200:]].mean(),
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    report("log density", leave_one_out())
    report("90% predictive intervals cover", coverage())
