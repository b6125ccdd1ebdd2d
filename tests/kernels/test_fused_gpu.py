"""Each Triton twin against its torch version. Without a GPU, Triton's interpreter runs them.

The interpreter is chosen before Triton is imported, so the `check_` functions run in a process of
their own: `TRITON_INTERPRET=1 python -m tests.kernels.test_fused_gpu cpu [NAME ...]`.
"""

import functools
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import special, stats

import torchfa
from tests.kernels import twin_checks
from tests.kernels.twin_checks import assert_agrees, gram_of, stream
from torchfa.kernels import givens, scans, truncated
from torchfa.kernels.fused import cpu
from torchfa.kernels.polya_gamma import reject_polya_gamma
from torchfa.priors import CUSP, MGP, SIS
from torchfa.samplers import Gibbs

triton = pytest.importorskip("triton")
gpu = pytest.importorskip("torchfa.kernels.fused.gpu")

KERNELS = {
    "scan_regressions": scans.scan_regressions,
    "shear_rows": scans.shear_rows,
    "turn_heavy_rows": givens.turn_heavy_rows,
    "relax_in_intervals": truncated.relax_in_intervals,
}


def arguments_of(name, random, chains, rows, columns):
    size, gram = (chains, rows, columns), gram_of(random, chains, rows)
    values, normal, positive = random.normal(size), random.normal(size), 0.5 + random.uniform(size)
    noise, weight = (0.5 + random.uniform(s) for s in ((chains, 1, columns), (chains, rows)))
    order = random.uniform((2, chains, rows)).argsort()
    pairs = givens.pair_up(order)
    offers = (pairs, *random.normal((2, *pairs.shape[:3]), torch.float64) / 30)
    return {
        "scan_regressions": (values, 9 * normal, gram, noise, positive, normal, -0.9, -positive),
        "shear_rows": (values, positive, gram, order[0], random.normal(gram.shape), -0.9),
        "turn_heavy_rows": (values, weight.double(), 3.0, gram.double(), weight.double(), *offers),
        "relax_in_intervals": (values, -normal, noise, values - 1, values + positive, normal, -0.9),
        "reject_polya_gamma": (values, random),
    }[name]


def first_result(found):
    return found[0] if isinstance(found, tuple) else found


def check_against_torch(device):
    for name in KERNELS:
        getattr(twin_checks, f"check_{name}")(getattr(gpu, name), device)


def check_float64_over_many_tiles(device):
    """In the last case each program of a shear, and of a turn, loops over its columns."""
    random = stream(device, torch.float64)
    for name, size in [
        ("scan_regressions", (1, 40, 70)),
        ("shear_rows", (1, 2, 8300)),
        ("turn_heavy_rows", (2, 5, 8300)),
    ]:
        arguments = arguments_of(name, random, *size)
        assert_agrees(getattr(gpu, name), KERNELS[name], *arguments, tolerance=1e-9)


def check_odd_inputs(device):
    random = stream(device)
    for name in gpu.__all__:
        twin = getattr(gpu, name)
        for size in [(0, 2, 3), (2, 0, 3), (2, 2, 0)]:
            assert first_result(twin(*arguments_of(name, random, *size))).shape == size
        values, *others = arguments_of(name, random, 2, 2, 3)
        values[0, 1, 2] = torch.nan
        found = first_result(twin(values, *others))
        assert found[0, 1, 2].isnan() and found[1].isfinite().all(), name
    for name in ("scan_regressions", "shear_rows"):
        assert getattr(gpu, name)(*arguments_of(name, random, 1, 257, 1)) is NotImplemented
    doubles = arguments_of("relax_in_intervals", stream(device, torch.float64), 1, 2, 3)
    assert gpu.relax_in_intervals(*doubles) is NotImplemented


def polya_gamma_cdf(x, tilt):
    """The density's series, term by term; each term is an inverse Gaussian's."""
    z, n, x = abs(tilt) / 2, np.arange(12)[:, None], 4 * x
    reach = 2 * n + 1
    near = special.log_ndtr((x * z - reach) / x**0.5) - reach * z
    far = special.log_ndtr(-(x * z + reach) / x**0.5) + reach * z
    return ((-1) ** n * np.exp(np.logaddexp(near, far) + np.logaddexp(z, -z))).sum(0)


def check_polya_gamma(device):
    random, draws = stream(device), 2**16
    # 2.4 and 2.5 lie on either side of the change of envelope.
    tilts = torch.tensor([0, 1, 2.4, -2.5, 8, 180, -1e3, 1e6], device=device)
    # The interpreter's time goes by the number of programs.
    block = mock.patch.object(gpu.polya_gamma, "_DRAWS", draws if device == "cpu" else 128)
    with block:
        found = gpu.reject_polya_gamma(tilts[:, None].expand(-1, draws), random)
    for tilt, values in zip(tilts.tolist(), found.double().cpu().numpy(), strict=True):
        shares = polya_gamma_cdf(values, tilt)
        assert stats.kstest(shares, "uniform").pvalue > 1e-4, tilt
        assert abs(np.corrcoef(shares[1:], shares[:-1])[0, 1]) < 4 / draws**0.5
        for tail in (shares < 1e-3, shares > 1 - 1e-3):
            assert stats.binomtest(int(tail.sum()), draws, 1e-3).pvalue > 1e-4, tilt
    first, second = (gpu.reject_polya_gamma(tilts, random) for _ in range(2))
    assert (first != second).all()
    assert torch.equal(*(gpu.reject_polya_gamma(tilts, stream(device)) for _ in range(2)))
    assert gpu.reject_polya_gamma(tilts / 0, random).isnan().all()


def check_real_sweeps(device):
    """Every call that a sampler makes, with its own shapes and strides, is compared with torch."""
    called = set()

    def compared(name, twin, *arguments):
        called.add(name)
        found = twin(*arguments)
        assert found is not NotImplemented, name
        if name in KERNELS:
            expected = twin_checks.reference(KERNELS[name], *arguments)
            torch.testing.assert_close(found, expected, atol=5e-3, rtol=5e-3, check_dtype=False)
        return found

    twins = {name: functools.partial(compared, name, getattr(gpu, name)) for name in gpu.__all__}
    with (
        mock.patch.multiple(cpu if device == "cpu" else gpu, create=True, **twins),
        mock.patch("torchfa.model.gates.polya_gamma", lambda r, t: reject_polya_gamma(t, r)),
    ):
        for prior, likelihood in [
            (MGP(3), "gaussian"),
            (SIS(n_factors=3, meta=np.arange(7.0)), "probit"),
            (CUSP(2), "ordinal"),
        ]:
            data = torchfa.simulate(30, 7, 2, likelihood=likelihood, seed=0).data
            settings = {"chains": 2, "warmup": 1, "draws": 1, "seed": 0, "device": device}
            sampler = torchfa.Sampler(data, prior, likelihood=likelihood, **settings)
            Gibbs(sampler.state, sampler.schedule, graph=False).run()
    assert called == set(gpu.__all__)


def test_the_twins_pass_every_check(device):
    switches = {"TRITON_INTERPRET": str(int(device.type == "cpu")), "TORCHFA_FUSED": "1"}
    command = [sys.executable, "-m", __name__, device.type]
    subprocess.run(command, env={**os.environ, **switches}, check=True)


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Turns each launch into a compilation for an H100, specialised as the launch would be."""
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_device=lambda: "absent",
        get_current_stream=lambda device: None,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    kernels, run = [], triton.JITFunction.run
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(
        triton.JITFunction,
        "run",
        lambda *arguments, warmup, **options: kernels.append(
            run(*arguments, warmup=True, **options)
        ),
    )
    return kernels


@pytest.mark.parametrize("name", gpu.__all__)
def test_a_twin_compiles_once_for_an_h100(name, compiled):
    getattr(gpu, name)(*arguments_of(name, stream("cpu"), 4, 20, 300))
    assert len(set(compiled)) == 1
    assert compiled[0].asm["cubin"]


if __name__ == "__main__":
    np.seterr(all="ignore")  # the interpreter computes in NumPy, on masked entries too
    device, *chosen = sys.argv[1:]
    for check in chosen or [name for name in list(globals()) if name.startswith("check_")]:
        globals()[check](device)
