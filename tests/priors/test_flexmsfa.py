"""FlexMSFA as people use it: every form of groups, the options, and bad input."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchfa
from benchmarks.flexmsfa import Scenario, Studies, auc
from tests.support import quick_fit
from torchfa.priors import FlexMSFA
from torchfa.priors.flexmsfa import columns

SETTLED = {"warmup": 150, "draws": 20}


def counts(posterior):
    return posterior.n_factors, posterior.n_specific_factors


@pytest.fixture(scope="module")
def small():
    return Studies.draw(Scenario("own", 12, 6), seed=0)


def test_it_finds_the_groups_without_labels():
    truth = Studies.draw(Scenario("unlabelled", 60, 30), seed=20)
    posterior = quick_fit(truth.data, "flexmsfa", **SETTLED)
    assert counts(posterior) == (2, 3)
    assert auc(posterior, truth) > 0.9


def test_study_means_do_not_become_factors():
    truth = Studies.draw(Scenario("none", 60, 15), seed=21)
    means = np.random.default_rng(0).normal(0, 30, (3, 15))
    posterior = quick_fit(truth.data + means[truth.group], FlexMSFA(truth.group), **SETTLED)
    assert counts(posterior) == (2, 0)
    np.testing.assert_allclose(posterior.coefficients()["group[2]"], means[2] - means[0], atol=1.5)
    assert posterior.inclusion("group").shape == (3, 0)


def test_many_small_groups():
    truth = Studies.draw(Scenario("random", 5, 20, groups=100, noise=1.0), seed=22)
    posterior = quick_fit(truth.data, FlexMSFA(truth.group), **SETTLED)
    assert counts(posterior) == (2, 2)
    assert auc(posterior, truth) > 0.97
    assert posterior.coefficients().columns.tolist() == ["intercept"]


def test_a_continuous_covariate_opens_the_gates():
    random = np.random.default_rng(23)
    age = random.uniform(20, 80, 400)
    is_open = random.logistic(size=400) < 0.2 * (age - 50)
    scores = random.normal(size=(400, 2)) * np.c_[np.ones(400), is_open]
    data = scores @ random.normal(size=(2, 15)) + random.normal(0, 0.3, (400, 15))
    posterior = quick_fit(data, FlexMSFA(pd.Series(age, name="age")), **SETTLED)
    assert counts(posterior) == (1, 1)
    assert posterior.gate_effects().loc["age", "S1"] == pytest.approx(0.2, abs=0.07)
    old, young = (
        posterior.log_predictive(data[is_open], groups=np.full(is_open.sum(), a)) for a in (75, 25)
    )
    assert old.mean() > young.mean() + 2


@pytest.mark.parametrize(("specific_to", "most_groups"), [("groups", 2), ("one group", 1)])
def test_the_restrictions_open_whole_groups(specific_to, most_groups):
    truth = Studies.draw(Scenario("overlap", 50, 15), seed=24)
    posterior = quick_fit(truth.data, FlexMSFA(truth.group, specific_to=specific_to), **SETTLED)
    shares = posterior.draws("open_share").values[posterior.draws("is_specific").values]
    assert np.isin(shares, (0, 1)).all()
    assert shares.sum(1).max() == most_groups


def test_groups_can_differ_in_noise():
    truth = Studies.draw(Scenario("none", 100, 12), seed=25)
    extra = np.random.default_rng(0).normal(size=truth.data.shape) * (truth.group == 1)[:, None]
    posterior = quick_fit(truth.data + extra, FlexMSFA(truth.group, group_noise=True), **SETTLED)
    assert counts(posterior) == (2, 0)
    added = [np.diag(posterior.covariance(g) - posterior.covariance()).mean() for g in range(3)]
    np.testing.assert_allclose(added, [0, 1, 0], atol=0.2)


def test_capacity_grows_past_one_block_with_tiny_noise_and_missing_cells():
    truth = Studies.draw(Scenario("two each", 60, 40, groups=4, shared=5, noise=1e-4), seed=26)
    data = np.where(np.random.default_rng(0).random(truth.data.shape) < 0.02, np.nan, truth.data)
    posterior = quick_fit(data, FlexMSFA(truth.group), warmup=150, chains=1)
    assert sum(counts(posterior)) >= 13 > columns.WIDEST_BLOCK
    assert np.abs(posterior.predict().to_numpy() - truth.data).mean() < 0.02


@pytest.mark.parametrize(
    "form",
    [
        lambda group: torch.tensor(group),
        lambda group: tuple(group),
        lambda group: group.astype(float),
        lambda group: pd.Categorical.from_codes(group, ["a", "b", "c", "unused"]),
        lambda group: pd.DataFrame({"site": np.array(["a", "b", "c"])[group]}),
    ],
)
def test_the_form_of_the_labels_makes_no_difference(small, form):
    short = {"warmup": 10, "draws": 3}
    plain, other = (
        quick_fit(small.data, FlexMSFA(g), **short) for g in (small.group, form(small.group))
    )
    np.testing.assert_array_equal(plain.draws("loadings"), other.draws("loadings"))
    assert np.isfinite(other.log_predictive(small.data, groups=form(small.group))).all()


def test_only_large_groups_get_means_unless_asked(small):
    group = np.where(np.arange(36) < 3, "few", small.group)

    def terms(**options):
        covariates = {"group": np.arange(36.0)}
        posterior = quick_fit(
            small.data, FlexMSFA(group, **options), covariates=covariates, warmup=0, draws=2
        )
        assert posterior.predict(small.data, covariates, group).notna().all(axis=None)
        return posterior.coefficients().columns[2:].tolist()

    assert terms() == ["group mean[1]", "group mean[2]"]
    assert terms(group_means=True) == ["group mean[1]", "group mean[2]", "group mean[few]"]
    assert terms(group_means=False) == []


def test_ranks_count_both_kinds_of_column(small):
    fixed = quick_fit(small.data, FlexMSFA(small.group, n_factors=4))
    assert fixed.draws("column_active").shape[-1] == 4
    assert fixed.draws("column_active").all()
    capped = quick_fit(small.data, FlexMSFA(small.group, max_factors=2))
    assert sum(counts(capped)) == 2
    assert "All 2 columns hold a factor" in capped.summary()


def test_pure_noise_and_three_rows():
    noise = np.random.default_rng(0).normal(size=(200, 8))
    posterior = quick_fit(noise, FlexMSFA(np.arange(200) % 2), **SETTLED)
    assert counts(posterior) == (0, 0)
    assert posterior.variance_explained()["noise"] > 0.95
    assert "3 rows" in quick_fit(noise[:3], FlexMSFA([0, 1, 2])).summary()


def test_cross_validation_carries_the_groups(small):
    short = {"chains": 1, "warmup": 10, "draws": 5, "seed": 0, "progress": False}
    score = torchfa.cross_validate(small.data, FlexMSFA(small.group), folds=2, **short)
    assert np.isfinite(score.pointwise).sum() == 36


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda g: FlexMSFA(g[:-1]), "groups has 35 rows where 36"),
        (lambda g: FlexMSFA(np.where(g == 1, np.nan, g)), "row 12 .* of groups is missing"),
        (lambda g: FlexMSFA("study"), "a label for each row"),
        (lambda g: FlexMSFA(3), "a label for each row"),
        (lambda g: FlexMSFA(g, specific_to="tetris"), "'samples', 'groups' or 'one group'"),
        (lambda g: FlexMSFA(specific_to="groups"), "needs at least two groups"),
        (lambda g: FlexMSFA(group_noise=True), "needs at least two groups"),
        (lambda g: FlexMSFA({"g": g.astype(str), "x": g / 7}, specific_to="groups"), "no use for"),
        (lambda g: FlexMSFA(g, group_sd=0), "group_sd must be a positive"),
        (lambda g: FlexMSFA(g, group_means="yes"), "True, False or None"),
    ],
)
def test_bad_input_is_refused_before_sampling(small, make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        torchfa.Sampler(small.data, make(small.group))
