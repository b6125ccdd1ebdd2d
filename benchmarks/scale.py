"""Time and peak memory of large default fits, of each answer, and as one size grows tenfold."""

import argparse
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil

import torchfa
from benchmarks.measure import report, timed_fit


def cost(name: str, job: Callable[[], object]) -> dict:
    """Seconds, and the peak of resident memory above where it stood."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    job()
    done.set()
    return {
        "job": name,
        "seconds": time.perf_counter() - started,
        "GiB": (max(sizes) - sizes[0]) / 2**30,
    }


def default_fit(shape: tuple[int, int, int]) -> tuple[torchfa.Posterior, dict]:
    data, fits = torchfa.simulate(*shape, seed=100).data, []
    row = cost("fit", lambda: fits.append(torchfa.fit(data, seed=0, device="cpu", progress=False)))
    return fits[0], row


def wide() -> Iterator[dict]:
    shape = (108, 22283, 9)
    (fit, row), data = default_fit(shape), torchfa.simulate(*shape, seed=100).data
    yield row
    some = data.columns[:500]
    structure = ("summary", "loadings", "scores", "variance_explained")
    for name in (*structure, "predict", "predict_interval", "check", "waic", "loo", "map_loadings"):
        yield cost(name, getattr(fit, name))
    yield cost("interval of loadings", lambda: fit.interval("loadings"))
    yield cost("correlation of 500", lambda: fit.correlation(variables=some))
    yield cost("partial_correlation of 500", lambda: fit.partial_correlation(variables=some))
    yield cost("log_predictive", lambda: fit.log_predictive(data))
    with tempfile.TemporaryDirectory() as folder:
        yield cost("save", lambda: fit.save(Path(folder) / "fit.nc"))
        yield cost("report", lambda: torchfa.report.write_report(fit, Path(folder) / "fit.html"))


def new_rows() -> Iterator[dict]:
    data = torchfa.simulate(100_500, 200, 5, seed=100).data
    fit = torchfa.fit(data[:500], seed=0, progress=False)
    yield cost("predict 100,000 x 200", lambda: fit.predict(data[500:].assign(x1=float("nan"))))


def growth() -> Iterator[dict]:
    for rows, variables, draws in [
        (500, 100, 500),
        (5000, 100, 500),
        (500, 1000, 500),
        (500, 100, 5000),
    ]:
        data = torchfa.simulate(rows, variables, 5, seed=100).data
        yield cost(
            f"{rows} x {variables}, {draws} draws",
            lambda x=data, d=draws: timed_fit(x, "cusp", draws=d),
        )


def tall() -> Iterator[dict]:
    for rows in (1000, 1_000_000):
        marks = []
        data = torchfa.simulate(rows, 50, 5, seed=100).data
        row = cost(
            f"{rows} x 50",
            lambda x=data, m=marks: torchfa.fit(
                x, progress=False, callbacks=[lambda *_: m.append(time.perf_counter())]
            ),
        )
        yield {**row, "median ms a sweep": 1000 * np.median(np.diff(marks[500:]))}


if __name__ == "__main__":
    studies = {each.__name__: each for each in (wide, new_rows, growth, tall)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies, help="one at a time, so that memory starts clean")
    warnings.simplefilter("ignore")
    study = parser.parse_args().study
    report(study, studies[study]())
