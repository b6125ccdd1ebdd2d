"""Everything that needs a GPU: the CUDA tests, then speed beside textbook JAX and the bandwidth."""

import argparse
import importlib.util
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator

import torch

import torchfa
from benchmarks.measure import Run, report, standardized, timed_fit

SHAPES = [(250, 128, 16), (1000, 1000, 28), (108, 22283, 12)]


def bandwidth(device: str) -> float:
    """Bytes read per second."""
    values = torch.ones(2**27, device=device)
    values.sum().item()
    started = time.perf_counter()
    torch.stack([values.sum() for _ in range(20)]).cpu()
    return 20 * values.nbytes / (time.perf_counter() - started)


def compare(shape: tuple[int, int, int], device: str, draws: int) -> Iterator[dict]:
    data = torchfa.simulate(*shape, seed=100).data
    for prior in ("cusp", "mgp"):
        posterior, seconds, whole = timed_fit(data, prior, draws=draws, seed=0, device=device)
        figures = Run(posterior.draws("covariance").values, seconds).figures()
        yield {"sampler": prior, **figures, "whole fit s": whole}
    if importlib.util.find_spec("jax"):
        from benchmarks.baselines import textbook_jax

        baseline = textbook_jax.run(standardized(data), shape[2] + 4, chains=4, sweeps=draws)
        yield {"sampler": f"JAX on {textbook_jax.jax.default_backend()}", **baseline.figures()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu tries the script without a GPU")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--shapes", type=int, default=len(SHAPES), help="how many sizes to run")
    options = parser.parse_args()
    if options.device != "cpu" and not torch.cuda.is_available():
        sys.exit("There is no CUDA GPU here.")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda"], check=False)
    print(f"Bandwidth: {bandwidth(options.device) / 1e9:.0f} GB/s")
    for shape in SHAPES[: options.shapes]:
        report(f"rows, variables, factors = {shape}", compare(shape, options.device, options.draws))
    sys.exit(tests.returncode)
