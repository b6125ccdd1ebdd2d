"""Running the R package Hmsc, a process and a thread for each chain."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).with_suffix(".R")


def probit(
    rscript: str,
    present: np.ndarray,
    design: np.ndarray,
    *,
    factors: int,
    warmup: int,
    sweeps: int,
    chains: int,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Loadings and coefficients (chain, draw, variable, any), and the seconds after warm-up."""
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savetxt(folder / "presence", present, "%d")
        np.savetxt(folder / "design", design)

        def run(seed: int) -> None:
            command = [rscript, SCRIPT, folder, *map(str, (factors, warmup, sweeps, seed))]
            subprocess.run(command, check=True, capture_output=True, env=one_thread)

        with ThreadPoolExecutor(chains) as pool:
            list(pool.map(run, range(chains)))
        loadings, coefficients, seconds = (
            np.stack([np.loadtxt(folder / f"{part}{seed}") for seed in range(chains)])
            for part in ("loadings", "coefficients", "seconds")
        )
    shape = (chains, sweeps, present.shape[1], -1)
    return loadings.reshape(shape), coefficients.reshape(shape), float(seconds.mean())
