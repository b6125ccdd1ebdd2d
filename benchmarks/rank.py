"""How often the default fit finds the true number of factors."""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

import torchfa
from benchmarks.measure import report

EVEN = [(100, 20, 5), (100, 100, 15), (250, 16, 4), (250, 128, 16), (100, 1000, 8), (2000, 50, 5)]
NOISE_ONLY = [(100, 20, 0), (100, 1000, 0), (2000, 50, 0)]
DECAYING = [(250, 50, 6), (100, 300, 6)]


def table(shape: tuple[int, int, int], seed: int, own_units: bool) -> pd.DataFrame:
    loading_sd = 1.5 * 0.7 ** np.arange(shape[2]) if shape in DECAYING else 1.0
    data = torchfa.simulate(*shape, loading_sd=loading_sd, seed=seed).data
    units = 10 ** np.random.default_rng([seed, 1]).uniform(-4, 4, shape[1])
    return data * units + 1e6 if own_units else data


def study(prior: str, seeds: range, draws: int) -> Iterator[dict]:
    """Odd seeds put each column in its own units, from 1e-4 to 1e4, with an offset of 1e6."""
    for shape in EVEN + NOISE_ONLY + DECAYING:
        fits = (
            torchfa.fit(
                table(shape, seed, seed % 2 == 1), prior, draws=draws, seed=seed, progress=False
            )
            for seed in seeds
        )
        found, converged = np.array([(each.n_factors, each.converged) for each in fits]).T
        right = (found == shape[2]).mean()
        yield {"shape": shape, "right": right, "converged": converged.mean(), "found": str(found)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prior", default="cusp")
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 106], metavar=("FROM", "TO"))
    parser.add_argument("--draws", type=int, default=1000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    report(options.prior, study(options.prior, range(*options.seeds), options.draws))
