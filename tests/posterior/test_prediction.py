import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import torchfa
from tests.support import quick_fit
from torchfa.posterior import gaussian_rows
from torchfa.posterior.prediction import Predictor
from torchfa.priors import CUSP, SIS


def one_draw(data, prior="cusp", **settings):
    fitted = quick_fit(data, prior, chains=1, draws=1, warmup=60, **settings)
    loadings = fitted.draws("loadings").values[0, 0].astype(float)
    return fitted, loadings @ loadings.T + np.diag(fitted.draws("noise_variance").values[0, 0])


def test_gaussian_rows_match_scipy_with_and_without_gaps(truth):
    fitted, covariance = one_draw(truth.data * 30 + 5)
    new = torchfa.simulate(8, 12, 2, seed=5).data * 30
    mean, seen = fitted.coefficients()["intercept"].to_numpy(), np.arange(12) > 3
    expected = stats.multivariate_normal.logpdf(new, mean, covariance)
    np.testing.assert_allclose(fitted.log_predictive(new), expected, atol=1e-6, rtol=0)

    gappy, known = new.where(np.broadcast_to(seen, new.shape)), covariance[np.ix_(seen, seen)]
    expected = stats.multivariate_normal.logpdf(new.loc[:, seen], mean[seen], known)
    np.testing.assert_allclose(fitted.log_predictive(gappy), expected, atol=1e-6, rtol=0)
    pulled = (new.to_numpy() - mean)[:, seen] @ np.linalg.solve(
        known, covariance[np.ix_(seen, ~seen)]
    )
    np.testing.assert_allclose(fitted.predict(gappy).loc[:, ~seen], mean[~seen] + pulled, atol=1e-6)


@pytest.mark.parametrize("likelihood", ["probit", "ordinal", "count"])
def test_latent_rows_match_numerical_integration(likelihood):
    truth = torchfa.simulate(150, 4, 1, likelihood=likelihood, n_covariates=1, seed=0)
    fitted = quick_fit(
        truth.data, CUSP(1), likelihood=likelihood, covariates=truth.covariates, draws=100
    )
    new, grid = truth.data[:10], np.linspace(-7, 7, 281)
    loadings, noise, slopes = (
        np.concatenate(fitted.draws(n).values)
        for n in ("loadings", "noise_variance", "coefficients")
    )
    if likelihood == "count":
        lower, upper = np.log(new.to_numpy().clip(1e-300)), np.log1p(new.to_numpy())
    else:
        cuts = (
            np.concatenate(fitted.draws("cut_points").values)
            if likelihood == "ordinal"
            else 0 * loadings
        )
        edges = np.pad(cuts, ((0, 0), (0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        level = (new - truth.data.min()).to_numpy(int)
        lower, upper = edges[:, range(4), level], edges[:, range(4), level + 1]
    mean = np.c_[np.ones(10), truth.covariates[:10]] @ slopes.swapaxes(1, 2)
    mean, spread = (
        mean + grid[:, None, None, None] * loadings.swapaxes(1, 2),
        np.sqrt(noise)[:, None],
    )
    mass = (special.ndtr((upper - mean) / spread) - special.ndtr((lower - mean) / spread)).prod(-1)
    expected = np.log(np.trapezoid(mass.mean(1) * stats.norm.pdf(grid)[:, None], grid, axis=0))
    found = fitted.log_predictive(new, truth.covariates)
    errors = np.array(found.attrs["mc_error"])
    assert (errors < 0.03).all()
    assert (np.abs(found - expected) < 0.01 + 4 * errors).all()


@pytest.mark.parametrize("likelihood", ["gaussian", "probit", "ordinal", "count"])
def test_expected_values_are_the_means_of_replicates(likelihood):
    truth = torchfa.simulate(80, 6, 1, loading_sd=0.5, likelihood=likelihood, missing=0.2, seed=0)
    fitted = quick_fit(truth.data, likelihood=likelihood, draws=400)
    for data in (None, truth.data):
        replicates = fitted.sample_predictive(data, draws=800)
        assert replicates.shape == (800, 80, 6)
        capped = replicates.clip(max=10 * (truth.data.max().to_numpy() + 2)).mean("row")
        errors = fitted.predict(data).mean().to_numpy() - capped.mean("draw")
        assert (np.abs(errors) < 5 * capped.std("draw") / 800**0.5).all()
    assert fitted.predict().corrwith(fitted.predict(truth.data)).min() > 0.9


def test_predictive_intervals_cover_hidden_cells():
    full = torchfa.simulate(300, 15, 3, seed=0).data
    hidden = np.random.default_rng(1).random(full.shape) < 0.25
    fitted = quick_fit(full.mask(hidden)[:200], warmup=150, draws=200)
    ends = zip(
        fitted.predict_interval(), fitted.predict_interval(full.mask(hidden)[200:]), strict=True
    )
    lower, upper = (pd.concat(end) for end in ends)
    assert 0.87 < ((lower < full) & (full < upper)).to_numpy()[hidden].mean() < 0.93


def test_new_scores_match_fitted_scores(posterior, truth):
    np.testing.assert_allclose(
        posterior.scores(truth.data[:20]), posterior.scores()[:20], atol=0.06
    )


def test_loo_waic_and_lpml_agree_with_cross_validation(posterior, truth):
    settings = {"warmup": 100, "draws": 100, "chains": 2, "seed": 0, "progress": False}
    held_out = torchfa.cross_validate(truth.data, folds=10, **settings)
    for score in (posterior.loo(), posterior.waic(), posterior.lpml()):
        assert score == pytest.approx(held_out, abs=15)
        assert score.pointwise.corr(held_out.pointwise) > 0.99
    table = torchfa.compare(
        {"one": quick_fit(truth.data, CUSP(1), draws=200), "learned": posterior}
    )
    assert list(table.index) == ["learned", "one"]
    assert table.difference["one"] < -4 * table.difference_se["one"]


def test_the_check_finds_a_skewed_column(truth):
    p_values = quick_fit(truth.data.assign(x1=np.exp(truth.data.x1)), draws=100).check()
    assert p_values.loc["x1", "skewness"] == 0
    assert p_values["sd"].between(0.1, 0.9).all()


def test_intervals_and_subsets_agree_with_the_whole(posterior):
    for name in ("loadings", "scores", "covariance", "correlation", "partial_correlation"):
        (lower, upper), mean = posterior.interval(name), getattr(posterior, name)()
        assert ((lower <= mean) & (mean <= upper)).all(axis=None)
    some = ["x7", "x2"]
    np.testing.assert_allclose(
        posterior.partial_correlation(variables=some),
        posterior.partial_correlation().loc[some, some],
        atol=1e-5,
    )
    watched = posterior.draws("covariance").sel(pair="x2, x7").quantile(0.25).item()
    assert posterior.interval("covariance", 0.5, variables=some).lower.iloc[0, 1] == pytest.approx(
        watched, 1e-4
    )


def test_variance_shares(posterior, truth):
    shares = posterior.variance_explained()
    assert shares.sum() == pytest.approx(1)
    assert shares["noise"] == pytest.approx((1 / np.diag(truth.covariance)).mean(), abs=0.03)


def test_the_best_draw_of_a_sparse_fit_has_exact_zeros():
    fitted = quick_fit(torchfa.simulate(150, 20, 2, density=0.4, seed=0).data, SIS(), warmup=150)
    assert (fitted.map_loadings() == 0).mean(axis=None) > 0.25
    # One draw lies about a posterior sd, 0.1 here, from the mean; a swapped column would give 1.
    assert np.square(fitted.map_loadings() - fitted.loadings()).mean(axis=None) < 0.2**2


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (lambda p, d: p.inclusion(), "no meaning for CUSP"),
        (lambda p, d: p.covariance("a"), "no groups"),
        (lambda p, d: p.predict(d.drop(columns="x3")), "lacks 'x3'"),
        (lambda p, d: p.predict(d, covariates=d), "had no covariates"),
        (lambda p, d: p.interval("loading"), "Choose from"),
        (lambda p, d: p.correlation(variables=["y"]), "no variable 'y'"),
    ],
)
def test_a_question_without_an_answer_says_why(posterior, truth, question, message):
    with pytest.raises(ValueError, match=message):
        question(posterior, truth.data)


@pytest.mark.parametrize("prior", ["cusp", "sis"])
@pytest.mark.parametrize("rank", [0, 1])
def test_every_answer_holds_at_low_ranks_and_after_loading(prior, rank, tmp_path):
    data = torchfa.simulate(80, 8, rank, missing=0.05, seed=4).data
    fitted = quick_fit(data, prior, warmup=100, draws=30)
    fitted.save(tmp_path / "fit.nc")
    loaded = torchfa.load(tmp_path / "fit.nc")
    assert loaded.n_factors == rank
    for question in (
        lambda p: p.scores(data[:3]),
        lambda p: p.map_loadings(),
        lambda p: p.interval("loadings").lower,
        lambda p: p.variance_explained(by_variable=True),
        lambda p: p.predict(data),
        lambda p: p.predict_interval().upper,
        lambda p: p.check(),
        lambda p: p.waic().pointwise,
    ):
        assert question(loaded).equals(question(fitted))
        assert np.isfinite(question(loaded).to_numpy()).all()


@pytest.mark.parametrize("n_covariates", [0, 2])
def test_the_closed_forms_are_the_general_answers(n_covariates, monkeypatch):
    truth = torchfa.simulate(60, 7, 2, n_covariates=n_covariates, seed=3)
    data, side = truth.data * 50 + 1e7, {"offset": np.linspace(-9, 9, 60)}
    side["covariates"] = truth.covariates
    fitted, new = quick_fit(data, **side), data.assign(x2=np.nan, x5=np.nan)
    monkeypatch.setattr(gaussian_rows, "_BLOCK_ENTRIES", 2000)
    closed = fitted.predict(new, **side), fitted.log_predictive(new, **side)
    monkeypatch.setattr(Predictor, "_gaussian_rows", lambda *_: None)
    np.testing.assert_allclose(closed[0], fitted.predict(new, **side), rtol=0, atol=1e-5)
    np.testing.assert_allclose(closed[1], fitted.log_predictive(new, **side), rtol=1e-8)
