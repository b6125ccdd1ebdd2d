"""Microarrays of rat liver, brain and lung, mixed in known proportions.

The data are GEO GSE19830 (Shen-Orr et al., 2010), as in the R package linseed. FOLDER holds
expression_log2.csv.gz (arrays by genes) and proportions.csv (arrays by tissues), with the arrays
named in column one. Run it as `python -m examples.beg_rat FOLDER`.
"""

import argparse
from pathlib import Path

import pandas as pd

import torchfa
from examples import beg_tools as tools
from torchfa.priors import BeG

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--figure", type=Path, default="beg_rat.png")
arguments = parser.parse_args()
expression = 2 ** pd.read_csv(arguments.folder / "expression_log2.csv.gz", index_col=0)
truth = pd.read_csv(arguments.folder / "proportions.csv", index_col=0)

posterior = torchfa.fit(expression, BeG(n_factors=3), seed=1)
print(posterior.summary())
tools.print_comparison(posterior, expression, truth)
tools.draw(posterior, arguments.figure, image_shape=(14, 3), kinds=truth.idxmax(axis=1))

counted = torchfa.fit(expression, BeG(max_factors=6), draws=100, seed=1)
print(f"Counting, up to 6, finds {counted.n_factors} vertices.")

pure = pd.DataFrame({tissue: expression[truth[tissue] == 1].mean() for tissue in truth})
mixed = truth.max(axis=1) < 1
guided = torchfa.fit(expression[mixed], BeG(n_factors=3, signatures=pure), seed=1)
error = ((guided.scores() - truth[mixed]) ** 2).mean(axis=None) ** 0.5
print(f"The {mixed.sum()} mixtures alone, with the pure tissues as known signatures: {error:.3f}")
