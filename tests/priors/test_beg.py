"""BeG as a user meets it: what it recovers, and what it refuses."""

import signal
import warnings

import numpy as np
import pandas as pd
import pytest

import torchfa
from examples.beg_tools import rmse, simulate, unmixed, vca
from tests.support import quick_fit
from torchfa.priors import BeG

DATA, TRUTH = simulate(7, factors=3, rows=60, genes=100, decibels=25)


def test_it_counts_the_factors_and_beats_vca(device):
    posterior = quick_fit(DATA, BeG(max_factors=6), warmup=300, draws=100, device=device)
    assert posterior.n_factors == 3 == posterior.count_probabilities().idxmax()
    error = rmse(unmixed(posterior).proportions, TRUTH.proportions)
    assert error < min(0.04, rmse(vca(DATA, 3).proportions, TRUTH.proportions))
    assert "may be more" not in posterior.summary()


def test_every_chain_finds_the_count_in_quiet_data():
    sampler = torchfa.Sampler(simulate(1002, decibels=40)[0], BeG(), seed=0, device="cpu")
    torchfa.samplers.Gibbs(sampler.state, sampler.schedule[:1]).run()
    assert sampler.state["factor_on"].sum(1).tolist() == [4] * 4


def test_it_says_when_the_count_reaches_the_cap():
    assert "may be more" in quick_fit(DATA, BeG(max_factors=2), warmup=90).summary()


def test_noise_alone_is_one_factor():
    data, _ = simulate(0, factors=1, rows=40, genes=60)
    posterior = quick_fit(data, BeG(max_factors=4), warmup=300)
    assert posterior.n_factors == 1
    np.testing.assert_allclose(posterior.loadings()["F1"], data.mean().clip(0), atol=0.05)


def test_exact_mixtures_are_unmixed():
    _, truth = simulate(1, factors=3, rows=30, genes=20, sparse=True)
    posterior = quick_fit(truth.proportions @ truth.signatures, BeG(n_factors=3), warmup=200)
    assert rmse(posterior.scores().to_numpy(), truth.proportions) < 0.01


def test_the_published_signatures_are_non_negative_without_clipping():
    sampler = torchfa.Sampler(DATA, BeG.published(4), warmup=30, draws=30, seed=0, device="cpu")
    posterior, encoding = sampler.run(progress=False), sampler.encoding
    centred = posterior.draws("vertices").values @ encoding.basis * encoding.scale
    assert (encoding.center.clip(1e-5) + centred).min() > -1e-5
    assert (posterior.draws("scores")[..., -1] > 0).all()


def test_known_signatures_name_and_fix_factors_that_no_row_comes_near():
    random = np.random.default_rng(0)
    proportions = random.dirichlet([8, 8, 8], 60)
    data = pd.DataFrame(proportions @ TRUTH.signatures + random.normal(0, 0.02, (60, 100)))
    known = pd.DataFrame(TRUTH.signatures.T, columns=["a", "b", "c"]).iloc[:20:-1].copy()
    known.iloc[:10, 0] = np.nan
    posterior = quick_fit(data, BeG(n_factors=3, signatures=known), warmup=60)
    assert list(posterior.scores()) == ["a", "b", "c"]
    assert np.abs(posterior.scores() - proportions).mean(axis=None) < 0.02


def test_a_known_signature_stays_while_the_rest_are_counted():
    known = pd.Series(TRUTH.signatures[2], DATA.columns, name="liver")
    scores = quick_fit(DATA, BeG(max_factors=5, signatures=known), warmup=300).scores()
    assert list(scores) == ["liver", "F2", "F3"]
    assert np.abs(scores["liver"] - TRUTH.proportions[:, 2]).mean() < 0.04


@pytest.mark.parametrize(("power", "expected"), [(0, 0), (0.6, 0.6), (2, 1)])
def test_the_growth_of_the_noise_is_estimated(power, expected):
    clean = TRUTH.proportions @ TRUTH.signatures
    noise = np.random.default_rng(0).normal(0, 0.02, clean.shape) * clean.mean(0) ** (power / 2)
    encoding = torchfa.Sampler(clean + noise, BeG(n_factors=3)).encoding
    assert encoding.noise_power == pytest.approx(expected, abs=0.1)


def test_only_shared_residuals_raise_the_noise():
    def inflation(data):
        encoding = torchfa.Sampler(data, BeG(n_factors=3, noise_power=0)).encoding
        return encoding.shared_variances[2] / encoding.leftover_variances[2]

    data, _ = simulate(0, factors=3, genes=1000, decibels=30)
    random = np.random.default_rng(0)
    assert inflation(data) < 1.05
    assert inflation(data + 0.01 * random.normal(size=(128, 2)) @ random.normal(size=(2, 1000))) > 5


def test_the_answer_does_not_depend_on_the_units_or_on_empty_columns():
    first = quick_fit(DATA.assign(unseen=0.0), BeG(n_factors=3))
    second = quick_fit(DATA.assign(unseen=0.0) * 2.0**40, BeG(n_factors=3))
    np.testing.assert_allclose(first.scores(), second.scores(), atol=1e-6)
    np.testing.assert_allclose(first.loadings(), second.loadings() / 2.0**40, atol=1e-6)


def test_a_run_interrupted_after_the_count_resumes_to_the_same_draws(tmp_path):
    def interrupt(state, sweep):
        if sweep.stage.name == "settle":
            signal.raise_signal(signal.SIGINT)

    prior = BeG(max_factors=5)
    with pytest.raises(KeyboardInterrupt):
        quick_fit(DATA, prior, checkpoint=tmp_path, callbacks=[interrupt])
    resumed = quick_fit(DATA, prior, checkpoint=tmp_path)
    assert resumed.draws("vertices").equals(quick_fit(DATA, prior).draws("vertices"))


def test_cross_validation_prefers_the_true_count():
    short = {"folds": 2, "chains": 1, "warmup": 30, "draws": 20, "seed": 0, "progress": False}
    two, three = (torchfa.cross_validate(DATA, BeG(count), **short) for count in (2, 3))
    assert three.pointwise.sum() > two.pointwise.sum()


def test_three_rows_are_enough():
    assert quick_fit(DATA[:3], "beg").n_factors <= 2


@pytest.mark.parametrize(
    ("data", "prior", "settings", "message"),
    [
        (DATA - DATA.mean(), "beg", {}, "centred or negative"),
        (DATA.assign(gene3=np.nan), "beg", {}, "column 'gene3' is missing"),
        (DATA, "beg", {"likelihood": "count"}, "Gaussian, not 'count'"),
        (DATA, "beg", {"likelihood": {"gene0": "probit"}}, "Gaussian, not 'probit'"),
        (DATA, "beg", {"covariates": DATA[["gene0"]]}, "leave out `covariates`"),
        (DATA, "beg", {"standardize": True}, "does not standardise"),
        (DATA[:5], BeG(n_factors=5), {}, "at most 4"),
        (np.ones((5, 5)), "beg", {}, "nothing to unmix"),
        (DATA, BeG(signatures=TRUTH.signatures), {}, "3 rows, and data 100 columns"),
        (
            DATA,
            BeG(signatures=pd.Series({"x": 1.0}, name="a")),
            {},
            "matches the data in column 'a'",
        ),
        (DATA, BeG(n_factors=2, signatures=TRUTH.signatures.T), {}, "fewer than the 3"),
    ],
)
def test_bad_input_is_refused_before_sampling(data, prior, settings, message):
    with pytest.raises(ValueError, match=message):
        torchfa.Sampler(data, prior, **settings)


@pytest.mark.parametrize("settings", [{"alpha": 0.01}, {"noise_power": 3}, {"known_sd": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        BeG(**settings)


def test_only_logarithms_get_the_hint():
    expression = 300 * DATA.clip(0.01)
    with pytest.warns(UserWarning, match="log-transformed"):
        torchfa.Sampler(np.log2(expression), "beg")
    with warnings.catch_warnings(action="error"):
        for data in (expression, DATA, 2 * DATA):
            torchfa.Sampler(data, "beg")


def test_rat_tissues_are_unmixed(public_data):
    folder = public_data / "rat_tissue_mix_gse19830"
    expression = 2 ** pd.read_csv(folder / "expression_log2.csv.gz", index_col=0)
    truth = pd.read_csv(folder / "proportions.csv", index_col=0)
    posterior = quick_fit(expression, BeG(n_factors=3), warmup=200, draws=200)
    assert rmse(posterior.scores().to_numpy(), truth.to_numpy()) < 0.07
