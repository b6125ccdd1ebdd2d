"""Five ways in which three studies can differ, under FlexMSFA and under its two restrictions.

The scenarios are Bortolato and Canale's. Each has two shared factors, and up to three others.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import torchfa
from torchfa.priors import FlexMSFA

MODELS = {"MSFA": "one group", "Tetris-style": "groups", "FlexMSFA": "samples"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=100, help="in each study")
parser.add_argument("--variables", type=int, default=30)
options = parser.parse_args()
warnings.simplefilter("ignore", torchfa.ConvergenceWarning)  # the table shows R-hat

study = np.arange(3).repeat(options.rows)
own = study[:, None] == np.arange(3)
first_half = np.arange(len(study)) < options.rows // 2
scenarios = {
    "one factor each": own,
    "no differences": own[:, :0],
    "one each, no labels": own,
    "one spans two studies": np.column_stack([study < 2, own[:, 1:]]),
    "one in half a study": np.column_stack([first_half, own[:, 1:]]),
}

random, results = np.random.default_rng(1), {}
for scenario, specific in scenarios.items():
    gates = np.column_stack([np.ones((len(study), 2)), specific])
    loadings = random.normal(size=(options.variables, gates.shape[1]))
    data = (random.normal(size=gates.shape) * gates) @ loadings.T
    data += random.normal(0, 0.1**0.5, data.shape)
    first = loadings * gates[study == 0].mean(0) @ loadings.T + 0.1 * np.eye(options.variables)

    labelled = "no labels" not in scenario
    for model, specific_to in MODELS.items():
        if labelled or specific_to == "samples":  # the restrictions need labels
            prior = FlexMSFA(study if labelled else None, specific_to=specific_to)
            posterior = torchfa.fit(data, prior, chains=2, warmup=500, draws=250, seed=1)
            results[scenario, model] = {
                "true counts": (2, specific.shape[1]),
                "found": (posterior.n_factors, posterior.n_specific_factors),
                "RV of study 0": posterior.rv(first, 0) if labelled else np.nan,
                "WAIC a row": posterior.waic() / len(data),
                "R-hat": posterior.diagnostics()["r_hat"].max(),
            }
print(pd.DataFrame(results).T.infer_objects().round(3).to_string(na_rep=""))
