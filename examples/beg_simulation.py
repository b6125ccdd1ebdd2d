"""The design of the BeG paper's Table 1, beside its rivals, and the paper's three figures.

128 samples of 256 genes mix 4 signatures in Dirichlet proportions, at 20 dB. BeG is told only that
there are at most 9; the others are given the 4. Run it as `python -m examples.beg_simulation`.
"""

import argparse
from pathlib import Path

import pandas as pd

import torchfa
from examples import beg_tools as tools
from priors.beta_process import BetaProcess
from priors.spike_and_slab import SpikeAndSlab
from torchfa.priors import BeG

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--figure", type=Path, default="beg_simulation.png")
figure = parser.parse_args().figure

data, truth = tools.simulate(seed=1)
posterior = torchfa.fit(data, BeG(max_factors=9), seed=1)
print(posterior.summary())

estimates = {
    "BeG": tools.unmixed(posterior),
    "NPBFA": tools.sparse_factors(data, BetaProcess(n_factors=4), truth),
    "BFRM": tools.sparse_factors(data, SpikeAndSlab(n_factors=4), truth),
    "NMF": tools.nmf(data, 4),
    "PCA": tools.pca(data, truth),
    "VCA": tools.vca(data, 4),
}
table = pd.concat({name: tools.errors(each, truth) for name, each in estimates.items()}, axis=1)
print("\nMean squared errors by true factor, times 1000:")
print((1000 * table).swaplevel(axis=1).sort_index(axis=1).round(2).to_string())
tools.draw(posterior, figure, image_shape=(16, 8), kinds=truth.proportions.argmax(1) + 1)
