"""Two local processes under torchrun, which runs this very file."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch.distributed

import torchfa
from tests.model.test_latent_exactness import COLUMNS, problem
from tests.support import BUILT_IN, assert_same_draws, quick_fit
from torchfa.samplers import checkpoint
from torchfa.testing import check_geweke

TRUTH = torchfa.simulate(101, 10, 2, missing=0.1, n_covariates=1, seed=0)
SETTINGS = {"covariates": TRUTH.covariates, "warmup": 100, "draws": 200, "chains": 3}


def launch(job, folder):
    command = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command += ["-m", "tests.test_processes", job, folder]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    root = Path(__file__).parents[1]
    return subprocess.run(
        [sys.executable, "-m", *command],
        cwd=root,
        env=environment,
        capture_output=True,
        text=True,
        timeout=400,
    )


def work(job, folder):
    def die(state, sweep):
        if job == "die" and sweep.number == 150 and os.environ["RANK"] == "1":
            signal.raise_signal(signal.SIGKILL)

    checkpoint.SECONDS_BETWEEN_SAVES = 0.2
    fits = {
        "resumed": quick_fit(
            TRUTH.data, split="rows", checkpoint=folder, callbacks=[die], **SETTINGS
        )
    }
    fits |= {split: quick_fit(TRUTH.data, split=split, **SETTINGS) for split in ("rows", "chains")}
    for prior in BUILT_IN:
        fits[prior] = quick_fit(TRUTH.data.fillna(0) + 10, prior, split="chains")
    for name in ("cusp", "mgp", "sis"):
        check_geweke(
            torchfa.registered_priors()[name](), split="rows", chains=1000, **problem(*COLUMNS)
        )
    if os.environ["RANK"] == "0":
        for name, posterior in fits.items():
            posterior.save(folder / f"{name}.nc")
    torch.distributed.destroy_process_group()


def test_split_fits_are_exact_agree_with_one_process_and_survive_a_lost_one(tmp_path):
    assert launch("die", tmp_path).returncode != 0
    assert list(tmp_path.glob("process_1/state_*.pt"))
    finished = launch("finish", tmp_path)
    assert finished.returncode == 0, finished.stderr

    fits = {path.stem: torchfa.load(path) for path in tmp_path.glob("*.nc")}
    assert_same_draws(fits["resumed"], fits["rows"])
    alone = quick_fit(TRUTH.data, **SETTINGS)
    for split in (fits["rows"], fits["chains"]):
        assert len(np.unique(split.draws("noise_rate")[:, 0])) == 3
        np.testing.assert_allclose(split.correlation(), alone.correlation(), atol=0.04)
        np.testing.assert_allclose(split.scores(), alone.scores(), atol=0.2)
    for prior in BUILT_IN:
        assert fits[prior].draws("loadings").sizes["chain"] == 2


def test_without_torchrun_a_split_fit_is_an_ordinary_one():
    assert_same_draws(quick_fit(TRUTH.data, split="rows"), quick_fit(TRUTH.data))
    with pytest.raises(ValueError, match="split must be"):
        quick_fit(TRUTH.data, split="columns")


if __name__ == "__main__":
    work(sys.argv[1], Path(sys.argv[2]))
