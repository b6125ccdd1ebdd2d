"""The CUDA tests, then each H100 target beside its measurement, with the twins off and on.

`--device cpu --shrink 50` tries the script without a GPU; its figures then mean nothing.
"""

import argparse
import importlib
import importlib.util
import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch

import torchfa
from benchmarks.measure import Run, report, standardized, timed_fit, verdict
from torchfa.kernels import fused
from torchfa.priors import CUSP, MGP
from torchfa.samplers import Gibbs

Shape = tuple[int, int, int]  # rows, variables, factors

CHAINS = 4
MIXING = [(250, 128, 16), (1000, 1000, 28), (108, 22283, 12)]
LARGE = {"gaussian": (20000, 5000, 32), "probit": (25955, 622, 10)}
LADDER = [(50, 10, 2), (100, 32, 4), (250, 128, 16), (1000, 300, 16), *MIXING[1:], (5000, 2000, 32)]


def twins_off_and_on(device: str) -> Iterator[str]:
    for name, setting in (("off", False), ("on", True)):
        with mock.patch.dict(fused.ENABLED, {torch.device(device).type: setting}):
            yield name


def against(name: str, value: float, sign: str, target: float) -> dict[str, Any]:
    return {name: value, f"target {sign} {target:g}": verdict(value, sign, target)}


def clock(device: str) -> float:
    """The time at which `device` has done all that it was given."""
    if device != "cpu":
        torch.cuda.synchronize(device)
    return time.perf_counter()


@dataclass
class Bench:
    device: str
    shrink: int
    textbook: Any  # the module, or None without JAX

    def shrunk(self, shape: Shape) -> Shape:
        sizes = zip(shape, (30, 10, 2), strict=True)
        return tuple(max(size // self.shrink, least) for size, least in sizes)

    def sweeps(self, full: int) -> int:
        return max(full // self.shrink, 8)

    def fit(self, data: Any, prior: str, **settings: Any) -> tuple[torchfa.Posterior, float, float]:
        warmup = None if self.shrink == 1 else self.sweeps(500)
        length = {"chains": CHAINS, "warmup": warmup, "draws": self.sweeps(1000)}
        return timed_fit(data, prior, seed=0, device=self.device, **length, **settings)

    def sweep_ms(self, data: Any, prior: torchfa.Prior, device: str, **settings: Any) -> float:
        """For all chains, draws stored. Timing starts once sampling has captured its graphs."""
        sweeps, marks = self.sweeps(60), []
        length = {"chains": CHAINS, "warmup": sweeps, "draws": 2 * sweeps}
        sampler = torchfa.Sampler(data, prior, seed=0, device=device, **length, **settings)
        for sweep in Gibbs(sampler.state, sampler.schedule):
            sampler.trace(sampler.state, sweep)
            if sweep.stage.sampling and (sweep.position + 1) % sweeps == 0:
                marks.append(clock(device))
        return 1000 * (marks[1] - marks[0]) / sweeps

    def bandwidth(self) -> float:
        """Bytes read per second, from an array far larger than the cache."""
        values = torch.ones(2**28 // self.shrink, device=self.device)
        values.sum()
        started = clock(self.device)
        for _ in range(20):
            values.sum()
        return 20 * values.nbytes / (clock(self.device) - started)

    def effective_samples(self, shape: Shape) -> Iterator[dict]:
        data, baseline = torchfa.simulate(*shape, seed=100).data, {"ESS/s": math.nan}
        if self.textbook:
            run = self.textbook.mgp(standardized(data), shape[2] + 4, CHAINS, self.sweeps(4000))
            baseline = run.figures()
            yield {"sampler": "textbook JAX", "twins": "", **baseline}
        for twins in twins_off_and_on(self.device):
            for prior in ("cusp", "mgp"):
                posterior, seconds, whole = self.fit(data, prior)
                figures = Run(posterior.draws("covariance").values, seconds).figures()
                gain = against("x JAX", figures["ESS/s"] / baseline["ESS/s"], ">=", 20)
                yield {"sampler": prior, "twins": twins, **figures, "whole fit s": whole, **gain}

    def large_sweeps(self, likelihood: str, shape: Shape, bandwidth: float) -> Iterator[dict]:
        (rows, variables, factors), probit = shape, likelihood == "probit"
        truth = torchfa.simulate(*shape, likelihood=likelihood, n_covariates=6 * probit, seed=100)
        # Two reads of the data in float32; under probit, also a write of each chain's latents.
        floor = 1000 * 4 * rows * variables * (2 + CHAINS * probit) / bandwidth
        yield {"sampler": "memory floor", "twins": "", "ms/sweep": floor}
        baseline, sweeps = math.nan, self.sweeps(60)
        if self.textbook:
            if probit:
                design = np.c_[np.ones(rows), truth.covariates]
                run = self.textbook.probit(truth.data.to_numpy(), design, factors, CHAINS, sweeps)
            else:
                run = self.textbook.mgp(standardized(truth.data), factors, CHAINS, sweeps)
            baseline = 1000 * run.seconds / sweeps
            yield {"sampler": "textbook JAX", "twins": "", "ms/sweep": baseline}
        for twins in twins_off_and_on(self.device):
            for prior in (CUSP(n_factors=factors), MGP(n_factors=factors)):
                each = self.sweep_ms(truth.data, prior, self.device, covariates=truth.covariates)
                yield {
                    "sampler": repr(prior),
                    "twins": twins,
                    "ms/sweep": each,
                    **against("x JAX", each / baseline, "<=", 0.5),
                    **against("x floor", each / floor, "<=", 3),
                }

    def tensorboard(self, shape: Shape) -> Iterator[dict]:
        """The faster of two fits each way, which leaves out imports and compilation."""
        data = torchfa.simulate(*shape, seed=100).data
        for twins in twins_off_and_on(self.device):
            with tempfile.TemporaryDirectory() as folder:
                times = [self.fit(data, "cusp", log_dir=where)[2] for where in (None, folder) * 2]
            plain, logged = min(times[::2]), min(times[1::2])
            cost = against("% more", 100 * (logged / plain - 1), "<=", 5)
            yield {"twins": twins, "plain s": plain, "logged s": logged, **cost}

    def ladder(self) -> Iterator[dict]:
        for shape in dict.fromkeys(map(self.shrunk, LADDER)):
            data, prior = torchfa.simulate(*shape, seed=100).data, CUSP(max_factors=shape[2] + 4)
            times = {"cpu": self.sweep_ms(data, prior, "cpu")}
            for twins in twins_off_and_on(self.device):
                times[f"{self.device}, twins {twins}"] = self.sweep_ms(data, prior, self.device)
            yield {"rows, variables, factors": shape, **times, "fastest": min(times, key=times.get)}

    def report_all(self) -> None:
        bandwidth = self.bandwidth()
        name = "the CPU" if self.device == "cpu" else torch.cuda.get_device_name(self.device)
        backend = self.textbook.jax.default_backend() if self.textbook else "none for this device"
        print(f"On {name}: {bandwidth / 1e9:.0f} GB/s, {CHAINS} chains. JAX: {backend}.")
        for shape in map(self.shrunk, MIXING):
            report(f"Effective samples at {shape}", self.effective_samples(shape))
        for likelihood, full in LARGE.items():
            shape = self.shrunk(full)
            report(
                f"A {likelihood} sweep at {shape}", self.large_sweeps(likelihood, shape, bandwidth)
            )
        shape = self.shrunk(MIXING[0])
        report(f"The cost of TensorBoard at {shape}", self.tensorboard(shape))
        report(f"ms per CUSP sweep; the CPU has {torch.get_num_threads()} threads", self.ladder())


def load_textbook(device: str) -> Any:
    """The JAX baselines, if they would run on the same kind of device."""
    if not importlib.util.find_spec("jax"):
        return None
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
    textbook = importlib.import_module("benchmarks.baselines.textbook_jax")
    return textbook if (textbook.jax.default_backend() == "cpu") == (device == "cpu") else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides the sizes and the sweeps")
    parser.add_argument("--no-tests", action="store_true", help="only measure")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        sys.exit("There is no CUDA GPU here.")
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    failed = 0
    if options.device != "cpu" and not options.no_tests:
        failed = subprocess.call([sys.executable, "-m", "pytest", "-q", "-m", "cuda"])
    Bench(options.device, options.shrink, load_textbook(options.device)).report_all()
    sys.exit(failed)
