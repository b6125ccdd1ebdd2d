"""The answers of a BeG fit."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

import torchfa
from examples.beg_tools import match, simulate
from tests.support import joint_draw, quick_fit
from torchfa.model import simplex_densities as densities
from torchfa.posterior import from_tree, simplex
from torchfa.posterior.simplex_rows import ProjectedRows, propose_scores
from torchfa.priors.beg import BeG

DATA, TRUTH = simulate(3, factors=3, rows=100, genes=80, decibels=25, sparse=True)
FITTED, NEW = DATA[:80], DATA[80:]


@pytest.fixture(scope="module")
def fit():
    return quick_fit(FITTED, BeG(n_factors=3), chains=4, warmup=150, draws=200)


@pytest.fixture(scope="module")
def order(fit):
    return match(fit.scores().to_numpy(), TRUTH.proportions[:80])


def test_signatures_are_non_negative_and_proportions_sum_to_one(fit):
    for signatures in (fit.loadings(), fit.map_loadings(), *fit.interval("loadings")):
        assert signatures.index.equals(DATA.columns) and signatures.min(axis=None) >= 0
    for proportions in (fit.scores(), fit.map_scores(), fit.scores(NEW)):
        assert proportions.min(axis=None) >= 0
        np.testing.assert_allclose(proportions.sum(axis=1), 1, atol=1e-12)
    assert fit.scores().mean().is_monotonic_decreasing


def test_intervals_cover_and_zeros_are_found(fit, order):
    lower, upper = (end.to_numpy()[:, order] for end in fit.interval("scores"))
    truth = TRUTH.proportions[:80]
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.85
    inclusion = fit.inclusion().to_numpy()[:, order]
    assert inclusion[truth == 0].mean() < 0.15 and inclusion[truth > 0.15].min() > 0.99
    assert (fit.map_scores().to_numpy()[:, order][truth == 0] == 0).mean() > 0.85
    for signatures in (fit.loadings(), fit.map_loadings()):
        np.testing.assert_allclose(signatures.iloc[:, order], TRUTH.signatures.T, atol=0.08)


def test_relabelled_chains_give_the_same_answers(fit):
    tree = fit.to_datatree().copy(deep=True)
    for name, axis in (("vertices", 1), ("scores", 2), ("weights", 1)):
        values = tree["posterior"][name].values
        values[1] = np.roll(values[1], 1, axis)
    relabelled = from_tree(tree)
    for answer in ("loadings", "scores", "inclusion", "map_scores"):
        pd.testing.assert_frame_equal(getattr(relabelled, answer)(), getattr(fit, answer)())


def test_new_rows_are_unmixed_and_their_missing_cells_predicted(fit, order):
    np.testing.assert_allclose(fit.scores(FITTED), fit.scores(), atol=0.005)
    np.testing.assert_allclose(fit.scores(NEW).iloc[:, order], TRUTH.proportions[80:], atol=0.08)
    half = NEW.copy()
    half.iloc[:, ::2] = np.nan
    clean = TRUTH.proportions[80:] @ TRUTH.signatures
    assert np.std(fit.predict(half).to_numpy() - clean) < 0.5 * np.std(NEW.to_numpy() - clean)
    lower, upper = fit.predict_interval(half)
    assert ((lower < NEW) & (upper > NEW)).mean(axis=None) == pytest.approx(0.9, abs=0.04)


def test_log_predictive_is_a_density_in_the_users_units(fit):
    grid = np.linspace(DATA["gene0"].min() - 1, DATA["gene0"].max() + 1, 100)
    rows = pd.DataFrame(np.nan, range(100), DATA.columns).assign(gene0=grid)
    assert np.exp(fit.log_predictive(rows)).sum() * (grid[1] - grid[0]) == pytest.approx(1, 0.03)
    np.testing.assert_allclose(fit.waic().pointwise, fit.log_predictive(FITTED), atol=1)


@pytest.mark.parametrize("published", [False, True])
def test_importance_sampling_agrees_with_averaging_over_the_prior(published):
    prior = BeG.published(3, alpha=0.5) if published else BeG(n_factors=3, alpha=0.5)
    state = joint_draw(prior, chains=40_000, draws=1)
    weights = torch.tensor([[0.5, 0.5, 1.0] if published else [0.3, 0.6, 0.8]]).double()
    if not published:
        state.update({"weights": weights.expand(state.chains, -1)})
    drawn = prior.draw_prior_scores(state).flatten(0, 1).numpy()
    basis, vertices = state.data.basis, torch.tensor([[[1.0, 0], [0, 1], [-1, -1]]]).double()
    rows = torch.tensor([[0.5, 0.5], [1.2, 0], [0, 0], [-0.5, -0.7]]).double() @ basis + 0.1
    rows[2, 0] = rows[3, 1:] = torch.nan

    likelihood = ProjectedRows.of(rows, basis).likelihood(vertices, torch.tensor([0.05]), 0.02)
    scores, log_ratio = propose_scores(state.random, likelihood, weights, 40_000)
    log_prior = (
        densities.sequential_log_density(scores, 0.5)
        if published
        else densities.exchangeable_log_density(scores, weights[0], 0.5, state.data.log_face_mass)
    )
    found = (log_ratio + log_prior)[0].logsumexp(-1) - np.log(40_000)

    means, covariance = drawn @ (vertices[0] @ basis).numpy(), 0.03 * basis.T @ basis
    covariance = covariance.numpy() + 0.02 * np.eye(4)
    for row, value in zip(rows.numpy(), found, strict=True):
        seen = ~np.isnan(row)
        normal = stats.multivariate_normal(row[seen], covariance[np.ix_(seen, seen)])
        expected = special.logsumexp(normal.logpdf(means[:, seen])) - np.log(len(means))
        assert value == pytest.approx(expected, abs=0.04)


def test_dominant_variables_are_grouped_by_their_largest_factor(fit):
    dominant = fit.dominant_variables()
    assert dominant["factor"].is_monotonic_increasing
    assert (dominant["factor"] == fit.loadings().idxmax(axis=1)[dominant.index]).all()
    assert dominant.groupby("factor")["lead"].is_monotonic_decreasing.all()


def test_second_moments_match_the_data(fit):
    np.testing.assert_allclose(fit.covariance(), FITTED.cov(ddof=0), atol=0.03)
    shares = fit.variance_explained()
    noise = (fit.draws("noise_variance").mean(("chain", "draw")).values / FITTED.var()).mean()
    assert shares.sum() == pytest.approx(1) and shares["noise"] == pytest.approx(noise, abs=0.03)


def test_signature_draws_are_made_on_request_within_the_budget(fit, monkeypatch):
    draws = fit.draws("loadings")
    assert draws.dims == ("chain", "draw", "variable", "factor") and draws.shape == (4, 200, 80, 3)
    fitted = (fit.draws("scores").values @ draws.values.swapaxes(2, 3)).mean((0, 1))
    np.testing.assert_allclose(fitted, fit.predict(), atol=0.02)
    monkeypatch.setattr(simplex, "MEMORY_BUDGET", draws.nbytes // 3)
    thinned = fit.draws("loadings")
    assert thinned.nbytes <= draws.nbytes // 3 and thinned.equals(draws.sel(draw=thinned["draw"]))


@pytest.mark.parametrize("prior", [BeG(max_factors=4), BeG.published(3)], ids=repr)
def test_a_saved_fit_gives_the_same_answers(prior, tmp_path):
    posterior = quick_fit(FITTED, prior, log_dir=tmp_path / "log")
    posterior.save(tmp_path / "fit.nc")
    loaded = torchfa.load(tmp_path / "fit.nc")
    assert loaded.summary() == posterior.summary()
    pd.testing.assert_frame_equal(loaded.loadings(), posterior.loadings())
    assert np.isfinite(loaded.log_predictive(NEW)).all()
    pd.testing.assert_frame_equal(loaded.scores(NEW), posterior.scores(NEW))


@pytest.mark.parametrize("question", ["coefficients", "partial_correlation", "count_probabilities"])
def test_questions_without_meaning_are_refused(fit, question):
    with pytest.raises(ValueError, match="no meaning for BeG"):
        getattr(fit, question)()
