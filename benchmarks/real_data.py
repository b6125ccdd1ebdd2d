"""Held-out log density and convergence of default fits on public data (see docs/examples.md)."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import torchfa
from benchmarks.measure import report, timed_fit


def tables(folder: Path) -> dict[str, pd.DataFrame]:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(folder / name, index_col=0)

    ovarian = read("ovarian_immune/expression.csv")
    return {
        "bfi": read("bfi/items.csv").dropna(),
        "exchange rates": np.log(read("exchange_rates/rates.csv")).diff().dropna(),
        "ovarian": ovarian[ovarian.pop("study") == "GSE9891"],
    }


def held_out(data: pd.DataFrame, seeds: range) -> Iterator[dict]:
    """Every fourth row is scored under the posterior mean covariance of the others."""
    tested = np.arange(len(data)) % 4 == 0
    data = (data - data[~tested].mean()) / data[~tested].std(ddof=0)
    for prior in ("cusp", "mgp"):
        for seed in seeds:
            posterior, _, seconds = timed_fit(data[~tested], prior, seed=seed)
            density = stats.multivariate_normal(None, posterior.covariance()).logpdf(data[tested])
            yield {
                "prior": prior,
                "factors": posterior.n_factors,
                "log density": f"{density.mean():.2f}",
                "R-hat": posterior.diagnostics()["r_hat"].max(),
                "least ESS": posterior.diagnostics()["ess_bulk"].min(),
                "seconds": seconds,
            }


def single_cells(folder: Path) -> Iterator[dict]:
    """A short fit of raw counts, and how well its scores tell the sorted cell types apart."""
    counts = pd.read_csv(folder / "pbmc_facs/counts.csv.gz", index_col=0)
    cells = pd.read_csv(folder / "pbmc_facs/cells.csv", index_col=0)
    settings = {"likelihood": "count", "chains": 2, "warmup": 200, "draws": 100, "seed": 0}
    posterior, _, seconds = timed_fit(counts, "cusp", offset=np.log(cells.total_umi), **settings)
    accuracy = cross_val_score(KNeighborsClassifier(15), posterior.scores(), cells.subpop).mean()
    r_hat = posterior.diagnostics()["r_hat"]
    yield {
        "factors": posterior.n_factors,
        "R-hat, median": r_hat.median(),
        "largest": r_hat.max(),
        "accuracy": accuracy,
        "seconds": seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 103], metavar=("FROM", "TO"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    for name, data in tables(options.folder).items():
        report(name, held_out(data, range(*options.seeds)))
    report("pbmc", single_cells(options.folder))
