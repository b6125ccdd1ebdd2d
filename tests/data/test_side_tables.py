"""Likelihoods, covariates, offsets and traits, as users pass them."""

import numpy as np
import pandas as pd
import pytest

import torchfa
from tests.support import quick_fit
from torchfa.priors import SIS


@pytest.fixture(scope="module")
def survey():
    random, sites = np.random.default_rng(0), [f"site{i}" for i in range(200)]
    covariates = pd.DataFrame(
        {
            "height": random.normal(900, 200, 200),
            "soil": random.choice(["clay", "peat", "sand"], 200),
        },
        sites,
    )
    effect = 0.004 * covariates.height + 2.0 * (covariates.soil == "sand")
    data = (
        torchfa.simulate(200, 8, 1, loading_sd=0.5, seed=0).data.set_axis(sites).add(effect, axis=0)
    )
    return data * 10, covariates


def test_coefficients_come_back_in_the_users_units(survey):
    data, covariates = survey
    fitted = quick_fit(data, covariates=covariates, warmup=100, draws=200)
    design = np.c_[
        np.ones(200), covariates.height, covariates.soil == "peat", covariates.soil == "sand"
    ]
    least_squares = np.linalg.lstsq(design, data, rcond=None)[0].T
    lower, upper = fitted.interval("coefficients", 0.6)
    assert list(lower.columns) == ["intercept", "height", "soil[peat]", "soil[sand]"]
    assert ((lower < least_squares) & (least_squares < upper)).all(axis=None)
    np.testing.assert_allclose(
        fitted.predict(covariates=covariates), design @ least_squares.T, atol=1
    )


def test_covariates_join_by_label_and_surplus_rows_are_ignored(survey):
    data, covariates = survey
    shuffled = pd.concat(
        [covariates[::-1], covariates[:1].set_axis(["elsewhere"]).assign(height=np.nan)]
    )
    first, second = (
        quick_fit(data, covariates=each).coefficients() for each in (covariates, shuffled)
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c.drop(["site3", "site9"]), "no row for 'site3', 'site9'"),
        (
            lambda c: c.assign(height=c.height.mask(c.index == "site4")),
            "'site4' and column 'height'.*missing",
        ),
        (lambda c: pd.concat([c, c[:1]]), "more than one row for 'site0'"),
        (lambda c: c.assign(name=c.index), "'name' of covariates holds 200 different texts"),
        (
            lambda c: c.assign(height=c.height.astype(object).mask(c.index == "site4", "9OO")),
            "holds text: '9OO'",
        ),
        (lambda c: c.height.to_numpy()[:5], "5 rows where 200"),
    ],
)
def test_bad_covariates_are_refused_by_name(survey, spoil, message):
    with pytest.raises(ValueError, match=message):
        torchfa.Sampler(survey[0], covariates=spoil(survey[1]))


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        ("poisson", "Unknown likelihood 'poisson'"),
        ({"y": "count"}, "likelihood names 'y'"),
        ({"x2": "probit"}, "over two values in column 'x2'"),
        ({"x2": "count"}, "column 'x2' is not a count"),
        ({"x2": "ordinal"}, "'x2' has 200 values"),
    ],
)
def test_a_likelihood_that_does_not_suit_is_refused(survey, likelihood, message):
    with pytest.raises(ValueError, match=message):
        torchfa.Sampler(survey[0], likelihood=likelihood)


@pytest.mark.parametrize("prior", ["cusp", "mgp", "sis"])
def test_awkward_surveys_get_finite_answers(survey, prior, device):
    data, covariates = survey
    species = (data > data.median()).astype(float)
    species = species.assign(
        always=1.0, never=0.0, once=np.arange(200) == 7, high=covariates.height > 900
    ).astype(float)
    species.iloc[3] = np.nan
    species = species.assign(
        score=data.x1.rank() // 50, tally=(data.x2 // 20).clip(0), unseen=0, mass=data.x3
    )
    covariates = covariates.assign(feet=covariates.height * 3.28, same=1)
    likelihood = {"score": "ordinal", "tally": "count", "unseen": "count"}
    fitted = quick_fit(
        species, prior, covariates=covariates, likelihood=likelihood, warmup=100, device=device
    )
    assert "12 probit" in fitted.summary()
    for answer in (fitted.coefficients(), fitted.correlation(), fitted.scores(), fitted.predict()):
        assert np.isfinite(answer).all(axis=None)
    assert fitted.predict()["always"].mean() > 0.95
    assert fitted.predict()["unseen"].mean() < 0.1
    assert np.isfinite(fitted.waic())


@pytest.mark.parametrize("likelihood", ["gaussian", "count", "probit"])
def test_an_offset_is_taken_out(likelihood):
    random = np.random.default_rng(0)
    effort = random.normal(1, 1.5, 300)
    latent = effort[:, None] + 0.5 + random.normal(size=(300, 8))
    data = {"gaussian": latent, "count": np.floor(np.exp(latent)), "probit": latent > 0}[likelihood]
    fitted = quick_fit(data, likelihood=likelihood, offset=effort, warmup=150, draws=100)
    assert (fitted.n_factors, quick_fit(data, likelihood=likelihood, warmup=150).n_factors) == (
        0,
        1,
    )
    assert fitted.coefficients()["intercept"].mean() == pytest.approx(0.5, abs=0.12)
    with pytest.raises(ValueError, match="had an offset"):
        fitted.predict(data)


def test_cut_points_are_recovered():
    truth = torchfa.simulate(600, 8, 1, likelihood="ordinal", seed=0)
    cuts = quick_fit(truth.data, likelihood="ordinal", warmup=100, draws=100).draws("cut_points")
    np.testing.assert_allclose(cuts.mean(["chain", "draw", "variable"]), [0, 1, 1.8, 3], atol=0.15)


def test_sis_finds_the_trait_behind_a_factor():
    random = np.random.default_rng(0)
    names = [f"species{j}" for j in range(40)]
    traits = pd.DataFrame(
        {"diet": ["insects", "seeds"] * 20, "mass": random.normal(50, 9, 40)}, names
    )
    eats_seeds = (traits.diet == "seeds").to_numpy()
    data = pd.DataFrame(
        random.normal(size=(200, 1)) * eats_seeds + random.normal(size=(200, 40)), columns=names
    )
    fitted = quick_fit(data, SIS(meta=traits[::-1]), warmup=150, draws=200)
    assert ((fitted.inclusion()["F1"] > 0.9) == eats_seeds).all()
    lower, upper = fitted.interval("trait_effects")
    assert lower.loc["diet[seeds]", "F1"] > 1
    assert lower.loc["mass", "F1"] < 0 < upper.loc["mass", "F1"]
    with pytest.raises(ValueError, match="meta has no row for 'species0'"):
        torchfa.Sampler(data, SIS(meta=traits[1:]))


def test_codes_in_text_are_categories_and_rounding_is_not_variation(survey):
    covariates = pd.DataFrame({"batch": list("1234") * 50, "dose": [0.1 + 0.2, 0.3] * 100})
    fitted = quick_fit(survey[0].to_numpy(), covariates=covariates)
    assert list(fitted.coefficients()) == ["intercept", "batch[2]", "batch[3]", "batch[4]"]
    as_floats = covariates.assign(batch=covariates.batch.astype(float))
    assert fitted.predict(covariates=as_floats).equals(fitted.predict(covariates=covariates))


def test_ordered_text_in_new_rows_is_read_by_name(survey):
    data = survey[0].assign(x1=pd.qcut(survey[0].x1, 3, ["low", "middle", "high"]))
    fitted, new = quick_fit(data, likelihood={"x1": "ordinal"}), data[data.x1 > "low"][:5]
    for recoded in (new.x1.cat.remove_unused_categories(), new.x1.astype(str)):
        assert fitted.log_predictive(new.assign(x1=recoded)).equals(fitted.log_predictive(new))
    with pytest.raises(ValueError, match="'x1' of data holds text: 'huge'"):
        fitted.predict(new.assign(x1="huge"))
