"""Kill each prior's fit with SIGKILL at ten random moments; compare it with an unbroken one."""

import multiprocessing
import random
import tempfile
import time
import warnings
from collections.abc import Iterator
from multiprocessing.synchronize import Event
from pathlib import Path

import torch

import torchfa
from benchmarks.measure import report
from torchfa.samplers import checkpoint


def work(prior: str, folder: Path, sampling: Event) -> None:
    # Saving after every sweep makes many kills land in the middle of a save.
    checkpoint.SECONDS_BETWEEN_SAVES, checkpoint._TIME_SHARE = 0, float("inf")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", torchfa.ConvergenceWarning)
    data = torchfa.simulate(60, 12, 2, seed=0).data + 10
    settings = {"warmup": 150, "draws": 150, "seed": 0, "progress": False}
    callbacks = [lambda *_: sampling.is_set() or sampling.set()]
    torchfa.fit(data, prior, checkpoint=folder, callbacks=callbacks, **settings).save(
        folder / "fit.nc"
    )


def run(prior: str, folder: Path, patience: float | None) -> float:
    """The seconds from the first sweep to the end, or to the kill after `patience` seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torchfa", "arviz_stats.base", "polyagamma"])
    sampling = context.Event()
    process = context.Process(target=work, args=(prior, folder, sampling))
    process.start()
    while process.is_alive() and not sampling.wait(0.01):
        pass
    started = time.perf_counter()
    process.join(patience)
    process.kill()
    process.join()
    return time.perf_counter() - started


def study(root: Path) -> Iterator[dict]:
    for prior in torchfa.registered_priors():
        whole, broken, saves = root / f"{prior}-whole", root / f"{prior}-broken", []
        seconds = min(run(prior, folder, None) for folder in (root / f"{prior}-first", whole))
        for _ in range(10):
            run(prior, broken, random.uniform(0, seconds / 8))
            saves.append(max((int(path.stem[6:]) for path in broken.glob("state_*.pt")), default=0))
        run(prior, broken, None)
        first, second = (torchfa.load(each / "fit.nc").to_datatree() for each in (whole, broken))
        yield {"prior": prior, "killed after sweeps": saves, "identical": first.equals(second)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        report("SIGKILL", study(Path(folder)))
