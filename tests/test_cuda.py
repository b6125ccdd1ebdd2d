"""Whole sweeps and fits on a GPU, for every prior, with the Triton twins off and on."""

import functools

import numpy as np
import pytest
import torch
from torch.profiler import profile, record_function

import torchfa
from tests.support import BUILT_IN, PLUG_INS, assert_same_draws, quick_fit
from tests.test_checkpoint import broken_fit, first_sweep_and_result, often  # noqa: F401
from torchfa.kernels.fused import ENABLED
from torchfa.priors import BeG
from torchfa.samplers import Gibbs, Step

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("error:Running without a CUDA graph")]

DEVICE = "cuda"
# The CUDA runtime's calls that block. Reading a value back ends in the first of them.
WAITS = {"cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize", "cudaMemcpy"}
MODELS = [
    *((prior, "gaussian") for prior in (*BUILT_IN, *PLUG_INS)),
    *(("cusp", likelihood) for likelihood in ("probit", "ordinal", "count")),
]


@pytest.fixture(params=[False, True], ids=["torch", "twins"])
def twins(request, monkeypatch):
    monkeypatch.setitem(ENABLED, DEVICE, request.param)
    return request.param


def data_for(likelihood):
    data = torchfa.simulate(80, 8, 2, likelihood=likelihood, seed=0).data
    return data + 10 * (likelihood == "gaussian")  # BeG needs positive values


def finished_run(prior, likelihood, graph, **settings):
    sampler = torchfa.Sampler(
        data_for(likelihood), prior, likelihood=likelihood, device=DEVICE, **settings
    )
    gibbs = Gibbs(sampler.state, sampler.schedule, graph=graph)
    gibbs.run([sampler.trace])
    return sampler, gibbs


def waits_in_a_sweep(prior, likelihood, *more_steps):
    """Eager, since a replayed graph would hide its steps from the profiler."""
    _, gibbs = finished_run(prior, likelihood, False, warmup=20, draws=5, seed=0)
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


@functools.cache
def chain_means(prior, likelihood, dtype, graph, twins):
    """(chain, quantity) for the identified quantities. Each kind of run has a seed of its own."""
    seed = dtype.itemsize + 2 * graph + twins
    settings = {"chains": 32, "warmup": 300, "draws": 200, "seed": seed, "dtype": dtype}
    if prior == "beg":  # its identified quantities depend on the rank that a run settles on
        prior = BeG(n_factors=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ENABLED, DEVICE, twins)
        sampler, gibbs = finished_run(prior, likelihood, graph, **settings)
    assert not graph or gibbs.runner.replays > 0
    names = [quantity.name for quantity in sampler.prior.identified(sampler.state)]
    means = (sampler.posterior().draws(name).astype(float).mean("draw").values for name in names)
    return np.hstack([each.reshape(len(each), -1) for each in means])


@pytest.mark.parametrize(
    ("graph", "fused"),
    [(False, False), (True, False), (True, True)],
    ids=["eager", "graph", "twins"],
)
@pytest.mark.parametrize(("prior", "likelihood"), MODELS)
def test_float32_agrees_with_eager_float64(prior, likelihood, graph, fused):
    expected = chain_means(prior, likelihood, torch.float64, False, False)
    found = chain_means(prior, likelihood, torch.float32, graph, fused)
    # Chains are independent, so their spread gives the Monte Carlo error however they mix.
    error = np.sqrt((expected.var(0, ddof=1) + found.var(0, ddof=1)) / len(found))
    np.testing.assert_array_less(abs(found.mean(0) - expected.mean(0)), 5.5 * error + 1e-6)
