"""Each numba twin against its torch version, or against SciPy."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from scipy import stats

import torchfa
from tests.kernels import twin_checks
from torchfa.kernels import fused, linalg
from torchfa.kernels.fused import cpu
from torchfa.kernels.fused.cpu import cache, launch
from torchfa.samplers import Gibbs

CHECKED_BELOW = ("fill_normal", "fill_uniform", "shared_product")


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", [name for name in cpu.__all__ if name not in CHECKED_BELOW])
def test_a_twin_agrees_with_torch(name, threads, monkeypatch):
    monkeypatch.setattr(launch, "_NANOSECONDS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    check = getattr(twin_checks, f"check_{name}")
    check(getattr(cpu, name), "cpu")
    if "dtype" in inspect.signature(check).parameters:
        check(getattr(cpu, name), "cpu", torch.float64)


@pytest.mark.parametrize(("draw", "law"), [("normal", stats.norm), ("uniform", stats.uniform)])
def test_bulk_draws_have_their_law_and_are_independent(draw, law):
    random = twin_checks.stream("cpu")
    first, second = (getattr(random, draw)((1_000_001,)).double().numpy() for _ in range(2))
    shares = law.cdf(first)
    assert 0 < shares.min() < 1e-5 and 1 - 1e-5 < shares.max() < 1
    assert stats.kstest(shares, "uniform").pvalue > 1e-3
    assert stats.binomtest(int((abs(shares - 0.5) > 0.4999).sum()), len(first), 2e-4).pvalue > 1e-3
    # Neighbours, the two numbers from one word, and the same place in the next call.
    for other in (np.roll(first, 1), np.roll(first, -500_001), second):
        table = np.histogram2d(shares, law.cdf(other), 20, [(0, 1)] * 2)[0]
        assert stats.chisquare(table.ravel()).pvalue > 1e-3


def test_bulk_draws_follow_the_seed_on_any_number_of_threads(monkeypatch):
    alone = twin_checks.stream("cpu").normal((3, 1001))
    monkeypatch.setattr(launch, "_NANOSECONDS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(twin_checks.stream("cpu").normal((3, 1001)), alone)


def test_large_shared_products():
    random = twin_checks.stream("cpu")
    batch = random.normal((3, 400, 9), torch.float64).mT
    for matrix in (random.normal((400, 500)), random.normal((500, 400)).mT):
        twin_checks.assert_agrees(
            linalg.shared_product, linalg.shared_product, batch, matrix, tolerance=2e-4
        )


def test_the_switch_turns_twins_off(monkeypatch):
    monkeypatch.setitem(fused.ENABLED, "cpu", False)
    expected = torch.randn(5000, generator=torch.Generator().manual_seed(0))
    assert torch.equal(twin_checks.stream("cpu").normal((5000,)), expected)


def halve(values):
    return values / 2


def test_the_cache_is_used_unless_it_is_stale_or_damaged(tmp_path, monkeypatch):
    def hits():
        compiled = launch.kernel(halve)
        assert compiled(3.0) == 1.5
        return sum(compiled.stats.cache_hits.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [hits(), hits()] == [0, 1]
    monkeypatch.setattr(cache, "_SOURCES", "edited")
    assert [hits(), hits()] == [0, 1]
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(b"")
    assert [hits(), hits()] == [0, 1]


def test_twins_work_after_the_pool_has_closed(monkeypatch):
    expected, closed = twin_checks.stream("cpu").normal((3, 1001)), ThreadPoolExecutor()
    closed.shutdown()
    monkeypatch.setattr(launch, "_pool", lambda process: closed)
    monkeypatch.setattr(launch, "_NANOSECONDS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(twin_checks.stream("cpu").normal((3, 1001)), expected)


@pytest.mark.parametrize("prior", ["mgp", "sis", "flexmsfa"])
def test_twins_ignore_the_default_device(prior):
    data = torchfa.simulate(100, 20, 2, likelihood="ordinal", seed=0).data
    sampler = torchfa.Sampler(data, prior, likelihood="ordinal", warmup=10, draws=1, device="cpu")
    gibbs = Gibbs(sampler.state, sampler.schedule)
    gibbs.run()
    with torch.device("meta"):
        gibbs.runner(sampler.schedule[-1].steps)
    assert sampler.state["loadings"].isfinite().all()
