"""Rank and coverage on simulated probit, ordinal, count and incomplete tables; false factors."""

import argparse
import warnings
from collections.abc import Iterator

import numpy as np

import torchfa
from benchmarks.measure import report

KINDS = {"probit": (1.0, 0.0), "ordinal": (1.0, 0.0), "count": (0.6, 0.0), "gaussian": (1.0, 0.3)}


def recovery(prior: str, seeds: range, draws: int) -> Iterator[dict]:
    """500 rows, 50 variables, 4 factors whose loadings' sd falls from 1 to 0.6, 3 covariates."""
    for likelihood, (scale, missing) in KINDS.items():
        found, covered, seconds, pairs = [], [], [], np.triu_indices(50, 1)
        for seed in seeds:
            truth = torchfa.simulate(
                500,
                50,
                4,
                loading_sd=scale * np.linspace(1, 0.6, 4),
                noise_sd=scale,
                likelihood=likelihood,
                n_covariates=3,
                missing=missing,
                seed=seed,
            )
            posterior = torchfa.fit(
                truth.data,
                prior,
                likelihood=likelihood,
                covariates=truth.covariates,
                draws=draws,
                seed=seed,
                progress=False,
            )
            lower, upper = posterior.interval("correlation")
            inside = (lower < truth.correlation) & (truth.correlation < upper)
            found.append(posterior.n_factors)
            covered.append(inside.to_numpy()[pairs].mean())
            seconds.append(posterior.to_datatree().attrs["seconds"])
        yield {
            "likelihood": likelihood,
            "missing": missing,
            "factors": str(found),
            "90% intervals cover": np.mean(covered),
            "seconds": np.mean(seconds),
        }


def false_factors(prior: str, draws: int) -> Iterator[dict]:
    for likelihood, shape, sets in [("gaussian", (100, 20), 20), ("probit", (137, 50), 5)]:
        tables = (
            torchfa.simulate(*shape, 0, likelihood=likelihood, seed=100 + s).data
            for s in range(sets)
        )
        fits = (torchfa.fit(data, prior, draws=draws, seed=0, progress=False) for data in tables)
        false = sum(posterior.n_factors > 0 for posterior in fits)
        yield {
            "likelihood": likelihood,
            "shape": shape,
            "with a false factor": f"{false} of {sets}",
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prior", default="cusp")
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 110], metavar=("FROM", "TO"))
    parser.add_argument("--draws", type=int, default=250)
    options = parser.parse_args()
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    if seeds := range(*options.seeds):
        report(options.prior, recovery(options.prior, seeds, options.draws))
    report("pure noise", false_factors(options.prior, options.draws))
