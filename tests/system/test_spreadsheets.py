"""No text that we write starts a formula, and whatever reads it back gets the text."""

import csv

import numpy as np
import pandas as pd
import pytest

from nclib.system import spreadsheets

TEXTS = ["=1+1", "+a", "-b", "@c", "\t=d", "\r=e", "f\r=g", "h\n=i", "'=j", "''-k", "'l", "m=n", "Ménière"]


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_no_cell_starts_a_formula_and_the_table_comes_back(tmp_path, separator, dtype):
    rows = pd.DataFrame({"=title": TEXTS, "-gap": -0.5, "count": -2}, pd.Index(TEXTS[::-1], name="@id"))
    spreadsheets.write(rows.astype({"=title": dtype}), path := tmp_path / "table", sep=separator)
    with path.open(encoding="utf-8", newline="") as file:
        header, *written = csv.reader(file, delimiter=separator)
    assert [row[2:] for row in written] == [["-0.5", "-2"]] * len(TEXTS)
    texts = [*header, *(cell for row in written for cell in row[:2])]
    assert not [text for text in texts if text.startswith(tuple("=+-@\t\r"))]
    pd.testing.assert_frame_equal(spreadsheets.read(path, sep=separator, index_col=0), rows)


@pytest.mark.parametrize("options", [{}, {"index": False, "float_format": "%.2g"}, {"header": False}])
def test_a_table_without_such_text_has_the_bytes_that_pandas_gives(tmp_path, options):
    columns = {
        "title": ['a, "b"', None, "Sjögren's"],
        "value": [-1 / 3, np.nan, 2],
        "seed": pd.Series([7, None, -1], dtype=object),
        "mixed": ["all", -3, 0.5],
        "count": pd.Series([1, None, -2], dtype="Int64"),
    }
    for rows in (
        pd.DataFrame(columns),
        pd.DataFrame(columns)[:0],
        pd.DataFrame(columns).set_index(["title", "value"]),
    ):
        spreadsheets.write(rows, tmp_path / "ours", **options)
        rows.to_csv(tmp_path / "theirs", **options)
        assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
