"""The paper's Figure 1, redrawn from its caption. The example text is made up; the codes are real."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text

from nclib.params import Style
from nclib.report.layout import DEFAULT

CAPTION = (
    "The method. The code encoder (A) and the text encoder (B) are pretrained apart. Contrastive training "
    "then aligns notes with their code sets (C), and descriptions with single codes (D). A prompt then asks "
    "the text encoder about each label (E). The example text is made up."
)
# Every panel is laid out on a grid of this size, from its top left corner.
_WIDTH, _HEIGHT = 140, 106
_INCHES, _POINTS = 6.3, 7  # at this width its text has this size, and it is never drawn smaller
_INK, _MUTED, _RED = "#1f2933", "#616e7c", "#c62828"
_PLAIN, _CURRENT, _MASK, _MATCH = "#eef1f4", "#fbdcdc", "#ffe7a3", "#b9dfc0"
_TEXT, _CODES = "#d3e5f8", "#e4daf4"  # the two encoders keep their colours from panel to panel

_ENCOUNTERS = {  # days from the current encounter -> its codes
    -412: ["I10", "E11.9"],
    -187: ["I10", "[MASK]"],
    -30: ["N18.9"],
    0: ["I50.9", "I48.91", "[MASK]"],
    21: ["I50.9", "Z79.01"],
    240: ["J18.9", "N17.9"],
}
_NOTES = {
    "CHF flare, now AFib ...": "I50.9\nI48.91",
    "Admitted: PNA, AKI ...": "J18.9\nN17.9",
    "Known T2DM, HTN ...": "E11.9\nI10",
    "Wheezing, COPD ...": "J44.1",
}
_DESCRIPTIONS = {
    "Fever, unspecified": "R50.9",
    "Dehydration": "E86.0",
    "Hypokalemia": "E87.6",
    "Palpitations": "R00.2",
}
_PROMPTS = [  # ICD-9, as in the paper's tasks
    ("427.31", "Atrial fibrillation", "yes"),
    ("577.0", "Acute pancreatitis", "no"),
    ("799.02", "Hypoxemia", "yes"),
]


def draw(style: Style = DEFAULT) -> Figure:
    """Draw panels A to E. They need a page's width, and their text grows with that."""
    scale = max(1, style.width / _INCHES)
    figure = Figure(figsize=(scale * _INCHES, scale * _INCHES * _HEIGHT / _WIDTH), dpi=150, facecolor="white")
    _code_sequence(_panel(figure, "A", "The code encoder reads a patient's encounters", 0, 0, 140, 26))
    _long_note(_panel(figure, "B", "The text encoder reads a long note", 0, 26, 140, 23))
    notes = _panel(figure, "C", "Notes are matched to their code sets", 0, 49, 70, 35)
    _similarities(notes, _NOTES, "notes", "code sets")
    descriptions = _panel(figure, "D", "Descriptions are matched to single codes", 70, 49, 70, 35)
    _similarities(descriptions, _DESCRIPTIONS, "descriptions", "codes")
    _prompt(_panel(figure, "E", "A prompt asks about every label at once", 0, 84, 140, 22))
    for text in figure.findobj(Text):
        text.set_fontsize(scale * float(text.get_fontsize()))
    return figure


def _panel(figure: Figure, letter: str, title: str, x: float, y: float, width: float, height: float) -> Axes:
    ax = figure.add_axes((x / _WIDTH, 1 - (y + height) / _HEIGHT, width / _WIDTH, height / _HEIGHT))
    ax.set(xlim=(0, width), ylim=(height, 0), label=letter)
    ax.set_axis_off()
    ax.text(2, 2.5, letter, size=_POINTS + 2, weight="bold", va="center", color=_INK)
    ax.text(5.5, 2.5, title, size=_POINTS + 0.5, weight="bold", va="center", color=_INK)
    return ax


def _label(ax: Axes, x: float, y: float, text: str, align: str = "center", colour: str = _MUTED) -> None:
    ax.text(x, y, text, size=_POINTS, ha=align, va="center", color=colour)


def _box(
    ax: Axes, x: float, y: float, width: float, text: str, fill: str, height: float = 3, ink: str = _INK
) -> None:
    """Draw a rounded box whose top left corner is at (x, y), inset so that neighbours do not touch."""
    style = "round,pad=0,rounding_size=0.5"
    ax.add_patch(FancyBboxPatch((x + 0.2, y), width - 0.4, height, boxstyle=style, fc=fill, lw=0))
    _label(ax, x + width / 2, y + height / 2, text, colour=ink)


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    arrow = {"arrowstyle": "-|>", "color": _MUTED, "shrinkA": 0, "shrinkB": 0, "linewidth": 0.6}
    ax.annotate("", end, start, size=_POINTS, arrowprops=arrow)


def _output(ax: Axes, centre: float, y: float, text: str, fill: str = _MASK) -> None:
    """Draw what an encoder, whose lower edge is at y, fills in for a mask."""
    _arrow(ax, (centre, y), (centre, y + 2))
    _box(ax, centre - 6.5, y + 2, 13, text, fill)


def _code_sequence(ax: Axes) -> None:
    for y, row in [(9, "code"), (12.4, "days"), (15.8, "token type")]:
        _label(ax, 13.5, y - 0.7, row, "right")
    labels = iter(["E11.9", "N18.9"])
    x, cell = 15.0, 9.5
    for number, (day, codes) in enumerate(_ENCOUNTERS.items(), start=1):
        current = day == 0
        fill, ink = (_CURRENT, _RED) if current else (_PLAIN, _INK)
        heading = "current encounter" if current else f"encounter {number}" if len(codes) > 1 else "..."
        _label(ax, x + cell * len(codes) / 2, 5.5, heading, colour=_RED if current else _MUTED)
        for code in codes:
            _box(ax, x, 6.8, cell, code, _MASK if code == "[MASK]" else fill, ink=ink)
            _box(ax, x, 10.2, cell, "0" if current else f"{day:+}".replace("-", "−"), fill, ink=ink)
            _box(ax, x, 13.6, cell, str(int(current)), fill, ink=ink)
            if code == "[MASK]":
                _output(ax, x + cell / 2, 20.5, next(labels))
            x += cell
        x += 1.8
    _box(ax, 15, 17.5, 123, "code encoder (RoBERTa), trained to fill in masked codes", _CODES)


def _long_note(ax: Axes) -> None:
    _label(ax, 13.5, 6.8, "note", "right")
    _label(ax, 13.5, 10.2, "positions", "right")
    words = ["[CLS]", "Admitted", "with", "[MASK]", "of", "breath", "...", "sent", "[MASK]", "on", "warfarin"]
    labels = iter(["shortness", "home"])
    cell = 123 / len(words)
    for index, word in enumerate(words):
        _box(ax, 15 + index * cell, 5.3, cell, word, _MASK if word == "[MASK]" else _PLAIN)
        if word == "[MASK]":
            _output(ax, 15 + (index + 0.5) * cell, 15.6, next(labels))
    copies = ["copy 2", "copy 3", "...", "copy 8: to 4,096", "...", "copy 16: to 8,192"]
    x = 15.0
    for tile in ["512 pretrained", *copies]:
        width = 9 if tile == "..." else 21
        _box(ax, x, 8.7, width, tile, _PLAIN)
        x += width
    _box(ax, 15, 12.6, 123, "text encoder (BigBird attention), trained to fill in masked words", _TEXT)


def _similarities(ax: Axes, pairs: dict[str, str], texts: str, codes: str) -> None:
    """Draw a batch's matrix of texts against codes, whose diagonal training pulls together."""
    left, top, cell, row = 36, 17.4, 8, 3.5
    _label(ax, left - 1, 7.3, codes, "right")
    _label(ax, 2.2, top - 1.5, texts, "left")
    _box(ax, left, 10.2, cell * len(pairs), "code encoder", _CODES)
    _box(ax, 28.5, top - 1.5, 3.5, "", _TEXT, height=row * len(pairs) + 1.2)
    middle = top + row * len(pairs) / 2
    ax.text(
        30.3, middle - 0.9, "text encoder", size=_POINTS, rotation=90, ha="center", va="center", color=_INK
    )
    for i, (text, coded) in enumerate(pairs.items()):
        x, y = left + i * cell, top + i * row
        _box(ax, x, 4.7, cell, coded, _PLAIN, height=5.2)
        _arrow(ax, (x + cell / 2, 13.2), (x + cell / 2, top - 0.3))
        _box(ax, 2, y, 26.2, text, _PLAIN)
        _arrow(ax, (31.8, y + 1.5), (left - 0.1, y + 1.5))
        for j in range(len(pairs)):
            _box(ax, left + j * cell, y, cell, f"T{i + 1}·D{j + 1}", _MATCH if i == j else _PLAIN)
    _label(ax, 68, 33.2, "green pairs are pulled together, the others apart", "right")


def _prompt(ax: Axes) -> None:
    _box(ax, 2, 7, 8, "[CLS]", _PLAIN)
    x = 10.0
    for code, description, answer in _PROMPTS:
        width = 5 + 0.95 * len(description)
        _label(ax, x + (width + 10) / 2, 5.6, f"label {code}")
        _box(ax, x, 7, width, description, _PLAIN)
        _box(ax, x + width, 7, 10, "[MASK]", _MASK)
        _output(ax, x + width + 5, 13.9, answer, _MATCH if answer == "yes" else _PLAIN)
        x += width + 10.5
    _label(ax, (x + 138) / 2, 5.6, "note")
    _box(ax, x, 7, 138 - x, "Hypoxic, in AFib, lipase normal ...", _PLAIN)
    _box(ax, 2, 10.9, 136, "text encoder, fine-tuned to fill each mask with yes or no", _TEXT)
