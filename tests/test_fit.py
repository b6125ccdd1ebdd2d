import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import torchfa
from tests.support import quick_fit
from torchfa.priors import CUSP, MGP
from torchfa.samplers import Step


@pytest.mark.parametrize("prior", ["cusp", "mgp"])
@pytest.mark.parametrize("size", [(100, 20, 5), (60, 300, 4), (200, 30, 0)], ids=str)
def test_the_rank_is_found_in_any_units(prior, size, device):
    data = torchfa.simulate(*size, seed=3).data * np.logspace(-4, 4, size[1]) + 1e6
    assert quick_fit(data, prior, warmup=200, draws=60, device=device).n_factors == size[2]


@pytest.mark.parametrize("prior", ["cusp", "mgp"])
def test_capacity_grows_past_a_start_that_misses_factors(prior):
    # Eight strong factors push the other eight under the spectral start's threshold.
    data = torchfa.simulate(400, 60, 16, loading_sd=[6] * 8 + [1] * 8, seed=0).data
    assert quick_fit(data, prior, warmup=400, draws=50).n_factors == 16


@pytest.mark.parametrize("noise_sd", [1.0, 1e-3])
def test_float32_agrees_with_float64(noise_sd, device):
    data = torchfa.simulate(200, 15, 3, noise_sd=noise_sd, seed=2).data
    single, double = (
        quick_fit(data, chains=4, warmup=300, draws=600, dtype=dtype, device=device)
        for dtype in (torch.float32, torch.float64)
    )
    noises = [each.draws("noise_variance").mean(["chain", "draw"]) for each in (single, double)]
    np.testing.assert_allclose(*noises, rtol=0.08)
    np.testing.assert_allclose(noises[0].median(), noise_sd**2, rtol=0.25)
    np.testing.assert_allclose(single.correlation(), double.correlation(), atol=0.02)


def test_a_seed_fixes_the_draws_and_leaves_the_data_and_torch_alone(truth, device):
    data, generator = truth.data.copy(), torch.get_rng_state()
    first, again, other = (quick_fit(data, seed=seed, device=device) for seed in (5, 5, 6))
    assert first.draws("loadings").equals(again.draws("loadings"))
    assert not first.draws("loadings").equals(other.draws("loadings"))
    assert data.equals(truth.data)
    assert torch.get_rng_state().equal(generator)


def test_arrays_and_tensors_fit_like_frames(truth):
    values = truth.data.to_numpy(copy=True)
    expected = quick_fit(truth.data).covariance().to_numpy()
    for data in (values, torch.from_numpy(values).requires_grad_(), values.tolist()):
        np.testing.assert_allclose(quick_fit(data).covariance(), expected, atol=1e-3)


@pytest.mark.parametrize("prior", [CUSP(), MGP(), CUSP.published()], ids=repr)
@pytest.mark.parametrize("shape", [(3, 2), (3, 40), (50, 2)], ids=str)
def test_the_smallest_tables_fit(prior, shape):
    fitted = quick_fit(np.random.default_rng(0).normal(size=shape), prior, chains=1)
    assert np.isfinite(fitted.covariance()).all(axis=None)
    assert fitted.scores().shape == (shape[0], fitted.n_factors)


@pytest.mark.parametrize("prior", ["cusp", "mgp"])
def test_a_column_that_repeats_another_is_named(truth, prior):
    fitted = quick_fit(truth.data.assign(copy=2 * truth.data.x3), prior, warmup=300)
    assert "No noise in 'x3', 'copy'" in fitted.summary()
    assert fitted.correlation().loc["x3", "copy"] > 0.9999


def test_fixed_and_capped_ranks(truth):
    assert quick_fit(truth.data, MGP(n_factors=4)).loadings().shape == (12, 4)
    with pytest.warns(torchfa.ConvergenceWarning, match="Raise max_factors"):
        assert quick_fit(truth.data, CUSP(max_factors=1)).draws("loadings").sizes["factor"] == 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda d: d.assign(x2=["1"] * 299 + ["n/a!"]),
            "Column 'x2' of data holds text: 'n/a!' in row 299",
        ),
        (
            lambda d: d.assign(x2=d.x2.mask(d.index == 4, np.inf)),
            "row 4 and column 'x2' of data is inf",
        ),
        (lambda d: d.assign(x2=7.0), "constant in column 'x2'"),
        (lambda d: d.assign(x2=np.nan), "empty in column 'x2'"),
        (lambda d: d.assign(x2=d.x2 * 1e200), "spread is outside .* column 'x2'"),
        (lambda d: d.assign(day=pd.Timestamp(0)), "Column 'day' of data holds datetime"),
        (lambda d: d.rename(columns={"x2": "x1"}), "more than one column called 'x1'"),
        (lambda d: d.head(2), "at least 3 rows"),
        (lambda d: d.x1, "table with samples in rows"),
    ],
)
def test_bad_data_are_refused_by_name(truth, spoil, message):
    with pytest.raises(ValueError, match=message):
        torchfa.Sampler(spoil(truth.data))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior": "cups"}, "Unknown prior 'cups'. Choose from: .*cusp"),
        ({"prior": CUSP(n_factors=13)}, "more than the 12 columns"),
        ({"device": "cuda:99"}, "needs a CUDA GPU"),
        ({"device": "gpu"}, "device must be"),
        ({"dtype": torch.float16}, "dtype must be"),
        ({"draws": 0}, "draws must be a whole number"),
    ],
)
def test_bad_settings_are_refused_by_name(truth, settings, message):
    with pytest.raises(ValueError, match=message):
        torchfa.Sampler(truth.data, **settings)


def test_an_unwritable_log_folder_is_refused_before_sampling(truth, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="Cannot write TensorBoard logs"):
        quick_fit(truth.data, log_dir=tmp_path / "file" / "logs", callbacks=[pytest.fail])


@pytest.mark.parametrize("logged", [False, True])
def test_a_non_finite_chain_keeps_the_draws_before_it(truth, tmp_path, logged):
    sampler = torchfa.Sampler(truth.data, chains=2, warmup=20, draws=100, seed=0, device="cpu")
    factors = iter([torch.ones(2, 1)] * 12 + [torch.tensor([[1.0], [torch.nan]])] * 100)
    spoil = Step("spoil", lambda state: {"noise_variance": state["noise_variance"] * next(factors)})
    sampler.schedule[-1].steps.append(spoil)
    with pytest.raises(torchfa.NonFiniteError, match=r"'spoil'.*chain 1") as caught:
        sampler.run(progress=False, log_dir=tmp_path if logged else None)
    assert caught.value.posterior.draws("loadings").sizes["draw"] == 12
    assert np.isfinite(caught.value.posterior.covariance()).all(axis=None)


def test_a_failing_callback_keeps_the_draws_before_it(truth):
    with pytest.raises(ZeroDivisionError) as caught:
        quick_fit(truth.data, callbacks=[lambda state, sweep: 1 / (sweep.number - 34)])
    assert caught.value.posterior.draws("loadings").sizes["draw"] == 5


def test_ctrl_c_returns_the_draws_so_far(truth):
    def interrupt(state, sweep):
        if sweep.stage.sampling and sweep.position == 9:
            raise KeyboardInterrupt

    with pytest.warns(torchfa.ConvergenceWarning, match="stopped early, with 10 of 20"):
        assert quick_fit(truth.data, callbacks=[interrupt]).draws("scores").sizes["draw"] == 10


def test_tensorboard_gets_curves_histograms_diagnostics_and_a_picture(truth, tmp_path, device):
    logged = quick_fit(truth.data, log_dir=tmp_path, device=device)
    assert logged.draws("loadings").equals(quick_fit(truth.data, device=device).draws("loadings"))
    chain = EventAccumulator(str(tmp_path / "fit_1" / "chain_1")).Reload()
    wanted = "log_likelihood n_factors noise_variance_mean column_variance_mean sweeps_per_second"
    assert {f"trace/{name}" for name in wanted.split()} <= set(chain.Tags()["scalars"])
    assert "values/loadings" in chain.Tags()["histograms"]
    rates = [event.value for event in chain.Scalars("trace/noise_rate")]
    np.testing.assert_allclose(rates[30:], logged.draws("noise_rate")[1], rtol=1e-6)
    together = EventAccumulator(str(tmp_path / "fit_1" / "all_chains")).Reload()
    r_hat = together.Scalars("r_hat/covariance_largest")[-1].value
    assert r_hat == pytest.approx(logged.diagnostics()["r_hat"].max(), abs=0.005)
    assert together.Images("loadings/chain_0")


def test_the_progress_bar_names_the_device(truth, capsys):
    quick_fit(truth.data, progress=True)
    assert "CUSP on cpu: 100%" in capsys.readouterr().err
