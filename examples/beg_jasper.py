"""Tree, water, dirt and road in the Jasper Ridge hyperspectral scene.

The data are in Datasets/Jasper of github.com/gaetanosettembre/data_unmixing. FOLDER holds them as
pixels.csv.gz (10,000 pixels by 198 bands) and abundances.csv, with the pixels in column-major order
and named in column one. Run it as `python -m examples.beg_jasper FOLDER`.
"""

import argparse
from pathlib import Path

import pandas as pd

import torchfa
from examples import beg_tools as tools
from torchfa.priors import BeG

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--pixels", type=int, default=500, help="how many to fit; all are unmixed")
parser.add_argument("--figure", type=Path, default="beg_jasper.png")
arguments = parser.parse_args()
scene = pd.read_csv(arguments.folder / "pixels.csv.gz", index_col=0) / 5000
truth = pd.read_csv(arguments.folder / "abundances.csv", index_col=0)

pixels = scene.sample(arguments.pixels, random_state=1)
posterior = torchfa.fit(pixels, BeG(n_factors=4), seed=1)
print(posterior.summary())
tools.print_comparison(posterior, pixels, truth.loc[pixels.index])

proportions = posterior.scores(scene)
print(f"The whole scene: {tools.rmse(proportions.to_numpy(), truth.to_numpy()):.3f}")
tools.draw(posterior, arguments.figure, (100, 100), truth.idxmax(axis=1), proportions)
