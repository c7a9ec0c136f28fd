"""LaTeX for tables and figures. Nothing is scaled: a wide table wraps its text, and then is cut in parts."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from nclib.params import Style
from nclib.report import layout

if TYPE_CHECKING:
    from nclib.report.tables import Table

_TIE = "\N{NO-BREAK SPACE}"
_SPECIAL = {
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
    "×": r"$\times$",
    _TIE: "~",
}
_PRINTABLE = re.compile("[ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")  # what pdflatex prints with no font package
_GUTTER, _TALLEST = 0.2, 6.5  # inches: between a paper's two columns, and of a float without its caption
_GAP = 0.75  # ems between a table's columns
_NARROWEST = 7  # ems, to which a cell's text is wrapped before a table is cut in parts
_PREAMBLE = r"""\documentclass[%s]{article}
\usepackage[paperwidth=%.2fin,paperheight=11in,margin=0.75in,columnsep=%sin]{geometry}
\usepackage{booktabs}
\begin{document}
"""


def _printed(text: object) -> str:
    """Return the characters that a page will show. Spaces within "a ± b" and "(a, b)" do not break."""
    words = re.sub(r" (?=±)|(?<=±) |(?<=\d,) (?=[+−]\d)", _TIE, " ".join(str(text).split()))
    return "".join(c if c in _SPECIAL or _PRINTABLE.match(c) else f"(U+{ord(c):04X})" for c in words)


def _escaped(printed: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(_SPECIAL.get(character, character) for character in printed))


def _float(body: Sequence[str], kind: str, inches: float) -> str:
    if inches >= layout.COLUMN:
        kind += "*"  # across both columns, if the paper has two
    return "\n".join([rf"\begin{{{kind}}}[tp]", r"\centering", *body, rf"\end{{{kind}}}", ""])


def _caption(text: str, label: str) -> list[str]:
    return [rf"\caption{{{_escaped(_printed(text))}}}", rf"\label{{{label.replace('_', '-')}}}"]


def figure(name: str, caption: str, inches: float) -> str:
    """Return a float for a figure's file. It needs graphicx, and leaves the figure at its own size."""
    return _float([rf"\includegraphics{{{name}}}", *_caption(caption, f"fig:{name}")], "figure", inches)


class _Fitted:
    """A table that is laid out for a width. Lengths are in ems of the style's font size."""

    def __init__(self, table: "Table", style: Style, inches: float) -> None:
        self.table = table
        self.size = style.font_size
        self.room = inches * 72 / style.font_size
        self.headings = list(map(_printed, table.cells.columns))
        self.is_best = table.is_best
        self.cells = [list(map(_printed, row)) for row in table.cells.to_numpy()]
        bold = [[0.15 * self.ems(cell.partition(_TIE)[0]) for cell in row] for row in self.cells]
        natural = np.reshape([list(map(self.ems, row)) for row in self.cells], self.is_best.shape)
        self.natural = natural + np.where(self.is_best, np.reshape(bold, natural.shape), 0)
        self.widths, self.parts = self._fit()

    def ems(self, text: str) -> float:
        """Measure in Computer Modern, which is wider than Times, and widens further as it gets smaller."""
        plain = re.sub(r"[±−×→<>|\\^~_{}\"]", "+", text).replace(_TIE, " ")
        return layout.ems(plain, "cmr10") * max(1.0, 1.08 + 0.08 * (8 - self.size) if self.size < 9 else 1.04)

    def _fit(self) -> tuple[np.ndarray, list[list[int]]]:
        """Return each column's width and each part's columns: the fewest parts, with the least wrapping."""
        texts = [" ".join(column) for column in zip(self.headings, *self.cells, strict=True)]
        words = np.array([max(map(self.ems, text.split(" "))) for text in texts])
        cells = self.natural.max(0, initial=0)
        headings = np.array(list(map(self.ems, self.headings)))
        options = [
            np.maximum.reduce([cells.clip(max=cap), headings.clip(max=0.4 * cap), words.clip(max=cap + 2)])
            for cap in range(max(int(self.room), _NARROWEST), _NARROWEST - 1, -1)
        ]
        if fitting := [(widths, parts) for widths in options if (parts := self._parts(widths))]:
            return min(fitting, key=lambda option: len(option[1]))
        shown = min(self.table.text_columns + 1, len(cells))  # as a last resort, words are broken
        for cap in np.linspace(_NARROWEST + 2, max(0.5, self.room / shown - _GAP), 20):
            if parts := self._parts(widths := options[-1].clip(max=cap)):
                break
        return widths, parts or [list(range(len(cells)))]

    def _parts(self, widths: np.ndarray) -> list[list[int]]:
        """Split the columns into even parts that fit, each after the text columns. Return [] if none do."""
        names, others = np.split(np.arange(len(widths)), [self.table.text_columns])
        for count in range(1, max(1, len(others)) + 1):
            parts = [[*names, *part] for part in np.array_split(others, count)]
            if all((widths[part] + _GAP).sum() - _GAP <= self.room for part in parts):
                return parts
        return []

    def _lines(self, text: str, column: int) -> list[str]:
        return layout.wrap(text, self.widths[column] + 0.01, self.ems)

    def _cell(self, row: int, column: int) -> str:
        text = self.cells[row][column]
        width = self.widths[column]
        if self.is_best[row, column]:
            mean, tie, rest = text.partition(_TIE)
            return rf"\textbf{{{_escaped(mean)}}}{_escaped(tie + rest)}"
        if self.natural[row, column] <= width:
            return _escaped(text)
        words = (r"\allowbreak{}".join(map(_escaped, self._lines(word, column))) for word in text.split(" "))
        side = "right" if column < self.table.text_columns else "left"
        return rf"\parbox[t]{{{width * self.size:.1f}pt}}{{\ragged{side} {' '.join(words)}\strut}}"

    def _heading(self, column: int, side: str) -> str:
        lines = list(map(_escaped, self._lines(self.headings[column], column)))
        return rf"\shortstack[{side}]{{" + r"\\ ".join(lines) + "}" if len(lines) > 1 else lines[0]

    def tabular(self, part: list[int], rows: range) -> str:
        sides = "".join("l" if column < self.table.text_columns else "r" for column in part)
        groups = self.table.groups
        has_wrapped = (self.natural > self.widths)[:, part].any()
        lines = [rf"\begin{{tabular}}{{@{{}}{sides}@{{}}}}", r"\toprule"]
        lines.append(" & ".join(map(self._heading, part, sides)) + r" \\")
        for row in rows:
            starts_group = row == rows[0] or groups[row] != groups[row - 1]
            if starts_group:
                lines.append(r"\midrule")
            elif has_wrapped:
                lines.append(r"\addlinespace[2pt]")
            lines.append(" & ".join(self._cell(row, column) for column in part) + r" \\")
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

    def stacked(self, tabulars: Sequence[str], note: str = "") -> str:
        font = rf"\fontsize{{{self.size:g}}}{{{layout.LEADING * self.size:g}}}\selectfont"
        notes = [rf"\parbox{{\linewidth}}{{\raggedright {_escaped(_printed(note))}}}"] if note else []
        body = "\\par\\medskip\n".join([*tabulars, *notes])
        return f"{{{font}\\setlength{{\\tabcolsep}}{{{_GAP * self.size / 2:g}pt}}%\n{body}}}"

    def pages(self) -> Iterator[list[str]]:
        """Yield the tabulars of each float, none of which is too tall for a page."""
        most = _TALLEST * 72 / (layout.LEADING * self.size)  # in lines, as every height here
        page: list[str] = []
        used = 0.0
        for part in self.parts:
            top = 2.5 + max(len(self._lines(self.headings[column], column)) for column in part)
            heights = [0.3 + max(len(self._lines(row[c], c)) for c in part) for row in self.cells]
            ends = np.cumsum([0, *heights])
            count = int(np.ceil(ends[-1] / max(1, most - top - max(heights, default=0))))
            cuts = np.searchsorted(ends, np.linspace(0, ends[-1], max(1, count) + 1))
            for start, stop in pairwise(cuts):
                if page and used + top + ends[stop] - ends[start] > most:
                    yield page
                    page = []
                    used = 0
                page.append(self.tabular(part, range(start, stop)))
                used += top + ends[stop] - ends[start]
        yield page


def tabular(table: "Table", style: Style = layout.DEFAULT) -> str:
    """Return the table with no float and no caption, at most as wide as the style says. It needs booktabs."""
    fitted = _Fitted(table, style, style.width)
    return fitted.stacked([fitted.tabular(part, range(len(table.cells))) for part in fitted.parts]) + "%\n"


def floating(table: "Table", style: Style = layout.DEFAULT) -> str:
    """Return a float. One that a paper's column would cut into three parts or more spans both columns."""
    fitted = _Fitted(table, style, inches := style.width)
    if inches < layout.COLUMN and len(fitted.parts) > 2:
        fitted = _Fitted(table, style, inches := 2 * inches + _GUTTER)
    floats = []
    continued = [r"\addtocounter{table}{-1}", r"\caption[]{Continued.}"]
    for place, page in enumerate(fitted.pages()):
        caption = continued if place else _caption(table.caption, f"tab:{table.name}")
        body = fitted.stacked(page, "" if place else table.note)
        floats.append(_float([*caption, r"\medskip", body], "table", inches))
    return "".join(floats)


def document(tables: Sequence["Table"], style: Style = layout.DEFAULT) -> str:
    """Return a LaTeX document. The paper's tables keep their numbers, and the others follow from 9."""
    is_narrow = style.width < layout.COLUMN
    inches = 2 * style.width + _GUTTER if is_narrow else style.width
    parts = [_PREAMBLE % ("twocolumn" if is_narrow else "onecolumn", inches + 1.5, _GUTTER)]
    for place, table in enumerate(tables):
        if table.number or (place and tables[place - 1].number):
            parts.append(rf"\setcounter{{table}}{{{(table.number or 9) - 1}}}" + "\n")
        parts.append(floating(table, style))
        if place % 6 == 5:  # LaTeX holds only a few floats at a time
            parts.append(r"\clearpage")
        parts.append("\n")
    return "".join(parts) + "\\end{document}\n"
