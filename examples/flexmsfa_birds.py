"""Do the factors that only some bird survey routes have follow habitat, which the fit never sees?

The data are data.csv and traits.csv of the bird case study in Ovaskainen and Abrego (2020), Joint
Species Distribution Modelling, from the survey of Lindstrom et al. (2015). FOLDER holds the two
files as published. Each of the 200 routes is a group, and its 3 to 9 yearly surveys are its rows.
"""

import argparse
from pathlib import Path

import pandas as pd
from scipy.stats import kruskal

import torchfa
from torchfa.priors import FlexMSFA

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
surveys = pd.read_csv(folder / "data.csv")
species = pd.read_csv(folder / "traits.csv")["Species"]

posterior = torchfa.fit(surveys[species] > 0, FlexMSFA(surveys["Route"]), seed=1)
print(posterior.summary())

by_habitat = posterior.inclusion("group").groupby(surveys.groupby("Route")["Habitat"].first())
table, loadings = by_habitat.mean().T.round(2), posterior.specific_loadings()
table["p"] = [f"{kruskal(*(routes[f] for _, routes in by_habitat)).pvalue:.0e}" for f in loadings]
table["leading species"] = [", ".join(loadings[f].nlargest(3).index) for f in loadings]
print("\nInclusion by habitat: broadleaved, conifer, open, urban and wetland.")
print("p is from Kruskal and Wallis's test that habitat makes no difference to a route.")
print(table.to_string())
