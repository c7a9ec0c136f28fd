"""The sheet that every plot is laid out on, at its true size. Text keeps its size, and wraps to fit."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import LoadFlags

from nclib.params import Style

DEFAULT = Style()
COLUMN = 4.5  # inches: anything narrower is one column of two
LEADING = 1.2  # of a line's height to its font size
MARGIN = 0.12  # inches of a figure's width that no text uses
_TITLE, _HEADING = 1.125, "#14558f"  # size and colour set them apart: each further font costs a PDF 0.2 s


@cache
def _ems(character: str, family: str) -> float:
    font = get_font(findfont(FontProperties(family=[family])))
    font.set_size(1000, 72)
    if not font.get_char_index(ord(character)):
        return 1.0
    return font.load_char(ord(character), LoadFlags.NO_HINTING).linearHoriAdvance / 65536 / 1000


@lru_cache(maxsize=2**14)
def ems(text: str, family: str = "DejaVu Sans") -> float:
    """Return the width of a text's longest line, as a multiple of its font size."""
    return max(sum(_ems(character, family) for character in line) for line in text.split("\n"))


def wrap(text: str, room: float, measure: Callable[[str], float] = ems) -> list[str]:
    """Break a text into lines of at most `room` ems. A longer word is broken, at a sign if it has one."""
    lines: list[str] = []
    for word in filter(None, text.split(" ")):
        if lines and measure(f"{lines[-1]} {word}") <= room:
            lines[-1] += f" {word}"
        elif measure(word) <= room or len(word) == 1:
            lines.append(word)
        else:
            cut = max((end for end in range(1, len(word)) if measure(word[:end]) <= room), default=1)
            cut = max((found.end() for found in re.finditer(r"[+=_/]|-(?!\d)", word[:cut])), default=cut)
            lines += [word[:cut], *wrap(word[cut:], room, measure)]
    return lines or [""]


class Sheet:
    """A figure of the style's width. It is as high as its panels, title, legend and footnote need."""

    def __init__(self, style: Style, title: str) -> None:
        self.size, self.em = style.font_size, style.font_size / 72  # in points, and in inches
        self.room = (style.width - MARGIN) / self.em  # in ems, as every length here
        self.figure = Figure(figsize=(style.width, 0.1), layout="constrained")
        self.text: dict[str, Any] = {"fontsize": self.size, "parse_math": False}  # a name may hold a $
        if title:
            title = self.wrapped(title, self.room / _TITLE)
            self.figure.suptitle(title, **self.text | {"fontsize": _TITLE * self.size})
            self.grow(_TITLE * self.height(title) + 0.8)

    @staticmethod
    def wrapped(text: str, room: float) -> str:
        return "\n".join(line for part in text.split("\n") for line in wrap(part, room))

    @staticmethod
    def height(text: str) -> float:
        return LEADING * (text.count("\n") + 1)

    def grow(self, height: float) -> None:
        self.figure.set_figheight(self.figure.get_figheight() + height * self.em)

    def panel(self, height: float) -> Axes:
        return self.panels(1, 1, height)[0]

    def panels(self, count: int, columns: int, height: float, **shared: Any) -> list[Axes]:
        """Add a grid of panels, each row of which is `height` high with its labels."""
        rows = -(-count // columns)
        each = list(self.figure.subplots(rows, columns, squeeze=False, **shared).flat)
        for panel in each:
            panel.spines[["top", "right"]].set_visible(False)
            panel.tick_params(labelsize=self.size, length=2, pad=2)
            for axis in (panel.xaxis, panel.yaxis):
                axis.label.set(**self.text)
                axis.get_offset_text().set_fontsize(self.size)
        for spare in each[count:]:
            spare.remove()
        self.grow(rows * height)
        return each[:count]

    def legend(self, handles: Sequence[Any], footnote: str = "", handle_length: float = 1.2) -> None:
        """Add a legend below the panels, in as many columns as fit, and a footnote below that."""
        labels = [str(handle.get_label()) for handle in handles]
        key = handle_length + 1.2  # a mark and its gaps
        fewest = 2 if self.room > 20 else 1
        columns = int(np.clip(self.room // (max(map(ems, labels)) + key), fewest, len(labels)))
        labels = [self.wrapped(label, self.room / columns - key) for label in labels]
        gaps = {"handletextpad": 0.3, "columnspacing": 0.8, "labelspacing": 0.3}
        box: dict[str, Any] = {"ncols": columns, "frameon": False, "borderpad": 0, "fontsize": self.size}
        legend = self.figure.legend(
            handles, labels, loc="lower center", handlelength=handle_length, **box, **gaps
        )
        for text in legend.get_texts():
            text.set(**self.text)
        footnote = self.wrapped(footnote, self.room)
        foot = self.height(footnote) + 0.6 if footnote else 0
        both = foot + legend.get_window_extent().height / self.figure.dpi / self.em + 0.8
        self.grow(both)
        fraction = self.em / self.figure.get_figheight()  # of the figure's height, for one em
        self.figure.text(0.5, fraction * foot / 2, footnote, ha="center", va="center", **self.text)
        legend.set_bbox_to_anchor((0, fraction * foot, 1, 1))
        self.figure.set_layout_engine("constrained", rect=(0, fraction * both, 1, 1 - fraction * both))

    def rows(
        self, groups: Sequence[str], labels: Sequence[str], x_labels: Sequence[str]
    ) -> tuple[list[Axes], np.ndarray]:
        """Add a panel for each x label, all with the same labelled rows. Return them, and each row's y.

        A group's name stands above its first row, across the figure.
        """
        room = min(max(map(ems, labels)), self.room * (0.42 if len(x_labels) > 1 else 0.52))
        columns = int(np.clip((self.room - room) // 4.8, 1, len(x_labels)))
        labels = [self.wrapped(label, room) for label in labels]
        headings = {}
        ys = []
        y = 0.0
        for place, (group, label) in enumerate(zip(groups, labels, strict=True)):
            if group and (place == 0 or group != groups[place - 1]):
                heading = self.wrapped(group, self.room)
                headings[y + 0.4] = heading
                y += self.height(heading) + 0.6
            height = self.height(label) + 0.3
            ys.append(y + height / 2)
            y += height
        x_labels = [self.wrapped(label, (self.room - room) / columns - 0.8) for label in x_labels]
        each = self.panels(len(x_labels), columns, y + max(map(self.height, x_labels)) + 3.2)
        for place, (panel, x_label) in enumerate(zip(each, x_labels, strict=True)):
            panel.set(xlabel=x_label, ylim=(y, 0), yticks=[])
            panel.spines["left"].set_visible(False)
            if place % columns == 0:
                panel.set_yticks(ys, labels, **self.text)
                panel.tick_params(axis="y", length=0)
            for top, heading in headings.items():  # the white band hides the lines that cross the heading
                panel.axhspan(top - 0.4, top + self.height(heading) + 0.1, color="white", lw=0, zorder=2.5)
                if place % columns == 0:
                    at: dict[str, Any] = {"xycoords": ("figure points", "data"), "va": "top"}
                    panel.annotate(heading, (4, top), color=_HEADING, in_layout=False, **at, **self.text)
            panel.set(zorder=-place, facecolor="none")  # so that a heading can run across later panels
        return each, np.array(ys)


def on_screen(title: str, inches: float = 6) -> Sheet:
    """Return a sheet for a notebook's page, whose text is larger than a paper's."""
    return Sheet(Style(width=inches, font_size=10), title)
