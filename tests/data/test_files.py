import gzip
import sys

import numpy as np
import pandas as pd
import pytest

from torchfa.data.reading import Form, read_table
from torchfa.data.reading.checks import check_side_table, check_variables

CLEAN = "site,a,bé,c\n007,1.5,-2,1234.5\nNA,2.25,,7\ns3,0.125,4,9\n"
TABLE = pd.DataFrame(
    {"a": [1.5, 2.25, 0.125], "bé": [-2, np.nan, 4], "c": [1234.5, 7, 9]},
    pd.Index(["007", "NA", "s3"], name="site"),
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", partner=None, **form):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Form(**form), read.notes.append, partner)

    read.notes = []
    return read


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", " "),
    "decimal commas": EUROPEAN,
    "spaces between thousands": EUROPEAN.replace("1234", "1\xa0234"),
    "byte-order mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Survey of 2024\n\n" + CLEAN,
    "padded title and details": "Survey;;;\nExported;today;;\n;;;\n" + EUROPEAN,
    "hint for Excel": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\nNA", "\n\n,,,\nNA") + ",,,\n \n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "missing as n/a": CLEAN.replace(",,", ",n/a,"),
    "names last": "a,bé,c,site\n1.5,-2,1234.5,007\n2.25,,7,NA\n0.125,4,9,s3\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_saved_form_reads_like_the_clean_file(read, form):
    pd.testing.assert_frame_equal(read(SAVED_FORMS[form]), TABLE)
    assert "table.csv: row names are in column 'site'." in read.notes


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (gzip.compress(CLEAN.encode()), {"name": "table.CSV.GZ"}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.replace("1234.5", '"1,234.5"'), {"decimal": "."}),
        (EUROPEAN.replace("1234", "1.234"), {"decimal": ","}),
        (CLEAN.replace("site", '""'), {}),
        (CLEAN.replace("site,", ""), {}),
        (TABLE.T.to_csv(sep=";", decimal=","), {"transpose": True}),
    ],
    ids=["gzip", "cp1252", "utf-16", "1,234.5", "1.234,5", "write.csv", "write.table", "turned"],
)
def test_other_forms_give_the_same_cells(read, content, options):
    pd.testing.assert_frame_equal(read(content, **options), TABLE, check_names=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows under the header"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.replace("bé", "a"), "more than one column is called 'a'"),
        (CLEAN.replace("bé", ""), "no name for column 3"),
        (CLEAN.split("\n", 1)[1], "--no-header"),
        (",2.5,1\n3,4,5\n6,7,8\n", "--no-header"),
        (CLEAN[:-3], "line 4, which starts with 's3', has 3 cells"),
        (CLEAN.replace("1234.5", "1,234.5"), "line 2, .* has 5 cells"),
        (CLEAN.replace("NA", '"NA'), "line 3 .* never closed"),
        ('a,b\n"1,234",2\n"5,678",3\n', "'1,234' leave the decimal mark in doubt"),
        ("a;b\n1.234;2\n567;3\n", "'1.234' leave the decimal mark in doubt"),
        ("a;b\n1,5;2.5\n", "'1,5' and '2.5' leave"),
        ("effort\n1,5\n1,25\n", "one name short"),
        (CLEAN + "Total,1,2,3\n", "holds totals"),
        ("a,b\n1,4\n2,6\n4,5\n7,15\n", "holds totals"),
        (CLEAN.replace("007", ""), "row 1 under the header has no name"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(content)


def test_an_axis_without_labels_is_numbered_from_one(read):
    expected = pd.DataFrame([[1.0, 0.0], [3.5, 1.0]], [1, 2], [1, 2])
    pd.testing.assert_frame_equal(read("1,FALSE\n3.5,TRUE\n", header=False), expected)
    assert list(read("400,410\n1,2\n3,4\n", header=True)) == ["400", "410"]


def test_a_year_names_the_rows_of_the_data_but_is_a_covariate_beside_it(read):
    years = "year,rain\n2001,3.5\n2002,1.5\n"
    assert list(read(years).index) == ["2001", "2002"]
    assert list(read(years, claimed=frozenset({"year"}))) == ["year", "rain"]
    assert list(read(years, partner=TABLE.index)) == ["year", "rain"]
    assert list(read(years, partner=pd.Index(["2002", "2001"]))) == ["rain"]


def test_a_turned_file_may_hold_a_row_of_groups(read):
    table = read("gene;s1;s2;s3\nstudy;A;A;B\n7157;1,5;2;3\n672;4;5;6\n", transpose=True)
    assert table.to_dict("list") == {"study": list("AAB"), "7157": [1.5, 2, 3], "672": [4, 5, 6]}
    with pytest.raises(ValueError, match="--index-col"):
        read("entrez,s1,s2\n7157,1,2\n672,3,4\n", transpose=True)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("SampleID", np.arange(30) % 7),
        ("date", 20240101 + np.arange(30) % 3),
        ("n", np.arange(30)[::-1]),
        ("code", np.arange(30) ** 2),
        ("tag", np.arange(30) * 7919 % 1009),
    ],
)
def test_an_id_or_date_is_a_variable_only_when_kept(read, tmp_path, name, values):
    content = pd.DataFrame({name: values, "lipid": np.arange(30) / 7}).to_csv(index=False)
    table = read(content, index_column="none")
    with pytest.raises(ValueError, match=f"column '{name}' looks like an id or a date"):
        check_variables(table, tmp_path, kept=())
    check_variables(table, tmp_path, kept={name})


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["(1.5)", "(2.5)", "3"], r"'\(1.5\)', in row 's0' and column 'x', is not a number"),
        (["1", "2", "1_0"], "'1_0', in row 's2'"),
        (["Forest", "Bog", "forest"], "both 'Forest' and 'forest'"),
    ],
)
def test_a_slip_does_not_make_a_category(read, tmp_path, cells, message):
    table = read("site,x\n" + "".join(f"s{row},{cell}\n" for row, cell in enumerate(cells)))
    with pytest.raises(ValueError, match=message):
        check_side_table(table, tmp_path, kept=())
    check_side_table(table, tmp_path, kept={"x"})


def test_a_workbook_is_read_below_its_title(read, tmp_path):
    pytest.importorskip("openpyxl")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        TABLE.to_excel(book, sheet_name="counts", startrow=2, startcol=1)
        book.sheets["counts"]["A1"] = "Survey"
        TABLE.set_axis(pd.date_range("2024-01-30", periods=3)).to_excel(book, sheet_name="days")
    pd.testing.assert_frame_equal(read(None, "book.xlsx", decimal=","), TABLE)
    assert "'counts', 'days'" in read.notes[0]
    assert read(None, "book.xlsx", sheet="days").index[2] == "2024-02-01"


@pytest.mark.parametrize("table", [TABLE, TABLE.reset_index()], ids=["index", "column"])
def test_parquet_keeps_its_labels(read, tmp_path, table):
    pytest.importorskip("pyarrow")
    table.to_parquet(tmp_path / "table.parquet")
    pd.testing.assert_frame_equal(read(None, "table.parquet"), TABLE)


def test_h5ad_gives_the_annotations_that_are_asked_for(read, tmp_path):
    anndata = pytest.importorskip("anndata")
    notes = pd.DataFrame({"batch": list("xxy"), "depth": 1.0}, TABLE.index)
    anndata.AnnData(TABLE, notes).write_h5ad(tmp_path / "cells.h5ad")
    table = read(None, "cells.h5ad", claimed=frozenset({"batch"}))
    assert list(table.pop("batch")) == list("xxy")
    pd.testing.assert_frame_equal(table, TABLE, check_names=False)


def test_npy_is_read_but_never_unpickled(read, tmp_path):
    np.save(tmp_path / "array.npy", TABLE.to_numpy())
    np.testing.assert_array_equal(read(None, "array.npy"), TABLE)
    np.save(tmp_path / "array.npy", TABLE.to_numpy(object))
    with pytest.raises(ValueError, match="Object arrays"):
        read(None, "array.npy")


@pytest.mark.parametrize(
    ("suffix", "module", "extra"),
    [("xlsx", "openpyxl", "excel"), ("parquet", "pyarrow", "parquet"), ("h5ad", *["anndata"] * 2)],
)
def test_a_missing_library_names_its_extra(read, monkeypatch, suffix, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf"torchfa-gibbs\[{extra}\]"):
        read("", f"table.{suffix}")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "h5ad", "npy", "csv.gz", "xls"])
def test_a_damaged_file_is_named(read, suffix):
    with pytest.raises(ValueError, match=f"table.{suffix}"):
        read(CLEAN, f"table.{suffix}")
