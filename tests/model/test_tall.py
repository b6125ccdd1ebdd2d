import dataclasses
import sys

import numpy as np
import pytest
import torch

import torchfa
from tests.support import quick_fit
from torchfa.model import tall
from torchfa.priors import CUSP, MGP, SIS
from torchfa.testing import check_capture, check_geweke


@pytest.fixture
def condensing(monkeypatch):
    monkeypatch.setattr(tall, "_LEAST_ROWS", 0)
    monkeypatch.setattr(tall, "_ROWS_PER_VARIABLE", 0)


def draw_condensed_data(state):
    """Draw all 14 rows and their scores, then turn them so that the first 7 hold everything."""
    scores, noise = state.random.normal((state.chains, 14, 7)).split([3, 4], 2)
    values = scores @ state["loadings"].mT + noise * state["noise_variance"].sqrt()[:, None]
    turned = torch.linalg.qr(torch.cat([values, scores], 2), mode="complete").R[:, :9]
    state.data = dataclasses.replace(state.data, values=turned[..., :4])
    state.forget_derived()
    return {"scores": turned[..., 4:]}


@pytest.mark.parametrize("prior", [CUSP(), MGP(), SIS()], ids=repr)
def test_the_condensed_sweep_is_exact(prior, condensing, monkeypatch):
    data, statistics = np.random.default_rng(0).normal(size=(14, 4)), prior.test_statistics
    check_capture(prior, data)
    monkeypatch.setattr(prior, "draw_data", draw_condensed_data, raising=False)
    # Condensed scores are known only up to a turn of the rows.
    monkeypatch.setattr(
        sys.modules["torchfa.testing.geweke"],
        "_NOT_PARAMETERS",
        ("log_likelihood", "scores_stale", "scores"),
    )
    monkeypatch.setattr(
        prior,
        "test_statistics",
        lambda s: {k: v for k, v in statistics(s).items() if k != "residuals"},
    )
    check_geweke(prior, data)


def test_a_condensed_fit_gives_the_same_answers(posterior, truth, condensing, device):
    assert torchfa.Sampler(truth.data).state.sizes["row"] == 25
    condensed = quick_fit(truth.data, warmup=200, draws=500, device=device)
    np.testing.assert_allclose(condensed.correlation(), posterior.correlation(), atol=0.03)
    np.testing.assert_allclose(condensed.scores(), posterior.scores(), atol=0.1)
    widths = [
        np.subtract(*each.interval("scores")).mean(axis=None) for each in (condensed, posterior)
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)
