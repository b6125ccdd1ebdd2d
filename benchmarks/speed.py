"""Every CPU target beside its measurement, in one run of about seven minutes."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import torchfa
from benchmarks import birds
from benchmarks.baselines import hmsc
from benchmarks.measure import Run, report, run_textbook, timed_fit, verdict
from torchfa.priors import CUSP, MGP

Shape = tuple[int, int, int]
_HMSC_SWEEP = 1100 / 60  # the large probit sweep is to take 60 ms where Hmsc's takes 1100


def effective_samples(shape: Shape, seed: int) -> Iterator[dict]:
    """The textbook's run is long, since it takes thousands of sweeps to tell its ESS."""
    data = torchfa.simulate(*shape, seed=seed).data
    yield {"sampler": "textbook", **run_textbook(data, shape[2] + 4, 500, 20_000).figures()}
    for prior in ("CUSP", "MGP"):
        posterior, seconds, whole = timed_fit(data, prior.lower(), seed=seed, device="cpu")
        run = Run(posterior.draws("covariance").values, seconds)
        yield {"sampler": prior, **run.figures(), "whole fit s": whole}


def sweep_times(shape: Shape, seed: int) -> Iterator[dict]:
    """`shape` ends with the number of columns, of which four are spare."""
    data = torchfa.simulate(*shape[:2], shape[2] - 4, seed=seed).data
    yield {"sampler": "textbook", "ms": 1000 * run_textbook(data, shape[2], 2, 50).seconds / 50}
    for prior in (CUSP, MGP):
        seconds = timed_fit(
            data, prior(max_factors=shape[2]), warmup=40, draws=100, seed=seed, device="cpu"
        )[1]
        yield {"sampler": prior.__name__, "ms": 1000 * seconds / 400}


def large_probit(rscript: str | None, seed: int) -> Iterator[dict]:
    truth = torchfa.simulate(4000, 622, 10, likelihood="probit", n_covariates=6, seed=seed)
    seconds = math.nan
    if rscript:
        tables = truth.data.to_numpy(), np.c_[np.ones(4000), truth.covariates]
        # The difference of two runs leaves out the start, which fits a model to each column.
        short, long = (
            hmsc.probit(rscript, *tables, factors=10, warmup=0, sweeps=sweeps, chains=1)[2]
            for sweeps in (2, 32)
        )
        seconds = (long - short) / 30
    yield {"sampler": "Hmsc", "ms": 1000 * seconds}
    settings = {"covariates": truth.covariates, "warmup": 10, "draws": 60, "device": "cpu"}
    yield {"sampler": "CUSP", "ms": 1000 * timed_fit(truth.data, CUSP(10), **settings)[1] / 240}


def whole_fits() -> Iterator[dict]:
    """In new processes: the first has an empty numba cache, as after an install."""
    program = "import torchfa as t; t.fit(t.simulate(250, 128, 16, seed=0).data, device='cpu')"
    with tempfile.TemporaryDirectory() as cache:
        for name, fused in [("first ever", "1"), ("later", "1"), ("without twins", "0")]:
            settings = {**os.environ, "NUMBA_CACHE_DIR": cache, "TORCHFA_FUSED": fused}
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-c", program], env=settings, check=True, capture_output=True
            )
            yield {"fit": name, "seconds": time.perf_counter() - started}


def peak_memory(shape: Shape) -> dict:
    """In a new process, so that memory starts clean."""
    program = f"from benchmarks import scale; print(*scale.default_fit({shape})[1].values())"
    output = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    seconds, size = map(float, output.stdout.split()[-2:])
    return {"shape": shape, "seconds": seconds, "GiB": size}


def plot(tables: dict[str, pd.DataFrame], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4), layout="constrained")
    panels = figure.subplots(len(tables), sharex=True, squeeze=False)[:, 0]
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        rates = table["ESS/s"].sort_values()
        colours = ["#1f6fb2" if name in ("CUSP", "MGP") else "#a0a0a0" for name in rates.index]
        bars = axes.barh(rates.index, rates, color=colours, log=True)
        axes.bar_label(bars, [f"{rate:,.{int(rate < 100)}f}" for rate in rates], padding=3)
        axes.set_title(title, loc="left", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlim=(0.1, 1e4), xlabel="effective samples per second")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path)


def targets(options: argparse.Namespace) -> Iterator[dict]:
    """Prints each study as it ends, and gives the figures that have a target."""
    mixing, seed = {}, options.seed
    for shape in [(250, 128, 16), (100, 1000, 8)]:
        title = "{:,} x {:,}, {} factors".format(*shape)
        table = mixing[title] = report(title, effective_samples(shape, seed)).set_index("sampler")
        for prior in ("CUSP", "MGP"):
            gain = table["ESS/s"][prior] / table["ESS/s"]["textbook"]
            yield _row(f"{prior}, {title}: ESS/s over the textbook's", gain, ">=", 100)

    for shape in [(1000, 1000, 32), (108, 22283, 16)]:
        title = "{:,} x {:,}, {} columns".format(*shape)
        times = report(f"A chain-sweep at {title}", sweep_times(shape, seed)).set_index("sampler")[
            "ms"
        ]
        for prior in ("CUSP", "MGP"):
            yield _row(
                f"{prior}, {title}: sweeps per textbook sweep",
                times["textbook"] / times[prior],
                ">=",
                4,
            )

    rates = pd.Series({"CUSP": math.nan})
    if options.data:
        title, found = "Finnish birds, 914 x 50, probit", birds.Birds(options.data)
        mixing[title] = report(title, birds.peers(found, options.rscript, seed)).set_index(
            "sampler"
        )
        rates = mixing[title]["ESS/s"]
    yield _row("Birds: ESS/s over Hmsc's", rates["CUSP"] / rates.get("Hmsc", math.nan), ">=", 20)

    theirs, ours = report(
        "A probit chain-sweep at 4,000 x 622", large_probit(options.rscript, seed)
    )["ms"]
    yield _row("Probit 4,000 x 622: ms a chain-sweep", ours, "<=", 60)
    yield _row(
        "Probit 4,000 x 622: sweeps per Hmsc sweep", theirs / ours, ">=", round(_HMSC_SWEEP, 1)
    )

    for name, seconds in report("A default fit at 250 x 128, import included", whole_fits()).values[
        :2
    ]:
        yield _row(f"Whole fit, {name}: seconds", seconds, "<=", 10)
    large = map(peak_memory, [(108, 22283, 9), (20_000, 2000, 10)])
    for shape, _, size in report("Default fits, and their memory beyond the data", large).values:
        yield _row("{:,} x {:,}: GiB".format(*shape), size, "<=", 3)
    if options.plot:
        plot(mixing, options.plot)


def _row(name: str, value: float, sign: str, target: float) -> dict:
    return {
        "figure": name,
        "value": value,
        "target": f"{sign} {target}",
        "": verdict(value, sign, target),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of public data, for the birds")
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="an Rscript with Hmsc")
    parser.add_argument("--plot", type=Path, help="where to draw the effective samples")
    parser.add_argument("--seed", type=int, default=100)
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    report("Targets", targets(parser.parse_args()))
