"""The answers of a FlexMSFA fit, against the truth and against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import torchfa
from benchmarks.flexmsfa import Scenario, Studies
from tests.support import quick_fit
from torchfa.posterior import gated_prediction
from torchfa.posterior.gated import GatedPosterior, rv_coefficient
from torchfa.priors import FlexMSFA

NAMES = np.array(["north", "south", "west"])


@pytest.fixture(scope="module")
def studies():
    return Studies.draw(Scenario("means", 80, 12), seed=5)


@pytest.fixture(scope="module")
def table(studies):
    return pd.DataFrame(studies.data * 10 + 3).rename(index="r{}".format, columns="x{}".format)


@pytest.fixture(scope="module")
def site(studies, table):
    return pd.Series(NAMES[studies.group], table.index, name="site")


@pytest.fixture(scope="module")
def fitted(table, site):
    return quick_fit(table, FlexMSFA(site[::-1]), warmup=200, draws=40)


def test_it_finds_both_counts_and_where_each_factor_acts(fitted, studies):
    assert (fitted.n_factors, fitted.n_specific_factors) == (2, 3)
    by_group = fitted.inclusion("group")
    assert by_group.index.tolist() == NAMES.tolist()
    own = by_group.idxmax(axis=1)
    np.testing.assert_allclose(by_group[own], np.eye(3), atol=0.1)
    assert np.abs(fitted.inclusion()[own].to_numpy() - studies.gates).mean() < 0.03
    for found, true in zip(
        fitted.specific_loadings()[own].T.values, studies.specific.T, strict=True
    ):
        assert abs(np.corrcoef(found, true)[0, 1]) > 0.97
    assert "most of 'north'" in fitted.summary()


def test_covariances_are_in_the_users_units(fitted, studies):
    for group, name in enumerate(NAMES):
        true = 100 * studies.covariance(group)
        assert np.linalg.norm(fitted.covariance(name) - true) < 0.35 * np.linalg.norm(true)
        assert fitted.rv(true, name) > max(0.95, fitted.rv(true))
    loadings = fitted.loadings()
    assert rv_coefficient(loadings @ loadings.T, studies.shared @ studies.shared.T) > 0.98
    assert fitted.rv(loadings @ loadings.T) > 0.99
    lower, upper = fitted.interval("correlation", group="west")
    assert ((lower <= fitted.correlation("west")) & (upper >= lower)).all(axis=None)


def test_the_parts_add_up(fitted, table):
    shares = fitted.variance_explained()
    assert shares.sum() == pytest.approx(1)
    assert {"F2", "S3", "covariates", "noise"} <= set(shares.index)
    assert shares["weak factors"] < 0.02
    explained = fitted.scores() @ fitted.loadings().T
    explained += fitted.specific_scores() @ fitted.specific_loadings().T
    left = (fitted.predict() - explained).groupby(np.arange(240) // 80).std()
    assert left.max(axis=None) < 0.05 * table.std().max()


def test_new_rows_are_treated_as_the_fitted_ones(fitted, table, site):
    rows = table[::7]
    np.testing.assert_allclose(fitted.scores(rows, groups=site), fitted.scores()[::7], atol=0.2)
    hidden = fitted.predict(rows.assign(x0=np.nan), groups=site)["x0"]
    assert (hidden - rows["x0"]).std() < 0.3 * rows["x0"].std()
    means = fitted.predict(groups=["south"]).iloc[0]
    np.testing.assert_allclose(means, table[site == "south"].mean(), atol=3)
    assert fitted.waic() < fitted.log_predictive(table, groups=site).sum()


def brute_force(posterior, group, log_density):
    """Average `log_density(mean, covariance)` over the draws, and over all their gate patterns."""
    tree, terms = posterior.to_datatree()["posterior"], []
    for chain, draw in np.ndindex(tree["n_factors"].shape):
        value = {name: array.values[chain, draw] for name, array in tree.data_vars.items()}
        specific = value["column_specific"]
        chance = special.expit(value["gate_effects"][:, 0] + value["group_effects"][:, group])
        noise = value["noise_variance"] + value.get("group_noise", np.zeros(3))[group]
        mean = value["coefficients"] @ np.r_[1, np.arange(1, 3) == group]
        for pattern in itertools.product([False, True], repeat=specific.sum()):
            on = value["column_active"].copy()
            on[specific] = pattern
            loadings = value["loadings"][:, on].astype(float)
            prior = np.log(np.where(on, chance, 1 - chance)[specific] + 1e-300).sum()
            terms.append(prior + log_density(mean, loadings @ loadings.T + np.diag(noise)))
    return special.logsumexp(terms, 0) - np.log(tree["n_factors"].size)


@pytest.mark.parametrize("group_noise", [False, True])
def test_a_rows_density_is_the_mixture_over_its_gates(table, site, group_noise, monkeypatch):
    posterior = quick_fit(table, FlexMSFA(site, group_noise=group_noise), warmup=200, draws=5)
    assert posterior.n_specific_factors == 3
    rows, groups = table.iloc[[200, 3, 100, 7]].copy(), [2, 1, 1, 0]
    rows.iloc[1:3, 2:9] = np.nan
    expected = []
    for (_, row), group in zip(rows.iterrows(), groups, strict=True):
        seen = row.notna().to_numpy()

        def gaussian(mean, covariance, seen=seen, row=row):
            return stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(
                row[seen]
            )

        expected.append(brute_force(posterior, group, gaussian))
    found = posterior.log_predictive(rows, groups=NAMES[groups])
    np.testing.assert_allclose(found, expected, rtol=1e-6)

    monkeypatch.setattr(gated_prediction, "MOST_ENUMERATED", 0)
    sampled = posterior.log_predictive(rows, groups=NAMES[groups])
    np.testing.assert_allclose(sampled[[True, False, True, True]], np.delete(expected, 1), atol=0.3)


def test_probit_probabilities_are_the_mixture_too(table, site):
    present = table > table.median()
    posterior = quick_fit(present, FlexMSFA(site, n_factors=4), warmup=60, draws=10)
    rows = pd.DataFrame(np.nan, range(200), table.columns).assign(x0=1, x1=0)

    def orthant(mean, covariance):
        sign = np.array([-1, 1])
        pair = stats.multivariate_normal(sign * mean[:2], covariance[:2, :2] * np.outer(sign, sign))
        return np.log(pair.cdf([0, 0]))

    found = np.exp(posterior.log_predictive(rows, groups=["south"] * 200)).mean()
    assert found == pytest.approx(np.exp(brute_force(posterior, 1, orthant)), rel=0.03)


def test_chains_of_different_ranks_are_reported(fitted):
    tree = fitted.to_datatree().copy(deep=True)
    tree["posterior/n_specific_factors"].values[1] = 5
    tree["posterior/covariance"].values[1] *= 2
    assert "The chains hold 5, 7 factors in all" in GatedPosterior(tree).problems()[-1]


def test_a_saved_fit_answers_alike(fitted, table, site, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    loaded = torchfa.load(tmp_path / "fit.nc")
    assert isinstance(loaded, GatedPosterior)
    for ask in (
        lambda fit: fit.inclusion("group"),
        lambda fit: fit.partial_correlation("west"),
        lambda fit: fit.map_loadings(),
        lambda fit: fit.predict(table[:3], groups=site),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(fitted))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit, rows: fit.covariance("east"), "no group 'east'. Its groups are 'north'"),
        (lambda fit, rows: fit.predict(rows, groups=["north", "east"]), "no group 'east'"),
        (lambda fit, rows: fit.predict(rows, groups=["north", None]), "row 'r1'.*missing"),
        (lambda fit, rows: fit.log_predictive(rows), "pass `groups`"),
        (lambda fit, rows: fit.predict(rows, [1, 2], ["west"] * 2), "had no covariates"),
        (lambda fit, rows: fit.inclusion("study"), "'sample' or 'group'"),
        (lambda fit, rows: fit.rv(np.eye(2)), r"shape \(12, 12\)"),
    ],
)
def test_bad_questions_get_clear_errors(fitted, table, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(fitted, table[:2])
