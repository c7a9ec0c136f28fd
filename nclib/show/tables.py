"""Tables of mean ± sd over seeds, as Markdown, HTML and booktabs LaTeX. Cells and captions are plain text."""

import re
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

HEADLINE = ("macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5", "map")

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*`"},  # else read as options after \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "→": r"$\rightarrow$",
    "−": "$-$",
}
_PRINTABLE = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")  # what pdflatex prints with no font package
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\begin{document}
"""


@dataclass(frozen=True)
class Table:
    name: str  # the stem of its files
    caption: str
    cells: pd.DataFrame  # the index is not shown
    number: int | None = None  # the paper's, if it has this table
    text_columns: int = 1  # how many leading columns are aligned left
    rule_at: str | None = None  # a column: where its value changes, LaTeX draws a rule


def spread(values: pd.Series, percent: bool = False) -> str:
    """Format one value a seed as "mean ± sd". The sd is the sample's, and is left out for a single seed."""
    if values.isna().any():
        return "undefined"
    values, digits = (100 * values, 2) if percent else (values, 3)
    return f"{values.mean():.{digits}f}" + (f" ± {values.std():.{digits}f}" if len(values) > 1 else "")


def interval(row: Any) -> str:
    """Spell a row of `differences.csv` in points: the difference, and its interval."""
    points = [round(100 * value, 2) + 0.0 for value in (row.difference, row.low, row.high)]  # avoids -0.0
    return "{:+.2f} ({:+.2f}, {:+.2f})".format(*points).replace("-", "−")


def summary(
    metrics: pd.DataFrame, split: str, columns: Sequence[str] = HEADLINE, percent: bool = False
) -> pd.DataFrame:
    """Summarise one task's rows of `metrics.csv` over seeds: a row for each model, in the file's order."""
    rows = metrics[metrics["split"] == split]
    cells = rows.groupby(["model", "metric"])["value"].agg(spread, percent).unstack()
    cells = cells.reindex(index=rows["model"].unique(), columns=list(columns)).astype(object)
    return cells.fillna("undefined").rename_axis(index="model", columns=None)


def _for_markdown(text: object) -> str:
    """Escape Markdown's markup. An underscore within a word is not markup, and is left readable."""
    return re.sub(r"[\\`*<>|\[\]$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split()))


def _for_latex(text: object) -> str:
    words = " ".join(str(text).split())
    known = (_LATEX.get(c) or (c if _PRINTABLE.match(c) else f"(U+{ord(c):04X})") for c in words)
    return re.sub("-(?=-)", "-{}", "".join(known))


def markdown(table: Table) -> str:
    cells = table.cells.map(_for_markdown).rename(columns=_for_markdown)
    caption = (f"Table {table.number}. " if table.number else "") + _for_markdown(table.caption)
    return f"{caption}\n\n{cells.to_markdown(index=False, disable_numparse=True)}\n"


def html(table: Table) -> str:
    caption = (f"Table {table.number}. " if table.number else "") + table.caption
    return f"<p>{escape(caption)}</p>\n{table.cells.to_html(index=False, border=0)}\n"


def latex(table: Table) -> str:
    """Return a LaTeX float, which needs booktabs and graphicx, and shrinks if it is wider than the text."""

    def heading(text: object, side: str) -> str:
        """Wrap a long heading over several lines, so that a column of numbers stays narrow."""
        first, *rest = map(_for_latex, textwrap.wrap(str(text), 15, break_long_words=False) or [""])
        return rf"\shortstack[{side}]{{" + r"\\ ".join([first, *rest]) + "}" if rest else first

    body, marks = [], list(table.cells[table.rule_at]) if table.rule_at else []
    for place, row in enumerate(table.cells.to_numpy()):
        body += [r"\midrule"] if place == 0 or (marks and marks[place] != marks[place - 1]) else []
        body.append(" & ".join(map(_for_latex, row)) + r" \\")
    alignment = "l" * table.text_columns + "r" * (table.cells.shape[1] - table.text_columns)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_for_latex(table.caption)}}}",
        rf"\label{{tab:{table.name.replace('_', '-')}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(map(heading, table.cells.columns, alignment)) + r" \\",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def document(tables: Sequence[Table]) -> str:
    """Return a LaTeX document. The paper's tables keep their numbers, and the others follow from 9."""
    parts = []
    for place, table in enumerate(tables):
        if table.number or (place and tables[place - 1].number):
            parts.append(rf"\setcounter{{table}}{{{(table.number or 9) - 1}}}" + "\n")
        parts.append(latex(table) + ("\\clearpage\n" if place % 12 == 11 else "\n"))  # LaTeX holds few floats
    return _PREAMBLE + "".join(parts) + "\\end{document}\n"


def write(folder: Path, tables: Sequence[Table]) -> None:
    """Write all the tables to `tables.md`, `tables.tex` and `tables.html`, and each alone to `tables/`."""
    shutil.rmtree(folder / "tables", ignore_errors=True)
    (folder / "tables").mkdir()
    for table in tables:
        (folder / "tables" / f"{table.name}.md").write_text(markdown(table), encoding="utf-8")
        (folder / "tables" / f"{table.name}.tex").write_text(latex(table), encoding="utf-8")
    (folder / "tables.md").write_text("\n".join(map(markdown, tables)), encoding="utf-8")
    (folder / "tables.tex").write_text(document(tables), encoding="utf-8")
    (folder / "tables.html").write_text("".join(map(html, tables)), encoding="utf-8")
