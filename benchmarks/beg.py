"""BeG's recovery, mixing and time: `python -m benchmarks.beg [STUDY ...] [--data FOLDER]`.

The study "jasper" needs FOLDER/jasper_ridge, laid out as examples/beg_jasper.py describes.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import torchfa
from benchmarks.measure import report, timed_fit
from examples import beg_tools as tools
from torchfa.priors import BeG

SEEDS = range(1000, 1010)  # no default was chosen on these


def measure(data: pd.DataFrame, truth: np.ndarray, prior: BeG, **settings: int) -> dict:
    posterior, sampling, seconds = timed_fit(data, prior, **settings)
    diagnostics = posterior.diagnostics()
    vertices = diagnostics.filter(like="vertices", axis=0)["ess_bulk"]
    return {
        "count": posterior.n_factors,
        "RMSE": tools.rmse(posterior.scores().to_numpy(), truth),
        "R-hat": diagnostics["r_hat"].max(),
        "converged": posterior.converged,
        "ESS/s": vertices.median() / sampling,
        "least ESS/s": vertices.min() / sampling,
        "seconds": seconds,
    }


def recover(factors: int, capacity: int, sparse: bool = False, **settings: int) -> pd.DataFrame:
    rows = []
    for seed in SEEDS:
        data, (truth, _) = tools.simulate(seed, factors, sparse=sparse)
        rivals = {"NMF": tools.nmf(data, factors), "VCA": tools.vca(data, factors)}
        rows.append(
            measure(data, truth, BeG(max_factors=capacity), seed=seed, **settings)
            | {name: tools.rmse(each.proportions, truth) for name, each in rivals.items()}
        )
    return pd.DataFrame(rows)


def paper() -> None:
    table = recover(4, 9)
    report("The paper's design, 4 of 9 at 20 dB, with every default", table.to_dict("records"))
    report("Means", [table.mean().to_dict()])


def designs() -> None:
    for factors, capacity, sparse in ((3, 6, False), (6, 9, False), (4, 9, True), (6, 9, True)):
        short = {"warmup": 450, "draws": 40} if sparse else {"draws": 100}
        table = recover(factors, capacity, sparse, **short)
        row = {"counted": (table["count"] == factors).sum(), "worst RMSE": table["RMSE"].max()}
        title = f"{factors} of {capacity}{', sparse' * sparse}, {len(SEEDS)} seeds, {short}"
        report(title, [row | table[["RMSE", "NMF", "VCA"]].mean().to_dict()])


def quiet() -> None:
    rows = []
    for seed in SEEDS[:3]:
        data, (truth, _) = tools.simulate(seed, decibels=40)
        rows.append(measure(data, truth, BeG(), seed=seed))
    report("4 of 9 at 40 dB", rows)


def genome() -> None:
    rows = []
    for factors, prior in ((4, BeG(max_factors=9)), (9, BeG(n_factors=9))):
        data, (truth, _) = tools.simulate(SEEDS[0], factors, rows=108, genes=22283)
        rows.append({"prior": repr(prior)} | measure(data, truth, prior, seed=0))
    report("108 x 22283", rows)


def jasper() -> None:
    folder = arguments.data / "jasper_ridge"
    pixels, truth = (
        pd.read_csv(folder / name, index_col=0) for name in ("pixels.csv.gz", "abundances.csv")
    )
    report("Jasper Ridge, all pixels", [measure(pixels, truth.to_numpy(), BeG(4), seed=0)])


if __name__ == "__main__":
    studies = {study.__name__: study for study in (paper, designs, quiet, genome, jasper)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(studies), help=", ".join(studies))
    parser.add_argument("--data", type=Path, default="data")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    for name in arguments.studies:
        studies[name]()
