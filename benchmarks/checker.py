"""check_prior on right priors: false alarms over many seeds, and its time."""

import argparse
import importlib
import time
from collections.abc import Iterator
from pathlib import Path

import torchfa
from benchmarks.measure import report
from torchfa.testing import check_prior


def study(names: list[str], seeds: int) -> Iterator[dict]:
    for name in names:
        alarms, started = [], time.perf_counter()
        for seed in range(100, 100 + seeds):
            try:
                check_prior(name, seed=seed)
            except AssertionError as error:
                alarms.append(str(error)[-80:])
        yield {"prior": name, "seconds": (time.perf_counter() - started) / seeds, "alarms": alarms}


if __name__ == "__main__":
    for plug_in in [*Path("priors").glob("*.py"), Path("samplers/learned_shapes.py")]:
        importlib.import_module(f"{plug_in.parent}.{plug_in.stem}")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--priors", nargs="+", default=list(torchfa.registered_priors()))
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    report("check_prior", study(options.priors, options.seeds))
