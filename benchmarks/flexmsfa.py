"""FlexMSFA on simulated studies and on public data (see docs/flexmsfa.md)."""

import argparse
import resource
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

import torchfa
from benchmarks.measure import report, timed_fit
from torchfa.posterior.gated import GatedPosterior, rv_coefficient
from torchfa.priors import FlexMSFA

SHORT = {"chains": 2, "warmup": 500, "draws": 250}


class Scenario(NamedTuple):
    """`pattern` says where the specific factors act; see `open_gates`."""

    pattern: str
    rows: int
    variables: int
    groups: int = 3
    shared: int = 2
    noise: float = 0.1

    def __str__(self) -> str:
        noise = "" if self.noise == 0.1 else f", noise {self.noise:g}"
        return f"{self.groups}x{self.rows}x{self.variables} {self.pattern}{noise}"


SLIDES = ("own", "none", "unlabelled", "overlap", "half")
TABLES = {
    "small": [Scenario(pattern, 20, 10) for pattern in (*SLIDES, "means")],
    "large": [Scenario(pattern, 100, 30) for pattern in SLIDES],
    "wide": [Scenario(pattern, 15, 100) for pattern in SLIDES],
    "noisy": [Scenario(pattern, 20, 10, noise=1.0) for pattern in SLIDES[:3]],
    "many": [
        Scenario("two each", 50, 60, groups=4, shared=6),
        *(Scenario(pattern, 5, 20, groups=200, noise=1.0) for pattern in ("random", "none")),
    ],
}


def open_gates(scenario: Scenario, group: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(row, specific factor). Unless the pattern says otherwise, each group has one of its own."""
    gates = group[:, None] == np.arange(scenario.groups)
    match scenario.pattern:
        case "none":
            return gates[:, :0]
        case "two each":
            return gates.repeat(2, 1)
        case "random":
            return (random.random((scenario.groups, 2)) < [0.2, 0.5])[group]
        case "overlap":
            gates[:, 0] |= gates[:, 1]
        case "half":
            gates[scenario.rows // 2 :, 0] = False
    return gates


class Studies(NamedTuple):
    data: np.ndarray
    group: np.ndarray
    gates: np.ndarray
    shared: np.ndarray
    specific: np.ndarray
    noise: float

    @classmethod
    def draw(cls, scenario: Scenario, seed: int) -> "Studies":
        random, variables = np.random.default_rng(seed), scenario.variables
        group = np.arange(scenario.groups).repeat(scenario.rows)
        gates = open_gates(scenario, group, random)
        shared = random.normal(size=(variables, scenario.shared))
        specific = random.normal(size=(variables, gates.shape[1]))
        data = random.normal(size=(len(group), scenario.shared)) @ shared.T
        data += (random.normal(size=gates.shape) * gates) @ specific.T
        data += random.normal(size=data.shape) * scenario.noise**0.5
        if scenario.pattern == "means":
            data += random.normal(size=(scenario.groups, variables))[group]
        return cls(data, group, gates, shared, specific, scenario.noise)

    def covariance(self, group: int) -> np.ndarray:
        specific = self.specific * self.gates[self.group == group].mean(0) @ self.specific.T
        return self.shared @ self.shared.T + specific + self.noise * np.eye(len(specific))


def auc(posterior: GatedPosterior, truth: Studies) -> float:
    """Each true factor takes the gates of the specific column closest to it in each draw."""
    if not truth.gates.size:
        return np.nan
    scores = posterior.draws("scores")
    loadings, specific = (
        posterior.draws(name).sel(draw=scores["draw"]).values
        for name in ("loadings", "is_specific")
    )
    size = np.linalg.norm(loadings, axis=2)[..., None] + 1e-30
    cosine = np.abs(loadings.swapaxes(2, 3) @ truth.specific) / size * specific[..., None]
    is_open = (scores.values != 0) & specific[:, :, None]
    chance = np.take_along_axis(is_open, cosine.argmax(2)[:, :, None], 3).mean((0, 1))
    opened, shut = chance[truth.gates], chance[~truth.gates]
    return mannwhitneyu(opened, shut).statistic / (len(opened) * len(shut))


def score(scenario: Scenario, seed: int, **settings: Any) -> dict:
    truth, labelled = Studies.draw(scenario, seed), scenario.pattern != "unlabelled"
    prior = FlexMSFA(truth.group if labelled else None)
    posterior, sampling, seconds = timed_fit(truth.data, prior, seed=seed, **settings)
    counts, table = (posterior.n_factors, posterior.n_specific_factors), posterior.diagnostics()
    loadings, specific = posterior.loadings().to_numpy(), posterior.specific_loadings().to_numpy()

    def fitted(group: int) -> np.ndarray:
        if labelled:
            return posterior.covariance(group).to_numpy()
        shares = posterior.inclusion()[truth.group == group].mean().to_numpy()
        return posterior.covariance().to_numpy() + specific * shares @ specific.T

    true = [truth.covariance(group) for group in range(3)]
    estimates = {
        "": [fitted(group) for group in range(3)],
        "sample ": [np.cov(truth.data[truth.group == group].T) for group in range(3)],
    }
    figures = {"right": counts == (scenario.shared, truth.gates.shape[1]), "counts": counts}
    for name, estimate in estimates.items():
        figures[f"{name}RV"] = np.mean(list(map(rv_coefficient, estimate, true)))
        errors = np.linalg.norm(np.subtract(estimate, true), axis=(1, 2))
        figures[f"{name}error"] = np.mean(errors / np.linalg.norm(true, axis=(1, 2)))
    return figures | {
        "shared RV": rv_coefficient(loadings @ loadings.T, truth.shared @ truth.shared.T),
        "AUC": auc(posterior, truth),
        "R-hat > 1.1": table["r_hat"].max() > 1.1,
        "ESS/s": table["ess_bulk"].median() / sampling,
        "seconds": seconds,
    }


def recovery(scenarios: list[Scenario], seeds: range, **settings: Any) -> Iterator:
    """Medians over seeds, but for the two columns that count seeds."""
    for scenario in scenarios:
        runs = pd.DataFrame([score(scenario, seed, **settings) for seed in seeds])
        missed = " ".join(f"{d},{k}" for d, k in runs.pop("counts")[~runs["right"]])
        counted = runs[["right", "R-hat > 1.1"]].sum()
        yield {"scenario": str(scenario), **runs.median(), **counted, "missed as": missed}


def run_figures(posterior: GatedPosterior, sampling: float, seconds: float) -> dict[str, Any]:
    table = posterior.diagnostics()
    return {
        "factors": f"{posterior.n_factors}, {posterior.n_specific_factors}",
        "median R-hat": table["r_hat"].median(),
        "largest R-hat": table["r_hat"].max(),
        "median ESS": table["ess_bulk"].median(),
        "least ESS": table["ess_bulk"].min(),
        "ESS/s": table["ess_bulk"].median() / sampling,
        "seconds": seconds,
    }


def ovarian(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    genes = pd.read_csv(folder / "ovarian_immune/expression_4studies.csv", index_col=0)
    return genes.drop(columns="study"), genes["study"]


def held_out(folder: Path, seed: int) -> Iterator[dict]:
    """Log density per row of every fourth ovarian sample, under a fit to the others."""
    genes, study = ovarian(folder)
    tested = np.arange(len(genes)) % 4 == 0
    train, test = genes[~tested], genes[tested]
    settings = {**SHORT, "seed": seed, "progress": False}
    separate = pd.concat(
        torchfa.fit(rows, **settings).log_predictive(test[study[tested] == name])
        for name, rows in train.groupby(study)
    )
    densities = {
        "CUSP for each study": separate,
        "pooled CUSP, study means": torchfa.fit(train, covariates=study, **settings).log_predictive(
            test, study
        ),
    }
    for specific_to in ("one group", "groups", "samples"):
        posterior = torchfa.fit(train, FlexMSFA(study, specific_to=specific_to), **settings)
        densities[f"FlexMSFA, {specific_to}"] = posterior.log_predictive(test, groups=study)
    for model, density in densities.items():
        gain = density - separate
        yield {"model": model, "log density": density.mean(), "gain": gain.mean(), "se": gain.sem()}


def ovarian_fit(folder: Path, seed: int) -> Iterator[dict]:
    genes, study = ovarian(folder)
    yield run_figures(*timed_fit(genes, FlexMSFA(study), seed=seed))


def birds(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    counts = pd.read_csv(folder / "finnish_birds/counts.csv", index_col=0)
    return counts > 0, pd.read_csv(folder / "finnish_birds/sites.csv", index_col=0)["Route"]


def bird_fit(folder: Path, seed: int) -> Iterator[dict]:
    present, route = birds(folder)
    yield run_figures(*timed_fit(present, FlexMSFA(route), seed=seed))


def many_rows(seed: int) -> Iterator[dict]:
    """A short run, but with draws enough for the stored scores to fill their memory budget."""
    truth = Studies.draw(Scenario("own", 5000, 30, groups=4), seed)
    figures = run_figures(
        *timed_fit(truth.data, FlexMSFA(truth.group), warmup=100, draws=400, seed=seed)
    )
    yield {**figures, "peak GiB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    public = {"held-out": held_out, "ovarian": ovarian_fit, "birds": bird_fit}
    parser.add_argument("studies", nargs="+", choices=[*TABLES, *public, "rows"])
    parser.add_argument("--data", type=Path, default=Path("data"), help="the public data sets")
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 110], metavar=("FROM", "TO"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    seeds = range(*arguments.seeds)
    for name in arguments.studies:
        if name in TABLES:
            report(name, recovery(TABLES[name], seeds, **SHORT))
        elif name == "rows":
            report(name, many_rows(seeds[0]))
        else:
            report(name, public[name](arguments.data, seeds[0]))
