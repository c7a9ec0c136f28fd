"""Tables of mean ± sd over seeds, as Markdown, HTML and booktabs LaTeX. Cells and captions are plain text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nclib.params import Style
from nclib.report import documents, layout
from nclib.report.latex import document, floating, tabular

HEADLINE = ("macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5", "map")


@dataclass(frozen=True)
class Table:
    name: str  # the stem of its files
    caption: str
    cells: pd.DataFrame  # the index is not shown
    number: int | None = None  # the paper's, if it has this table
    text_columns: int = 1  # how many leading columns are aligned left
    rule_at: str | None = None  # a column: where it or the task changes, a rule starts a group of rows
    scores: slice | None = None  # the columns in which the highest of a group is bold
    across: bool = False  # if true, the highest of each row is bold instead
    note: str = ""  # small print below the table

    @property
    def groups(self) -> np.ndarray:
        """Return [rows]: the number of each row's group."""
        marks = self.cells.filter(["Task", self.rule_at] if self.rule_at else []).to_numpy()
        return np.cumsum([0, *(marks[1:] != marks[:-1]).any(axis=1)])[: len(marks)]

    @cached_property
    def is_best(self) -> np.ndarray:
        """Return [rows, columns]. Scores tie if they print alike, and none is best if all of them tie."""
        found = np.zeros(self.cells.shape, bool)
        if self.scores:
            means = self.cells.iloc[:, self.scores].map(lambda cell: str(cell).partition(" ")[0])
            means = pd.DataFrame(means.to_numpy()).apply(pd.to_numeric, errors="coerce")
            means = means.T if self.across else means
            rivals = means.groupby(np.zeros(len(means)) if self.across else self.groups)
            best = ((means == rivals.transform("max")) & (means > rivals.transform("min"))).to_numpy()
            found[:, self.scores] = best.T if self.across else best
        return found

    @property
    def numbered_caption(self) -> str:
        return (f"Table {self.number}. " if self.number else "") + self.caption


def spread(values: pd.Series, percent: bool = False, digits: int = 2) -> str:
    """Format one value a seed as "mean ± sd". The sd is the sample's, and is left out for a single seed."""
    if values.isna().any():
        return "undefined"
    values, digits = (100 * values, digits) if percent else (values, 3)
    return f"{values.mean():.{digits}f}" + (f" ± {values.std():.{digits}f}" if len(values) > 1 else "")


def signed(value: float, digits: int = 2) -> str:
    """Spell a difference in points, with its sign."""
    return f"{round(100 * value, digits) + 0.0:+.{digits}f}".replace("-", "−")  # the sum avoids -0.0


def interval(row: Any, digits: int = 2) -> str:
    """Spell a row of `differences.csv` in points: the difference, and its interval."""
    return "{} ({}, {})".format(*(signed(value, digits) for value in (row.difference, row.low, row.high)))


def summary(
    metrics: pd.DataFrame,
    split: str,
    columns: Sequence[str] = HEADLINE,
    percent: bool = False,
    digits: int = 2,
) -> pd.DataFrame:
    """Summarise one task's rows of `metrics.csv` over seeds: a row for each model, in the file's order."""
    rows = metrics[metrics["split"] == split]
    values = rows[rows["metric"].isin(columns)].groupby(["model", "metric"])["value"]
    cells = values.agg(spread, percent, digits).unstack()
    cells = cells.reindex(index=rows["model"].unique(), columns=list(columns)).astype(object)
    return cells.fillna("undefined").rename_axis(index="model", columns=None)


def for_markdown(text: object) -> str:
    """Escape Markdown's markup. An underscore within a word is not markup, and is left readable."""
    return re.sub(r"[\\`*<>|\[\]$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split()))


def markdown(table: Table) -> str:
    cells = table.cells.map(for_markdown).rename(columns=for_markdown)
    for row, column in np.argwhere(table.is_best):
        cells.iat[row, column] = re.sub(r"^(\S+)", r"**\1**", cells.iat[row, column])  # only the mean
    body = cells.to_markdown(index=False, disable_numparse=True)
    note = f"\n{for_markdown(table.note)}\n" if table.note else ""
    return f"{for_markdown(table.numbered_caption)}\n\n{body}\n" + note


def html(table: Table) -> str:
    rows = zip(table.groups, table.cells.map(str).to_numpy(), table.is_best, strict=True)
    return documents.render("report/templates/table.html.jinja", table=table, rows=rows)


def write(folder: Path, tables: Sequence[Table], style: Style = layout.DEFAULT) -> list[Path]:
    """Write the tables together as `tables.md`, `.tex` and `.html`, and each alone. Return the files."""
    texts = {}
    for table in tables:
        texts[f"tables/{table.name}.md"] = markdown(table)
        texts[f"tables/{table.name}.html"] = html(table)
        texts[f"tables/{table.name}.tex"] = floating(table, style)
        texts[f"tables/tabular/{table.name}.tex"] = tabular(table, style)
    pages = {kind: [texts[f"tables/{table.name}.{kind}"] for table in tables] for kind in ("md", "html")}
    texts["tables.md"] = "\n".join(pages["md"])
    texts["tables.html"] = '<meta charset="utf-8">\n' + "".join(pages["html"])
    texts["tables.tex"] = document(tables, style)
    (folder / "tables" / "tabular").mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in texts]
