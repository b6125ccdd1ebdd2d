import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import torchfa
from tests.support import quick_fit
from torchfa.kernels.varimax import varimax
from torchfa.posterior import alignment

ANSWERS = ["loadings", "scores", "covariance", "correlation", "partial_correlation", "diagnostics"]


def test_matrices_are_the_means_of_their_draws(posterior):
    loadings, noise = (posterior.draws(name).values for name in ("loadings", "noise_variance"))
    covariance = loadings @ loadings.swapaxes(-1, -2) + noise[..., None] * np.eye(12)

    def scaled(matrices):
        spread = np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
        return (matrices / spread[..., None] / spread[..., None, :]).mean((0, 1))

    np.testing.assert_allclose(posterior.covariance(), covariance.mean((0, 1)), atol=1e-4)
    np.testing.assert_allclose(posterior.correlation(), scaled(covariance), atol=1e-5)
    partial = 2 * np.eye(12) - scaled(np.linalg.inv(covariance))
    np.testing.assert_allclose(posterior.partial_correlation(), partial, atol=1e-5)
    watched = posterior.draws("covariance").sel(pair="x2, x7")
    np.testing.assert_allclose(watched, covariance[..., 1, 6], atol=1e-4)


def test_the_log_likelihood_is_in_the_users_units(posterior, truth):
    loadings, noise = (posterior.draws(n).values[1, 5] for n in ("loadings", "noise_variance"))
    normal = stats.multivariate_normal(truth.data.mean(), loadings @ loadings.T + np.diag(noise))
    found = posterior.draws("log_likelihood").values[1, 5]
    assert found == pytest.approx(normal.logpdf(truth.data).sum(), abs=0.01)


def test_aligned_loadings_and_scores_recover_the_signal(posterior, truth):
    signal = (truth.scores - truth.scores.mean()) @ truth.loadings.T
    error = posterior.scores() @ posterior.loadings().T - signal
    assert posterior.n_factors == 2
    assert np.square(error).mean(axis=None) < 0.25
    assert posterior.converged
    assert "Converged: yes" in posterior.summary()


def test_other_seeds_give_the_same_frame(posterior, truth):
    other = quick_fit(truth.data, warmup=200, draws=300, seed=9)
    np.testing.assert_allclose(other.loadings(), posterior.loadings(), atol=0.05)


def test_a_short_run_is_not_converged_and_says_what_to_do(truth):
    with pytest.warns(torchfa.ConvergenceWarning, match="Not converged: .* Raise warmup"):
        assert not quick_fit(truth.data, draws=10).converged
    assert "too few draws" in quick_fit(truth.data, draws=1).summary()


@given(
    st.integers(0, 10**6), st.integers(1, 4), st.sampled_from(["rotation", "signed permutation"])
)
def test_alignment_undoes_the_symmetry(seed, factors, symmetry):
    random = np.random.default_rng(seed)
    base = np.pad(random.normal(size=(15, factors)), ((0, 0), (0, 2)))
    if symmetry == "rotation":
        turns = stats.ortho_group.rvs(factors + 2, 6, random)
    else:
        turns = np.stack(
            [random.permutation(np.diag(random.choice([-1, 1], factors + 2))) for _ in range(6)]
        )
    draws = base @ turns
    reference = alignment.reference_loadings(draws, factors, symmetry)
    aligned = draws @ alignment.transforms(draws, reference, symmetry)
    np.testing.assert_allclose(aligned, np.broadcast_to(reference, aligned.shape), atol=1e-8)
    np.testing.assert_allclose(reference @ reference.T, base @ base.T, atol=1e-8)


def test_varimax_finds_simple_structure():
    simple = np.kron(np.eye(3), np.ones((4, 1)))
    mixed = simple @ stats.ortho_group.rvs(3, random_state=0)
    found = np.abs(mixed @ varimax(mixed))
    np.testing.assert_allclose(np.sort(found, 1), np.sort(simple, 1), atol=1e-5)


@pytest.mark.parametrize(
    "rows",
    [
        pd.RangeIndex(40),
        pd.Index(["Åland/日", "twice"] * 20, name="site"),
        pd.date_range("2020-01-01", periods=40, name="day"),
        pd.date_range("2020-01-01", periods=40, tz="Europe/Helsinki"),
        pd.period_range("2020-01", periods=40, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(20)], names=["site", "year"]),
    ],
    ids=lambda rows: str(rows.dtype),
)
def test_every_answer_survives_saving(rows, tmp_path):
    data = torchfa.simulate(40, 6, 1, seed=0).data.set_axis(rows)
    data.columns = ["a", 2, "c/d", "row", "é", "f"]
    fitted = quick_fit(data)
    fitted.save(tmp_path / "fit.nc")
    loaded = torchfa.load(tmp_path / "fit.nc")
    for answer in ANSWERS:
        pd.testing.assert_frame_equal(getattr(loaded, answer)(), getattr(fitted, answer)())
    assert loaded.summary() == fitted.summary()
    assert loaded.scores().index.equals(rows)
    assert loaded.scores().index.names == rows.names
    assert loaded.loadings().index.equals(data.columns)


def test_rank_zero_has_empty_loadings():
    fitted = quick_fit(torchfa.simulate(200, 30, 0, seed=0).data, warmup=100)
    assert (fitted.loadings().shape, fitted.scores().shape) == ((30, 0), (200, 0))
    assert "Factors: 0" in fitted.summary()


def test_arrays_over_the_budget_are_thinned_into_their_own_group(truth, tmp_path):
    sampler = torchfa.Sampler(truth.data, warmup=100, draws=200, seed=0, device="cpu")
    sampler.trace.budget = 10**6
    sampler.run(progress=False).save(tmp_path / "fit.nc")
    loaded = torchfa.load(tmp_path / "fit.nc")
    kept = loaded.to_datatree()["posterior_scores"]["draw"].values
    assert kept[1] > 1
    assert loaded.draws("covariance").sizes["draw"] == 200
    whole = torchfa.fit(truth.data, warmup=100, draws=200, seed=0, device="cpu", progress=False)
    assert loaded.draws("scores").equals(whole.draws("scores").sel(draw=kept))
    width = np.subtract(*whole.interval("scores", 0.68)[::-1]).mean(axis=None) / 2
    assert (
        np.abs(loaded.scores() - whole.scores()).mean(axis=None)
        < 2 * width / (4 * len(kept)) ** 0.5
    )


def test_foreign_and_later_files_are_refused(posterior, tmp_path):
    (tmp_path / "text.nc").write_text("not netCDF")
    xr.Dataset().to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    later = posterior.to_datatree()
    later.attrs["torchfa_format"] = 99
    later.to_netcdf(tmp_path / "later.nc", engine="h5netcdf")
    for name, message in [("text", "damaged"), ("other", "did not save"), ("later", "Upgrade")]:
        with pytest.raises(ValueError, match=message):
            torchfa.load(tmp_path / f"{name}.nc")
