import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import quick_fit
from torchfa.priors import SIS

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_example(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run_example


def test_quick_start(run):
    output = run("quick_start")
    assert "Factors: 3 " in output
    assert "Converged: yes" in output


def test_training_script(run, device):
    sizes = ["--rows", 100, "--variables", 30, "--factors", 2, "--chains", 2, "--draws", 20]
    assert "Factors: 2 " in run("train_on_gpu", *sizes, "--device", device)


def test_bfi_comes_near_the_authors_count(public_data, run):
    count = run("bfi", public_data / "bfi").split("active factors ")[1].split()[0]
    assert float(count) == pytest.approx(2.84, abs=0.4)


def test_finnish_birds(public_data, run):
    assert "Factors: 2 " in run("finnish_birds", public_data / "finnish_birds" / "as_published")


def test_ant_counts(public_data):
    counts, sites, traits = (
        pd.read_csv(public_data / "ants" / f"{name}.csv", index_col=0)
        for name in ("counts", "sites", "traits")
    )
    fitted = quick_fit(
        counts, SIS(meta=traits), likelihood="count", covariates=sites, warmup=300, draws=200
    )
    assert np.log1p(fitted.predict()).stack().corr(np.log1p(counts).stack()) > 0.7
    assert (fitted.predict().mean() < 3 * counts.mean() + 1).all()
