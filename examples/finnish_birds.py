"""Which birds occur together in Finland, once habitat and spring temperature are allowed for?

The data are data.csv and traits.csv of the bird case study in Ovaskainen and Abrego (2020), Joint
Species Distribution Modelling, from the survey of Lindstrom et al. (2015). FOLDER holds the two
files as published. A column Group in traits.csv, if there is one, is used as a taxonomic trait.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import torchfa
from torchfa.priors import SIS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
folder = parser.parse_args().folder
surveys = pd.read_csv(folder / "data.csv").query("Year == 2014").set_index("Route")
traits = pd.read_csv(folder / "traits.csv", index_col="Species")

presence = surveys[traits.index] > 0
sites = surveys[["Habitat", "AprMay"]].assign(AprMay2=(surveys.AprMay - surveys.AprMay.mean()) ** 2)
meta = traits.filter(["Migration", "Group"]).assign(LogMass=np.log(traits.Mass))
posterior = torchfa.fit(presence, SIS(meta=meta), covariates=sites, seed=1)

print(posterior.summary())
print("\nLoadings that are probably not zero:")
likely = posterior.loadings().where(posterior.inclusion() > 0.9).dropna(how="all")
print(likely.round(2).to_string(na_rep=""))
print("\nThe traits' effects on the log odds of loading on each factor, with 90% intervals:")
lower, upper = posterior.interval("trait_effects")
parts = {"mean": posterior.trait_effects(), "lower": lower, "upper": upper}
print(pd.concat(parts, axis=1).swaplevel(axis=1).sort_index(axis=1).round(1))
print("\nThe species that most favour a warm spring:")
print(posterior.coefficients()["AprMay"].nlargest(5).round(2))
