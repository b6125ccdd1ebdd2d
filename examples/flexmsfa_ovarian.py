"""Which patterns of immune-gene expression do four studies of ovarian cancer share?

The data are 63 genes from Bioconductor's curatedOvarianData, as in immune.zip of the GitHub
repository elenabortolato/APAFA. FOLDER holds them as expression_4studies.csv: the samples in the
first column, then a column "study", then the genes.
"""

import argparse
from pathlib import Path

import pandas as pd

import torchfa
from torchfa.priors import FlexMSFA

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
genes = pd.read_csv(parser.parse_args().folder / "expression_4studies.csv", index_col=0)
study = genes.pop("study")

posterior = torchfa.fit(genes, FlexMSFA(study), seed=1)
print(posterior.summary())

by_study = posterior.inclusion("group").T
leading = posterior.specific_loadings().div(genes.groupby(study).std().mean(), axis=0).abs()
by_study["leading genes"] = [", ".join(leading[factor].nlargest(3).index) for factor in leading]
broad = by_study[posterior.groups].max(axis=1) > 0.5
print("\nFactors that act in most of some study, and the share of each study that has them:")
print(by_study[broad].round(2).to_string())
print(f"\nAnother {(~broad).sum()} act in a minority of every study, such as its outliers.")

print("\nHow alike the studies' covariances are (RV):")
names = posterior.groups
alike = [[posterior.rv(posterior.covariance(a), b) for a in names] for b in names]
print(pd.DataFrame(alike, names, names).round(2))
