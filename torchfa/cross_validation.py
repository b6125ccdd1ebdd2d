"""Scoring a model on rows that it has not seen."""

import copy
from typing import Any

import numpy as np
import pandas as pd

from torchfa.data.design import join
from torchfa.data.encoding import Inputs
from torchfa.fitting import fit
from torchfa.options import whole_number
from torchfa.posterior import Score
from torchfa.priors import Prior
from torchfa.priors.registry import resolve_prior


def cross_validate(
    data: Any, prior: str | Prior = "cusp", *, folds: Any = 5, **settings: Any
) -> Score:
    """The log density of every row under a fit to the other folds. `settings` go to `fit`.

    `folds` is a number of random folds, or a label for each row, such as its site: rows that
    share a label are held out together. The random folds are the same for every prior and seed.
    """
    prior = copy.copy(resolve_prior(prior))
    inputs = Inputs(
        data,
        *(
            settings.pop(n, d)
            for n, d in (("likelihood", "auto"), ("covariates", None), ("offset", None))
        ),
    )
    encoding = prior.encode(inputs)
    labels, rows = encoding.table.index, pd.RangeIndex(len(encoding.table))
    table = encoding.table.set_axis(rows)

    def by_position(side: Any, name: str) -> pd.DataFrame:
        return join(side, labels, inputs.labelled, name).set_axis(rows)

    side = {}
    if inputs.covariates is not None:
        side["covariates"] = by_position(inputs.covariates, "covariates")
    if inputs.offset is not None:
        offset = np.broadcast_to(encoding.offset, table.shape)
        side["offset"] = pd.DataFrame(offset, rows, table.columns)
    for name in prior.row_arguments:
        if getattr(prior, name) is not None:
            setattr(prior, name, by_position(getattr(prior, name), name))
    groups = {name: getattr(prior, name) for name in prior.row_arguments}

    if np.ndim(folds) == 0:
        fold = np.random.default_rng(0).permutation(len(rows)) % whole_number("folds", folds, 2)
    else:
        fold = pd.factorize(by_position(folds, "folds").iloc[:, 0], use_na_sentinel=False)[0]
    likelihood = dict(zip(table.columns, encoding.likelihoods, strict=True))
    log_density = np.empty(len(rows))
    for number in np.unique(fold):
        held = fold == number
        posterior = fit(table[~held], prior, likelihood=likelihood, **side, **settings)
        log_density[held] = posterior.log_predictive(table[held], **side, **groups)
    return Score(pd.Series(log_density, labels, name="cross-validation"))
