"""Effective samples per second of default SIS, FlexMSFA and BeG fits."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torchfa
from benchmarks.birds import Birds
from benchmarks.flexmsfa import Scenario, Studies, ovarian
from benchmarks.measure import report, timed_fit
from examples import beg_tools
from torchfa.priors import SIS, BeG, FlexMSFA


def cases(seed: int, folder: Path | None) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, shape, density in [
        ("sparse", (300, 100, 10), 0.25),
        ("dense", (300, 100, 10), 1.0),
        ("sparse", (100, 2000, 6), 0.25),
    ]:
        data = torchfa.simulate(*shape, density=density, seed=seed).data
        yield f"SIS, {name}, {shape[0]} x {shape[1]}", {"data": data, "prior": SIS()}
    for scenario in (Scenario("overlap", 100, 30), Scenario("two each", 200, 60, 4, 6)):
        studies = Studies.draw(scenario, seed)
        yield f"FlexMSFA, {scenario}", {"data": studies.data, "prior": FlexMSFA(studies.group)}
    for factors, rows in [(4, 100), (5, 400)]:
        data = beg_tools.simulate(seed, factors, rows=rows)[0]
        yield f"BeG, {rows} rows, {factors} factors", {"data": data, "prior": BeG(factors)}
    if folder:
        birds, (genes, study) = Birds(folder), ovarian(folder)
        side = {"prior": birds.priors["sis"], "covariates": birds.covariates}
        yield "SIS, birds", {"data": birds.presence, **side}
        yield "FlexMSFA, ovarian", {"data": genes, "prior": FlexMSFA(study)}


def measure(name: str, settings: dict[str, Any], seed: int) -> dict:
    posterior, sampling, seconds = timed_fit(**settings, seed=seed, device="cpu")
    table = posterior.diagnostics()
    return {
        "case": name,
        "ESS/s": table["ess_bulk"].median() / sampling,
        "least ESS/s": table["ess_bulk"].min() / sampling,
        "R-hat": table["r_hat"].max(),
        "whole fit s": seconds,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data")
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    found = cases(options.seed, options.data)
    report("Default fits", (measure(*case, options.seed) for case in found))
