"""Whole sweeps and fits on a GPU, for every prior, with the Triton twins off and on."""

import pytest
import torch
from torch.profiler import profile, record_function

from tests.support import BUILT_IN, MODELS, assert_same_draws, data_for, finished_run, quick_fit
from tests.test_checkpoint import broken_fit, first_sweep_and_result, often  # noqa: F401
from torchfa.kernels.fused import ENABLED
from torchfa.samplers import Step

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("error:Running without a CUDA graph")]

DEVICE = "cuda"
# The CUDA runtime's calls that block. Reading a value back ends in the first of them.
WAITS = {"cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize", "cudaMemcpy"}


@pytest.fixture(params=[False, True], ids=["torch", "twins"])
def twins(request, monkeypatch):
    monkeypatch.setitem(ENABLED, DEVICE, request.param)
    return request.param


def waits_in_a_sweep(prior, likelihood, *more_steps):
    """Eager, since a replayed graph would hide its steps from the profiler."""
    _, gibbs = finished_run(prior, likelihood, False, device=DEVICE, warmup=20, draws=5, seed=0)
    with torch.inference_mode(), profile() as profiler, record_function("whole sweep"):
        gibbs.runner([*gibbs.schedule[-1].steps, *more_steps])
    events = [e for e in profiler.events() if e.device_type == torch.autograd.DeviceType.CPU]
    # The profiler itself waits for the device when it stops.
    span = next(event.time_range for event in events if event.name == "whole sweep")
    return [
        e.name for e in events if e.name in WAITS and span.start < e.time_range.start < span.end
    ]


@pytest.mark.parametrize(("prior", "likelihood"), MODELS)
def test_a_sweep_never_waits_for_the_host(prior, likelihood, twins):
    assert waits_in_a_sweep(prior, likelihood) == []


def test_the_profiler_sees_a_planted_wait():
    peek = Step(
        "peek", lambda state: {"loadings": state["loadings"] * state["noise_rate"][0].item()}
    )
    assert waits_in_a_sweep("cusp", "gaussian", peek)


@pytest.mark.usefixtures("often")
@pytest.mark.parametrize(("prior", "likelihood"), MODELS)
def test_a_resumed_run_is_the_unbroken_one(prior, likelihood, twins, tmp_path):
    if prior in BUILT_IN and likelihood == "gaussian" and not twins:
        pytest.skip("test_checkpoint.py covers it")
    data = data_for(likelihood)
    settings = {"prior": prior, "likelihood": likelihood, "device": DEVICE}
    for sweep in (12, 37):  # in warm-up, and in sampling
        broken_fit(tmp_path, sweep, data, **settings)
    first, resumed = first_sweep_and_result(tmp_path, data, **settings)
    assert first == 37
    assert_same_draws(resumed, quick_fit(data, **settings))
