"""Personality items: the CUSP paper's analysis, then the default fit of everyone.

The data are `bfi` in William Revelle's R package psych, from the SAPA project. FOLDER holds them
as items.csv (A1 to O5) and demographics.csv (gender, education, age), respondents in column one.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import torchfa
from torchfa.priors import CUSP

REVERSE_KEYED = ["A1", "C4", "C5", "E1", "E2", "O2", "O5"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
items = pd.read_csv(folder / "items.csv", index_col=0)
people = pd.read_csv(folder / "demographics.csv", index_col=0)
items[REVERSE_KEYED] *= -1

older = items.join(people).dropna().query("age > 50")[items.columns]
published = torchfa.fit(older, CUSP.published(), seed=1)
loadings = published.draws("loadings").values
spread = np.sqrt(np.square(loadings).sum(-1) + published.draws("noise_variance").values)
first, second = np.triu_indices(len(items.columns), 1)
scaled = loadings / spread[..., None]
errors = (scaled[:, :, first] * scaled[:, :, second]).sum(-1) - older.corr().values[first, second]
# The paper averages over the upper triangle with its diagonal, where the error is zero.
error = np.square(errors).sum(-1).mean() / (len(first) + len(items.columns))
print(f"{len(older)} people over 50, published settings:")
print(f"  active factors {published.draws('n_factors').mean():.2f} (the authors report 2.84)")
print(f"  squared error against the sample correlations {error:.4f} (they report 0.0087)")

everyone = torchfa.fit(items.dropna(), seed=1)
print(everyone.summary())
print(everyone.loadings().round(1).where(lambda table: table.abs() > 0.3, ""))
