import pandas as pd
import pytest

import torchfa
from torchfa.cli import main

SHORT = ["--warmup", "60", "--draws", "20", "--chains", "2", "--seed", "0", "--no-progress"]


def run(tmp_path, *options):
    return main(
        ["fit", str(tmp_path / "data.csv"), "--out", str(tmp_path / "out"), *SHORT, *options]
    )


def test_a_csv_file_becomes_three_result_files(truth, tmp_path, capsys):
    data = truth.data.rename(columns={"x1": "=1+1"}, index="site {}".format)
    data.to_csv(tmp_path / "data.csv", index_label="place")
    assert run(tmp_path, "--prior", "mgp", "--log-dir", str(tmp_path / "logs")) == 0
    assert "Row names: column 'place'" in capsys.readouterr().out
    fitted = torchfa.load(tmp_path / "out" / "posterior.nc")
    scores = pd.read_csv(tmp_path / "out" / "scores.csv", index_col=0)
    pd.testing.assert_frame_equal(scores, fitted.scores(), check_names=False)
    assert pd.read_csv(tmp_path / "out" / "loadings.csv")["variable"][0] == "'=1+1"
    assert list((tmp_path / "logs").rglob("events.*"))


def test_a_result_is_replaced_only_when_asked(truth, tmp_path, capsys):
    truth.data.to_csv(tmp_path / "data.csv")
    assert [run(tmp_path), run(tmp_path), run(tmp_path, "--overwrite")] == [0, 1, 0]
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n5,2\n3,x\n4,1\n", [], "Column 'b' of data holds text: 'x'"),
        ("a;b\n5,1;2\n3,2;7\n4,0;1\n", [], "--decimal"),
        ("", [], "not a table"),
        ("a,b\n5,2\n3,4\n4,1\n", ["--prior", "nope"], "Unknown prior 'nope'"),
        ("a,b\n5,2\n3,4\n4,1\n", ["--index-col", "c"], "no column 'c'"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, capsys, text, options, message):
    (tmp_path / "data.csv").write_text(text)
    assert run(tmp_path, *options) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
