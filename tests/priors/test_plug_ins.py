"""What the author of a prior relies on."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import torchfa
from priors.horseshoe import Horseshoe
from priors.template import Relevance
from tests.support import PLUG_INS, quick_fit
from torchfa.priors import registry
from torchfa.testing import check_prior

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", PLUG_INS)
def test_every_plug_in_recovers_the_correlations(name, truth):
    found = quick_fit(truth.data, name, warmup=100, draws=50).correlation()
    assert np.abs(found - truth.correlation).mean(axis=None) < 0.05


def test_the_horseshoe_gets_everything_for_nothing(tmp_path):
    assert len((ROOT / "priors" / "horseshoe.py").read_text().splitlines()) <= 40
    truth = torchfa.simulate(200, 15, 1, likelihood="probit", missing=0.1, seed=0)
    fitted = quick_fit(truth.data, Horseshoe(), warmup=150, draws=100, log_dir=tmp_path)
    assert np.abs(fitted.correlation() - truth.correlation).mean(axis=None) < 0.12
    (events,) = tmp_path.glob("fit_1/chain_0/*")
    assert b"local_variance" in events.read_bytes()

    fitted.save(tmp_path / "fit.nc")
    program = "import sys, torchfa; p = torchfa.load(sys.argv[1]); print(p.loadings(), p.waic())"
    command = [sys.executable, "-c", program, tmp_path / "fit.nc"]
    without_plug_in = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert without_plug_in.stdout == f"{fitted.loadings()} {fitted.waic()}\n"


def relevance_with(update, log_prob=False):
    def conditional_update(self, state):
        energy = state["loadings"].square().sum(1) / 2
        return update(state, self.shape + state.sizes["variable"] / 2, self.rate + energy)

    members = {"conditional_update": conditional_update}
    return type(
        "Faulty",
        (Relevance,),
        members if log_prob else {**members, "log_prob": torchfa.Prior.log_prob},
    )()


FAULTS = {
    "rate for scale": (
        lambda s, a, b: {"relevance": s.random.gamma(a, 1 / b)},
        "relevance|non-finite",
    ),
    "shape off by a half": (lambda s, a, b: {"relevance": s.random.gamma(a + 0.5, b)}, "relevance"),
    "15% too large": (lambda s, a, b: {"relevance": 1.15 * s.random.gamma(a, b)}, "relevance"),
    "mean for a draw": (lambda s, a, b: {"relevance": a / b}, "relevance"),
    "columns swapped": (lambda s, a, b: {"relevance": s.random.gamma(a, b.flip(1))}, "Geweke"),
    "misspelt": (
        lambda s, a, b: {"relevence": a / b},
        "no variable 'relevence'. It has: .*relevance",
    ),
    "wrong shape": (lambda s, a, b: {"relevance": b.sum(1)}, r"must be \(chain, factor\)"),
    "global generator": (
        lambda s, a, b: {"relevance": torch.distributions.Gamma(a, b).sample()},
        "state.random",
    ),
    "in place": (
        lambda s, a, b: {"relevance": s["relevance"].copy_(s.random.gamma(a, b))},
        "writes into",
    ),
    "waits": (
        lambda s, a, b: {"relevance": s.random.gamma(a, b) * bool(b.sum())},
        "cannot be captured",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_named(fault):
    update, message = FAULTS[fault]
    with pytest.raises(AssertionError, match=message):
        check_prior(relevance_with(update))


def test_log_prob_says_which_method_is_wrong_and_which_way():
    with pytest.raises(AssertionError, match="conditional_update draws 'relevance' too large"):
        check_prior(relevance_with(FAULTS["15% too large"][0], log_prob=True))


def test_a_stale_value_is_caught():
    class Stale(Horseshoe):
        def conditional_update(self, state):
            energy = (state["loadings"].square() / state["local_variance"]).sum(1) / 2
            scale = state.random.gamma(1, 1 + 1 / state["column_variance"]) + energy
            column = state.random.inverse_gamma((1 + state.sizes["variable"]) / 2, scale)
            return {**super().conditional_update(state), "column_variance": column}

    with pytest.raises(AssertionError, match="Geweke"):
        check_prior(Stale())


def test_loadings_that_are_not_normal_lose_the_moves_that_assume_it(truth):
    class Positive(Relevance):
        def draw_loadings(self, state, relaxation):
            return {"loadings": super().draw_loadings(state, relaxation)["loadings"].abs()}

    with pytest.warns(UserWarning, match="runs without .* rotate, shear, scale"):
        schedule = torchfa.Sampler(truth.data, Positive()).schedule
    assert "shear" not in str(schedule)


def test_a_precision_without_its_variable_axis_is_refused(truth):
    flat = type("Flat", (Relevance,), {"loading_precision": lambda _, state: state["relevance"]})
    with pytest.raises(ValueError, match="loading_precision returned shape"):
        quick_fit(truth.data, flat())


def test_names_are_unique_and_other_packages_can_add_theirs(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="belongs to CUSP; choose another"):
        torchfa.register_prior("cusp")(Relevance)
    (info := tmp_path / "other-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: other\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[torchfa.priors]\ntheirs = priors.template:Relevance\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    assert isinstance(registry.resolve_prior("theirs"), Relevance)


def test_the_script_with_its_own_loop(capsys):
    runpy.run_path(str(ROOT / "samplers" / "own_loop.py"))
    assert "Factors: 4" in capsys.readouterr().out
