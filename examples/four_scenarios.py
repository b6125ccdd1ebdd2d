"""MGP, CUSP and SIS on dense and sparse loadings, after Schiavon, Canale and Dunson (2022).

a: dense, with falling scales. b: sparse. c: sparse, with falling scales. d: as c, and traits say
which variables load. The generators are ours; there are 250 rows and the noise is 1.
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from scipy import optimize, stats

import torchfa
from torchfa.priors import CUSP, MGP, SIS


def scenario(name, variables, factors, seed):
    """The data, the true loadings, and the traits if there are any."""
    random = np.random.default_rng(seed)
    normal = random.normal(size=(variables, factors))
    loadings = (normal + np.sign(normal) / 3) * (
        0.75 if name == "b" else np.linspace(1, 0.5, factors)
    )
    traits, liking = None, random.logistic(size=loadings.shape)
    if name == "d":
        traits = pd.DataFrame(random.normal(size=(variables, 2)), columns=["u", "v"])
        traits["kind"] = pd.Categorical(np.arange(variables) % 4)
        design = pd.get_dummies(traits, drop_first=True).to_numpy(float)
        liking += design @ random.normal(0, 3, (design.shape[1], factors))
    if name != "a":
        loadings *= stats.rankdata(-liking, axis=0) <= (0.4 if variables < 100 else 0.2) * variables
    data = random.normal(size=(250, factors)) @ loadings.T + random.normal(size=(250, variables))
    return data, loadings, traits


def support_auc(found, true):
    """How well the size of a fitted loading tells true non-zeros from zeros."""
    columns, matches = optimize.linear_sum_assignment(np.abs(true.T @ found), maximize=True)
    size = np.zeros_like(true)
    size[:, columns] = np.abs(found[:, matches])
    on, off = size[true != 0], size[true == 0]
    return stats.mannwhitneyu(on, off).statistic / (len(on) * len(off)) if len(off) else np.nan


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, nargs=2, default=[32, 8], metavar=("VARIABLES", "FACTORS"))
parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
parser.add_argument("--draws", type=int, default=1000)
options = parser.parse_args()
warnings.simplefilter("ignore", torchfa.ConvergenceWarning)

rows = []
for name, seed in itertools.product("abcd", options.seeds):
    data, loadings, traits = scenario(name, *options.size, seed)
    covariance = loadings @ loadings.T + np.eye(len(loadings))
    for prior in (MGP(), CUSP(), SIS(meta=traits)):
        posterior = torchfa.fit(data, prior, draws=options.draws, seed=seed, progress=False)
        rows.append(
            {
                "scenario": name,
                "prior": type(prior).__name__,
                "factors": posterior.n_factors,
                "LPML a row": posterior.lpml() / len(data),
                "covariance MSE": np.square(posterior.covariance() - covariance).mean(axis=None),
                "support AUC": support_auc(posterior.loadings().to_numpy(), loadings),
                "R-hat": posterior.diagnostics()["r_hat"].max(),
            }
        )
print(pd.DataFrame(rows).groupby(["scenario", "prior"]).mean().round(3).to_string(na_rep=""))
