"""CSV and TSV files in which text stays text: a spreadsheet would run a cell such as =1+1."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

# A text that begins so gets an apostrophe in front. Counting its own apostrophes in makes that reversible.
FORMULA = r"'*[=+\-@\t\r]"


def escape(cell: Any) -> Any:
    """Return a cell as it is written. Only text changes, so a negative number stays a number."""
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell


def unescape(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and re.match(f"'{FORMULA}", cell) else cell


def write(rows: pd.DataFrame, path: Path, **options: Any) -> None:
    """Write a table as `to_csv` does under these options, with its cells, index and header escaped."""
    rows = _with_each_text(rows, escape)
    text = rows.to_csv(**options, lineterminator="\n")
    if "\r" in text:  # it would start a row, and csv quotes a cell for it only if lines end in one
        text = rows.to_csv(**options, lineterminator="\r\n")
    path.write_text(text, encoding="utf-8", newline="")


def read(path: Path, **options: Any) -> pd.DataFrame:
    """Read such a table as `read_csv` does under these options, with every text as it was given."""
    return _with_each_text(pd.read_csv(path, **options), unescape).infer_objects()


def _with_each_text(rows: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    rows = rows.rename(index=change, columns=change).rename_axis(index=change, columns=change)
    for place, dtype in enumerate(rows.dtypes):
        if dtype.kind == "O":  # text, categories, or a mixture with numbers
            rows.isetitem(place, pd.Series(map(change, rows.iloc[:, place]), rows.index, object))
    return rows
