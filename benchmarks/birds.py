"""The Finnish birds: convergence and held-out prediction; and the peers that `speed` runs."""

import argparse
import itertools
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats

import torchfa
from benchmarks.baselines import hmsc, textbook
from benchmarks.measure import Run, report, timed_fit
from torchfa.posterior.diagnostics import diagnose
from torchfa.priors import CUSP, MGP, SIS


class Birds:
    def __init__(self, folder: Path) -> None:
        def read(name: str) -> pd.DataFrame:
            return pd.read_csv(folder / "finnish_birds" / f"{name}.csv", index_col=0)

        self.presence, self.sites = read("counts") > 0, read("sites")
        spring = (self.sites.AprMay - self.sites.AprMay.mean()) / self.sites.AprMay.std()
        habitat = pd.Categorical(self.sites.Habitat, ["Co", "Br", "Op", "Urb", "We"])
        self.covariates = pd.DataFrame({"Habitat": habitat, "spring": spring, "spring2": spring**2})
        self.design = np.c_[
            np.ones(len(spring)), pd.get_dummies(habitat).iloc[:, 1:], spring, spring**2
        ]
        traits = read("traits")[["LogMass", "Migration", "Group"]]
        self.priors = {"cusp": CUSP(), "sis": SIS(meta=traits), "mgp": MGP()}


def identified(loadings: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """All coefficients, then 300 residual correlations: (chain, draw, quantity)."""
    pairs = np.stack(np.triu_indices(loadings.shape[2], 1))
    first, second = np.random.default_rng(0).permutation(pairs, axis=1)[:, :300]
    scaled = loadings / np.sqrt(1 + np.square(loadings).sum(-1, keepdims=True))
    correlations = (scaled[:, :, first] * scaled[:, :, second]).sum(-1)
    return np.concatenate([coefficients.reshape(*coefficients.shape[:2], -1), correlations], -1)


def convergence(birds: Birds, priors: list[str], seed: int) -> Iterator[dict]:
    for data, name in itertools.product(
        [birds.presence[birds.sites.Year == 2014], birds.presence], priors
    ):
        posterior, seconds, whole = timed_fit(
            data, birds.priors[name], covariates=birds.covariates, seed=seed
        )
        table = diagnose(
            identified(*(posterior.draws(n).values for n in ("loadings", "coefficients")))
        )
        yield {
            "rows": len(data),
            "prior": name,
            "factors": str(np.median(posterior.draws("n_factors"), 1)),
            "R-hat < 1.05": (table["r_hat"] < 1.05).mean(),
            "R-hat": table["r_hat"].max(),
            "coefficient ESS/s": table["ess_bulk"][:-300].median() / seconds,
            "correlation ESS/s": table["ess_bulk"][-300:].median() / seconds,
            "least ESS": table["ess_bulk"].min(),
            "whole fit s": whole,
        }


def prediction(birds: Birds, priors: list[str], seed: int) -> Iterator[dict]:
    """Every fourth route is held out. AUC is for half of the species, with and without the rest."""
    tested = birds.sites.Route.isin(np.unique(birds.sites.Route)[::4])
    test, hidden = birds.presence[tested].astype(float), birds.presence.columns[::2]
    for name in priors:
        posterior = timed_fit(
            birds.presence[~tested], birds.priors[name], covariates=birds.covariates, seed=seed
        )[0]
        row = {
            "prior": name,
            "log probability": posterior.log_predictive(test, birds.covariates).mean(),
        }
        for label, given in {"AUC": test.drop(columns=hidden), "AUC, covariates": test[[]]}.items():
            expected = posterior.predict(given.reindex(columns=test.columns), birds.covariates)
            row[label] = np.mean([_auc(expected[s], test[s] > 0) for s in hidden if test[s].std()])
        yield row


def cross_validation(birds: Birds, priors: list[str], seed: int) -> Iterator[dict]:
    """Five folds of the 2014 surveys, with 2 chains of 250 draws."""
    data = birds.presence[birds.sites.Year == 2014]
    settings = {
        "covariates": birds.covariates,
        "chains": 2,
        "draws": 250,
        "seed": seed,
        "progress": False,
    }
    scores = {name: torchfa.cross_validate(data, birds.priors[name], **settings) for name in priors}
    yield from torchfa.compare(scores).reset_index().to_dict("records")


def _auc(score: pd.Series, present: pd.Series) -> float:
    wins = stats.mannwhitneyu(score[present], score[~present]).statistic
    return wins / (present.sum() * (~present).sum())


def run_hmsc(birds: Birds, rscript: str, sweeps: int) -> Run:
    """With a chain on each core that torch uses."""
    length = {"warmup": 500, "sweeps": sweeps, "chains": torch.get_num_threads()}
    *draws, seconds = hmsc.probit(
        rscript, birds.presence.to_numpy(), birds.design, factors=8, **length
    )
    return Run(identified(*draws), seconds)


def run_textbook(birds: Birds, sweeps: int) -> Run:
    chain = textbook.probit(birds.presence.to_numpy(), birds.design, 8, seed=0)
    next(itertools.islice(chain, 500, None))
    started = time.perf_counter()
    draws = (np.array([part]) for part in zip(*itertools.islice(chain, sweeps), strict=True))
    return Run(identified(*draws), time.perf_counter() - started)


def peers(birds: Birds, rscript: str | None, seed: int) -> Iterator[dict]:
    posterior, seconds, _ = timed_fit(
        birds.presence, "cusp", covariates=birds.covariates, seed=seed, device="cpu"
    )
    ours = Run(
        identified(*(posterior.draws(n).values for n in ("loadings", "coefficients"))), seconds
    )
    runs = {"CUSP": ours, "Albert-Chib": run_textbook(birds, 2000)}
    if rscript:
        runs["Hmsc"] = run_hmsc(birds, rscript, 2000)
    for name, run in runs.items():
        means = [each.draws.mean((0, 1))[:-300] for each in (run, ours)]
        yield {"sampler": name, **run.figures(), "coefficients agree": np.corrcoef(*means)[0, 1]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--studies", nargs="+", default=["convergence", "prediction"])
    parser.add_argument("--priors", nargs="+", default=["cusp", "sis"])
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    birds = Birds(options.folder)
    studies = {
        "convergence": convergence(birds, options.priors, options.seed),
        "prediction": prediction(birds, options.priors, options.seed),
        "cross-validation": cross_validation(birds, options.priors, options.seed),
    }
    for study in options.studies:
        report(study, studies[study])
