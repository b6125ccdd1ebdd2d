"""Geweke's test with every likelihood, covariates and missing cells."""

import dataclasses

import numpy as np
import pytest

from torchfa.model import latent, regression
from torchfa.priors import CUSP, MGP, SIS
from torchfa.testing import check_geweke, check_prior

COLUMNS = {
    "gaussian": [0.3, 1.2, -0.7, 2.0, 0.1, -1.1],
    "probit": [0, 1, 1, 0, 1, 0],
    "ordinal": [1, 2, 3, 4, 2, 3],
    "count": [0, 3, 1, 0, 7, 2],
}


def problem(*likelihoods):
    data = np.column_stack([COLUMNS[name] for name in likelihoods]).astype(float)
    data[[1, 4], [2, 0]] = np.nan
    covariates = np.array([0.5, -1.0, 2.0, 0.0, 1.0, -0.3])
    return {"data": data, "likelihood": dict(enumerate(likelihoods)), "covariates": covariates}


@pytest.mark.parametrize("likelihood", COLUMNS)
def test_each_likelihood(likelihood):
    check_prior(CUSP(), **problem(*[likelihood] * 4))


@pytest.mark.parametrize("prior", [CUSP(), MGP(), CUSP.published(), SIS()], ids=repr)
def test_a_mixed_table(prior):
    check_prior(prior, **problem(*COLUMNS))


def test_complete_data_with_many_covariates():
    check_prior(CUSP(), covariates=np.random.default_rng(0).normal(size=(6, 9)))


def test_the_collapsed_step_alone_keeps_the_coefficients_right():
    def edit(schedule):
        (step,) = (step for step in schedule[-1].steps if step.name == "collapsed columns")
        schedule[-1].steps = [dataclasses.replace(step, every=1)]

    check_geweke(SIS(), edit=edit, **problem(*COLUMNS))


def test_a_miscounted_scale_move_is_caught(monkeypatch):
    right = latent.scale_graded_columns
    monkeypatch.setattr(latent, "scale_graded_columns", lambda s, p, mask: right(s, p, None))
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(CUSP(alpha=1.0), **problem(*["probit"] * 4))


def test_a_wrong_shift_is_caught(monkeypatch):
    right = regression._kronecker
    monkeypatch.setattr(regression, "_kronecker", lambda left, other: right(left, other) / 1.5)
    with pytest.raises(AssertionError, match="Geweke"):
        check_geweke(CUSP(), **problem(*COLUMNS))
