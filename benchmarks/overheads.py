"""Time by prior, likelihood, chains, precision and interface; and the cost of logs and saves."""

import importlib
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import torchfa
from benchmarks.measure import report, timed_fit
from torchfa.kernels import fused
from torchfa.priors import BeG
from torchfa.samplers import Gibbs


def chain_sweep_ms(data: Any, prior: Any, chains: int = 4, **settings: Any) -> float:
    """Through the scheduler. 30 sweeps are a whole number of every step's cycles."""
    sampler = torchfa.Sampler(
        data, prior, chains=chains, warmup=30, draws=90, seed=0, device="cpu", **settings
    )
    marks = [time.perf_counter() for _ in Gibbs(sampler.state, sampler.schedule)]
    return 1000 * np.median(np.diff(marks[-91::30])) / 30 / chains


def by_model() -> Iterator[dict]:
    cases = [(prior, "gaussian") for prior in ("cusp", "mgp", "sis", "flexmsfa", BeG(5))]
    for prior, likelihood in cases + [("cusp", name) for name in ("probit", "ordinal", "count")]:
        data = torchfa.simulate(300, 60, 5, loading_sd=0.6, likelihood=likelihood, seed=100).data
        data += 20 * (likelihood == "gaussian")  # BeG needs positive values
        timed = partial(chain_sweep_ms, data, prior, likelihood=likelihood)
        row = {f"{chains} chains": timed(chains) for chains in (1, 4, 64)}
        row["4, float64"] = timed(dtype=torch.float64)
        with mock.patch.dict(fused.ENABLED, cpu=False):
            row["4, no twins"] = timed()
        yield {"prior": prior, "likelihood": likelihood, **row}


def precision() -> Iterator[dict]:
    for likelihood, shape in [("gaussian", (2000, 1000, 12)), ("probit", (1500, 300, 6))]:
        data = torchfa.simulate(*shape, likelihood=likelihood, seed=100).data
        times = {
            dtype: chain_sweep_ms(data, "cusp", dtype=dtype) for dtype in ("float32", "float64")
        }
        yield {"likelihood": likelihood, "shape": shape, **times}


def monitoring(data: Any) -> Iterator[dict]:
    """The fastest of three fits each way, taken in turn."""
    importlib.import_module("torchfa.monitor.tensorboard")
    times: dict[str | None, list[float]] = {None: [], "log_dir": [], "checkpoint": []}
    for option in [*times] * 3:
        with tempfile.TemporaryDirectory() as folder:
            settings = {option: folder} if option else {}
            times[option].append(timed_fit(data, "cusp", seed=0, draws=3000, **settings)[2])
    for option, seconds in times.items():
        yield {
            "with": option,
            "seconds": min(seconds),
            "% more": 100 * (min(seconds) / min(times[None]) - 1),
        }


def processes(data: Any) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as name:
        data.to_csv(table := Path(name) / "table.csv")
        for job, arguments in {
            "import torch": ["-c", "import torch"],
            "import torchfa": ["-c", "import torchfa"],
            "torchfa fit": ["-m", "torchfa", "fit", table, "--out", Path(name) / "results"],
        }.items():
            started = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            yield {"process": job, "seconds": time.perf_counter() - started}


if __name__ == "__main__":
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    report("ms per chain-sweep at 300 x 60", by_model())
    report("ms per CUSP chain-sweep", precision())
    medium = torchfa.simulate(400, 200, 10, seed=100).data
    report("A fit of 400 x 200 with 3000 draws", monitoring(medium))
    report("New processes; the fit is of 400 x 200", processes(medium))
