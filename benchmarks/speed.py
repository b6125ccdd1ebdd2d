"""Effective samples per second and time per sweep on the CPU, beside the textbook sampler."""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator

import torch

import torchfa
from benchmarks.measure import Run, report, run_textbook, timed_fit
from torchfa.priors import CUSP, MGP


def effective_samples(shape: tuple[int, int, int], seed: int) -> Iterator[dict]:
    data = torchfa.simulate(*shape, seed=seed).data
    baseline = run_textbook(data, shape[2] + 4, warmup=500, sweeps=6000).figures()
    yield {"sampler": "textbook", **baseline}
    for prior in ("cusp", "mgp"):
        posterior, seconds, whole = timed_fit(data, prior, seed=seed, device="cpu")
        figures = Run(posterior.draws("covariance").values, seconds).figures()
        gain = figures["ESS/s"] / baseline["ESS/s"]
        yield {"sampler": prior, **figures, "whole fit s": whole, "x textbook": gain}


def sweep_times(shape: tuple[int, int, int], seed: int) -> Iterator[dict]:
    """`shape` ends with the number of columns, of which four are spare."""
    data = torchfa.simulate(*shape[:2], shape[2] - 4, seed=seed).data
    baseline = run_textbook(data, shape[2], warmup=2, sweeps=30).seconds / 30
    yield {"sampler": "textbook", "ms/chain-sweep": 1000 * baseline}
    for prior in (CUSP(max_factors=shape[2]), MGP(max_factors=shape[2])):
        each = timed_fit(data, prior, warmup=40, draws=100, seed=seed, device="cpu")[1] / 400
        yield {"sampler": repr(prior), "ms/chain-sweep": 1000 * each, "x textbook": baseline / each}


def whole_fit() -> float:
    program = "import torchfa as t; t.fit(t.simulate(250, 128, 16, seed=0).data, device='cpu')"
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    for shape in [(250, 128, 16), (100, 1000, 8)]:
        report(f"rows, variables, factors = {shape}", effective_samples(shape, options.seed))
    for shape in [(1000, 1000, 32), (108, 22283, 16)]:
        report(f"rows, variables, columns = {shape}", sweep_times(shape, options.seed))
    print(f"\nA default fit at 250 x 128, import included: {whole_fit():.1f} s")
