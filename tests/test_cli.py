import functools
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import torchfa
from torchfa.cli import main
from torchfa.priors import registry

SHORT = ["--warmup", "20", "--draws", "10", "--chains", "2", "--no-progress"]
PLUG_IN = """
from torchfa import register_prior
from torchfa.priors import MGP

@register_prior("mine")
class Mine(MGP):
    "A prior of my own."
"""


@pytest.fixture(autouse=True)
def data(truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", torchfa.registered_priors())
    table = truth.data.iloc[:40, :6].set_axis([f"{row:03}" for row in range(39)] + ["NA"])
    table.to_csv("data.csv", index_label="place")
    return table


@pytest.fixture
def quick_report(monkeypatch):
    """Drawing the report would take most of each test's time."""
    monkeypatch.setattr("torchfa.report.write_report", lambda posterior, path: path.touch())


@pytest.fixture
def fit_arguments(monkeypatch):
    """What the command passes to `fit`, for the given options."""

    def stop(**arguments):
        raise SystemExit(arguments)

    def arguments(*options):
        with pytest.raises(SystemExit) as stopped:
            run(*options)
        return stopped.value.code

    monkeypatch.setattr(torchfa, "fit", stop)
    return arguments


def run(*options):
    return main(["fit", "data.csv", "--out", "out", *SHORT, *options])


def saved_draws(folder="out"):
    return torchfa.load(f"{folder}/posterior.nc").draws("noise_variance").values


def test_a_fit_writes_its_results(data, capsys):
    data.rename(columns={"x1": "=1+1"}).assign(wet=np.arange(40) % 3).to_csv("data.csv")
    assert run("--covariates", "wet", "--log-dir", "logs", "--seed", "0") == 0
    fitted = torchfa.load("out/posterior.nc")
    assert fitted.summary() in capsys.readouterr().out
    scores = pd.read_csv("out/scores.csv", index_col=0, dtype={0: str}, keep_default_na=False)
    pd.testing.assert_frame_equal(scores, fitted.scores(), check_names=False)
    assert list(scores.index) == list(data.index)
    assert pd.read_csv("out/loadings.csv")["variable"][0] == "'=1+1"
    assert list(pd.read_csv("out/coefficients.csv")) == ["variable", "intercept", "wet"]
    assert "<html" in Path("out/report.html").read_text("utf-8")
    assert list(Path("logs").rglob("events.*"))


def test_the_draws_are_saved_before_the_report_fails(monkeypatch, capsys):
    monkeypatch.setattr("torchfa.report.write_report", lambda *_: 1 / 0)
    assert run() == 1
    assert capsys.readouterr().err.startswith("torchfa: ZeroDivisionError")
    assert saved_draws().shape[:2] == (2, 10)


def test_a_result_is_extended_or_replaced_only_when_asked(quick_report, capsys):
    assert run() == 0
    first = saved_draws()
    for options in ([], ["--draws", "5"], ["--draws", "15", "--prior", "mgp"], ["--no-checkpoint"]):
        assert run(*options) == 1
        np.testing.assert_array_equal(saved_draws(), first)
    assert "--overwrite" in capsys.readouterr().err
    assert run("--draws", "15") == 0
    np.testing.assert_array_equal(saved_draws()[:, :10], first)
    assert run("--overwrite", "--chains", "0") == 1
    assert saved_draws().shape[1] == 15
    assert run("--overwrite", "--no-checkpoint", "--prior", "mgp") == 0
    assert saved_draws().shape[1] == 10
    assert not list(Path("out/checkpoint").iterdir())
    assert run("--draws", "15") == 1


@pytest.mark.parametrize("at_sweep", [5, 24])
def test_the_same_command_resumes_after_ctrl_c(quick_report, monkeypatch, capsys, at_sweep):
    def interrupt(state, sweep):
        if sweep.number == at_sweep:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(torchfa, "fit", functools.partial(torchfa.fit, callbacks=[interrupt]))
        assert run() == 130
        assert "again to resume" in capsys.readouterr().err
        assert Path("out/posterior.nc").exists() == (at_sweep > 20)
        assert run() == 0  # a run that started afresh would be interrupted again
    seed = torchfa.load("out/posterior.nc").to_datatree().attrs["seed"]
    assert run("--out", "unbroken", "--seed", seed) == 0
    np.testing.assert_array_equal(saved_draws(), saved_draws("unbroken"))


def test_only_the_first_process_writes_and_prints(monkeypatch, capsys):
    monkeypatch.setenv("RANK", "1")
    assert run() == 0
    assert not Path("out").exists()
    assert capsys.readouterr() == ("", "")


def test_columns_of_the_data_file_take_their_roles(data, fit_arguments):
    data.assign(study=["01", "1"] * 20, note="seen").to_csv("data.csv")
    passed = fit_arguments(
        *("--covariates", "x1:x2", "study", "--offset", "x3", "--drop", "note"),
        *("--categorical", "study", "--likelihood", "count", "x5:x6=ordinal"),
    )
    pd.testing.assert_frame_equal(passed["data"], data[["x4", "x5", "x6"]])
    pd.testing.assert_frame_equal(passed["offset"], data[["x3"]])
    assert list(passed["covariates"]) == ["x1", "x2", "study"]
    assert list(passed["covariates"]["study"].cat.categories) == ["01", "1"]
    assert passed["likelihood"] == {"x4": "count", "x5": "ordinal", "x6": "ordinal"}


def test_side_files_are_joined_by_label(data, quick_report):
    data.T.assign(symbol=list("uvwxyz")).to_csv("data.csv", index_label="gene")
    sites = pd.DataFrame({"rain": np.sqrt(np.arange(40)), "other": 1, "name": data.index})
    sites[::-1].to_csv("sites.csv", sep=";", decimal=",", index=False)
    pd.Series([0.5, 1, 2, 4, 8, 16], data.columns, name="mass")[::-1].to_csv("traits.csv")
    options = ["--prior", "sis", "--traits", "traits.csv", "--covariates", "sites.csv", "rain"]
    assert run("--transpose", "--drop", "symbol", *options) == 0
    constants = torchfa.load("out/posterior.nc").to_datatree()["constant_data"]
    np.testing.assert_array_equal(constants["covariate_design"][:, 1], sites["rain"])
    np.testing.assert_array_equal(constants["trait_design"][:, 1], [0.5, 1, 2, 4, 8, 16])


def test_a_side_file_without_names_is_matched_by_position(data, fit_arguments, capsys):
    np.save("effort.npy", np.arange(40) / 7)
    offset = fit_arguments("--offset", "effort.npy")["offset"]
    assert offset.loc["007"].item() == 1
    assert "matched by position" in capsys.readouterr().out


@pytest.mark.parametrize("source", ["study", "studies.csv"])
def test_numbered_groups_are_groups(data, quick_report, source):
    grouped = data.assign(study=[3, 7] * 20)
    grouped[["study"]].to_csv("studies.csv")
    (grouped if source == "study" else data).to_csv("data.csv")
    assert run("--prior", "flexmsfa", "--groups", source) == 0
    assert torchfa.load("out/posterior.nc").covariance(group="7").shape == (6, 6)


def test_settings_reach_the_prior(fit_arguments):
    prior = fit_arguments("--prior", "sis", "--set", "alpha=2.5", "sparse-ceiling=true")["prior"]
    assert (prior.alpha, prior.sparse_ceiling) == (2.5, True)
    prior = fit_arguments("--prior", "mgp", "--published", "--n-factors", "2")["prior"]
    assert repr(prior) == repr(torchfa.priors.MGP.published(2))
    prior = fit_arguments("--prior", "beg", "--set", "signatures=@data.csv")["prior"]
    assert prior.signatures.shape == (40, 6)


def test_a_prior_is_loaded_from_a_file_and_listed(fit_arguments, capsys):
    Path("mine.py").write_text(PLUG_IN)
    assert type(fit_arguments("--prior", "mine.py")["prior"]).__name__ == "Mine"
    assert main(["priors", "mine.py"]) == 0
    listed = capsys.readouterr().out
    assert "mine: A prior of my own." in listed
    assert "--meta --set alpha=5.0" in listed
    assert run("--prior", "mine.py:mine", "--published") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--prior", "nope"], "Unknown prior 'nope'"),
        (["--prior", "broken.py"], "broken.py, line 2: NameError"),
        (["--prior", "empty.py"], "registers no prior"),
        (["--traits", "data.csv"], "CUSP takes no --meta, unlike --prior sis"),
        (["--set", "alpah=1"], "no setting 'alpah'. It takes: --n-factors --max-factors --set"),
        (["--set", "alpha"], "NAME=VALUE"),
        (["--index-col", "c"], "no column 'c'"),
        (["--index-col", "none"], "column 'place' looks like an id"),
        (["--covariates", "x11"], "no such column or file. Did you mean 'x1'?"),
        (["--covariates", "short.csv"], "1 rows where 40 are needed"),
        (["--drop", "y"], "--drop names 'y'"),
        (["--likelihood", "x1=poisson"], "Unknown likelihood 'poisson'"),
        (["--out", "data.csv"], "Cannot write the results"),
    ],
)
def test_a_mistake_gets_one_line(capsys, options, message):
    Path("broken.py").write_text("\nnothing\n")
    Path("empty.py").touch()
    Path("short.csv").write_text("rain\n1.5\n")
    assert run(*options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
