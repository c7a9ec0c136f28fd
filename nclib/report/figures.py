"""The notebooks' plots. Each returns a Figure, which a notebook shows and `save` writes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator
from scipy.linalg import orthogonal_procrustes

from nclib import params
from nclib.code_systems import ICD10CM, CodeSystem
from nclib.report import layout
from nclib.report.titles import heading, title_of

_COLOURS = (  # one for each chapter, in order; chosen to lie as far apart in OKLab as 22 can on white
    "#006900 #a50fb4 #a50000 #ffa500 #875aff #005a69 #69e11e #a56996 #ff4b00 #00d2ff #967800 "
    "#ff96a5 #0fa578 #1e1ec3 #ff69f0 #b4a5ff #5a2d69 #000000 #0087e1 #5a3c00 #e10078 #b4c3a5"
)
_NAMED_CHAPTERS = 24  # the largest, in a legend or beside bars
_SHAPES = {  # a marker's name, and matplotlib's sign for it
    "circle": "o",
    "square": "s",
    "triangle-up": "^",
    "diamond": "D",
    "triangle-down": "v",
    "cross": "P",
    "star": "*",
    "x": "X",
    "triangle-left": "<",
    "pentagon": "p",
    "triangle-right": ">",
}
_FIGURE_2 = {
    "before": "Before contrastive training",
    "notecontrast_8k": "After: {}",
    "notecontrast_8k_icd": "{}, trained on these pairs",
}
_SIDES = {"code": "Codes", "text": "Descriptions"}
_UNDATED: dict[str, dict] = {"png": {}, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Style(NamedTuple):
    colour: Any
    shape: str
    is_filled: bool

    @property
    def marks(self) -> dict[str, Any]:
        face = self.colour if self.is_filled else "none"
        return {"marker": _SHAPES[self.shape], "mec": self.colour, "mfc": face, "mew": 0.6, "linestyle": ""}


def chapter_styles(system: CodeSystem) -> dict[str, Style]:
    """Give each chapter a colour and a mark, so that up to 22 can be told apart, in grey too."""
    colours, shapes = _COLOURS.split(), list(_SHAPES)
    return {
        chapter: Style(colours[(place + place // 22) % 22], shapes[place % 11], place % 22 < 11)
        for place, chapter in enumerate(system.chapters)
    }


def save(figure: Figure, stem: Path, style: params.Style = layout.DEFAULT) -> None:
    """Write the style's file types. A PDF has the fonts that journals ask for, and no file has a date."""
    stem.parent.mkdir(exist_ok=True)
    if engine := figure.get_layout_engine():  # once for all the files, since it takes half of the time
        engine.execute(figure)
        figure.set_layout_engine(None)
    with rc_context({"pdf.fonttype": 42, "svg.hashsalt": "nclib"}):
        for kind in style.formats:
            figure.savefig(f"{stem}.{kind}", dpi=style.dpi, metadata=_UNDATED[kind])


def cohort(
    lengths: pd.Series, codes: pd.DataFrame, limits: list[int], title: str, system: CodeSystem = ICD10CM
) -> Figure:
    """Plot note lengths, code frequencies and chapters, leaving out panels for which there is no data."""
    count = 0
    if len(lengths):
        count += 1
    if len(codes):
        count += 2
    sheet = layout.on_screen(title, inches=max(6, 4.2 * count))
    each = sheet.panels(count, count, height=28)
    if len(lengths):
        _lengths(each[0], lengths.clip(lower=1), limits)
    if len(codes):
        _codes(each[-2], each[-1], codes, system)
    return sheet.figure


def _lengths(panel: Axes, lengths: pd.Series, limits: list[int]) -> None:
    panel.hist(lengths, bins=np.geomspace(lengths.min(), max(*limits, lengths.max()) + 1, 40).tolist())
    for limit in limits:
        panel.axvline(limit, color="grey", linestyle=":")
    panel.set(xscale="log", yscale="log", xlabel="tokens (dotted: the models' limits)", ylabel="notes")


def _codes(by_rank: Axes, by_chapter: Axes, codes: pd.DataFrame, system: CodeSystem) -> None:
    counts = codes.value_counts(["system", "code"]).to_numpy()
    by_rank.plot(np.arange(1, len(counts) + 1), counts)
    by_rank.set(xscale="log", yscale="log", xlabel="code, by rank", ylabel="encounters")
    diagnoses = codes["icd10"].explode().dropna()
    chapters = diagnoses.map(system.chapter).value_counts()
    present = [chapter for chapter in system.chapters if chapter in chapters.index[:_NAMED_CHAPTERS]][::-1]
    styles = chapter_styles(system)
    colours = [styles[chapter].colour for chapter in present]
    by_chapter.barh([system.chapters[chapter] for chapter in present], chapters[present], color=colours)
    by_chapter.set(xlabel=f"codes of {system.name}")
    by_chapter.tick_params(axis="y", labelsize=8)


def matrix(
    values: np.ndarray, title: str, x_label: str, y_label: str, colours: str = "Blues", first_x: int = 0
) -> Figure:
    sheet = layout.on_screen(title, inches=5)
    panel = sheet.panel(height=26)
    edges = (first_x, first_x + values.shape[1], len(values), 0)
    image = panel.imshow(values, cmap=colours, extent=edges, aspect="auto", interpolation="nearest")
    if values.dtype != bool:
        sheet.figure.colorbar(image)
    panel.set(xlabel=x_label, ylabel=y_label)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    return sheet.figure


def similarities(matrices: Mapping[str, np.ndarray], title: str, x_label: str, y_label: str) -> Figure:
    """Draw matrices of cosines side by side, on one colour scale."""
    sheet = layout.on_screen(title, inches=1 + 3.5 * len(matrices))
    each = sheet.panels(len(matrices), len(matrices), height=25)
    reach = max(np.abs(values).max() for values in matrices.values())
    for (name, values), panel in zip(matrices.items(), each, strict=True):
        image = panel.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ticks = range(len(values))
        panel.set_title(name, **sheet.text)
        panel.set(xlabel=x_label, ylabel=y_label, xticks=ticks, yticks=ticks)
    sheet.figure.colorbar(image, ax=each, label="cosine")
    return sheet.figure


def over_steps(sheet: layout.Sheet, names: Sequence[str], width: float, height: float) -> list[Axes]:
    """Add a panel of training steps under each name, as many in a row as have `width` ems each."""
    columns = int(np.clip(sheet.room // width, 1, len(names)))
    headings = [sheet.wrapped(name, sheet.room / columns - 4.5) for name in names]
    each = sheet.panels(len(names), columns, height + max(map(sheet.height, headings)))
    for panel, text in zip(each, headings, strict=True):
        panel.set_title(text, pad=3, **sheet.text)
        panel.set(xlabel="Step")
        panel.xaxis.set(major_locator=MaxNLocator(3, integer=True), major_formatter=EngFormatter(sep=""))
        panel.yaxis.set_major_locator(MaxNLocator(3))
        panel.ticklabel_format(axis="y", useOffset=False, style="plain")
    return each


def curves(histories: Mapping[str, pd.DataFrame], title: str) -> Figure:
    """Plot training curves, with a panel for each metric and a colour for each run. Dev is dashed."""
    names = list(dict.fromkeys(name for history in histories.values() for name in history["metric"]))
    columns = len(names) if len(names) <= 4 else min(4, math.ceil(len(names) / 2))
    sheet = layout.on_screen(title, inches=max(5, 3.2 * columns))
    each = over_steps(sheet, [heading(name) for name in names] or [""], width=21, height=16)
    for name, panel in zip(names, each, strict=False):
        for place, history in enumerate(histories.values()):
            for split, line in history[history["metric"] == name].groupby("split"):
                panel.plot(line["step"], line["value"], "o--" if split == "dev" else "-", color=f"C{place}")
        panel.set(xlim=(0, None))
    bar: dict[str, Any] = {"linewidth": 6, "solid_capstyle": "butt"}
    runs = [Line2D([], [], color=f"C{place}", label=run, **bar) for place, run in enumerate(histories)]
    train = Line2D([], [], color="grey", label="train")
    dev = Line2D([], [], color="grey", linestyle="--", marker="o", label="dev")
    sheet.legend([*runs, train, dev], handle_length=2.4)  # long enough to show dev's dashes
    return sheet.figure


def onto_last(maps: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Rotate or mirror each array of points [..., 2] to lie over the last."""
    last = maps[-1].reshape(-1, 2)
    return [points @ orthogonal_procrustes(points.reshape(-1, 2), last)[0] for points in maps]


def figure_2(
    folder: Path,
    data_name: str,
    caveat: str = "",
    style: params.Style = layout.DEFAULT,
    title: str | None = None,
    system: CodeSystem = ICD10CM,
) -> Figure:
    """Draw the paper's Figure 2. A model's two maps are a column of it, or a row if it is narrow."""
    points = _rotated(pd.read_parquet(folder / "coordinates.parquet"))
    numbers = pd.read_csv(folder / "alignment.csv", index_col="model")
    count = points["code"].nunique()
    if title is None:
        title = f"{count:,} {system.name} codes and their descriptions ({data_name})"
    sheet = layout.Sheet(style, title)
    is_narrow = style.width < layout.COLUMN
    models = {
        model: _FIGURE_2[model].format(title_of(model, style.names))
        + f"\ndisparity {row.disparity_map:.2f}, R@10\N{NO-BREAK SPACE}{row.recall_at_10:.2f}"
        for model, row in numbers.iterrows()
    }
    rows, columns = (len(models), len(_SIDES)) if is_narrow else (len(_SIDES), len(models))
    room = sheet.room if is_narrow else sheet.room - 2  # the sides' names stand on the left
    width = room / columns - 0.6
    height = width * (0.65 if is_narrow else 1)
    headings = [sheet.wrapped(text, sheet.room if is_narrow else width) for text in models.values()]
    above = [sheet.height(text) + 0.5 for text in headings]
    sheet.grow(sum(above) + 2 if is_narrow else max(above))
    grid = np.reshape(np.array(sheet.panels(rows * columns, columns, height + 0.8)), (rows, columns))
    if not is_narrow:
        grid = grid.T  # [models, sides]
    styles = chapter_styles(system)
    size = np.clip(45 * height * sheet.em / np.sqrt(count), 1.2, 4.5)
    for model, text, pair in zip(models, headings, grid, strict=True):
        own = points[points["model"] == model]
        low, high = own[["x", "y"]].min().to_numpy(), own[["x", "y"]].max().to_numpy()
        reach = 0.54 * np.array([width, height]) * ((high - low) / [width, height]).max()  # no axis stretches
        x, y = np.transpose([(low + high) / 2 - reach, (low + high) / 2 + reach])
        for panel, side in zip(pair, _SIDES, strict=True):
            for chapter, group in own[own["side"] == side].groupby("chapter"):
                panel.plot(group["x"], group["y"], ms=size, alpha=0.85, **styles[chapter].marks)
            panel.set(xticks=[], yticks=[], xlim=x, ylim=y)
            panel.spines[:].set(visible=True, color="0.6", linewidth=0.5)
        pair[0].set_title(text, loc="left" if is_narrow else "center", pad=3, **sheet.text)
    for panel, name in zip(grid[-1] if is_narrow else grid[0], _SIDES.values(), strict=True):
        if is_narrow:
            panel.set_xlabel(name)
        else:
            panel.set_ylabel(name)
    present = set(points["chapter"].value_counts().index[:_NAMED_CHAPTERS])
    handles = [
        Line2D([], [], label=name, ms=0.6 * sheet.size, **styles[chapter].marks)
        for chapter, name in system.chapters.items()
        if chapter in present
    ]
    sheet.legend(handles, " ".join(caveat.split()))
    return sheet.figure


def _rotated(points: pd.DataFrame) -> pd.DataFrame:
    """Rotate or mirror each model's maps to lie over the last model's. Its two sides move together."""
    models = [own.sort_values(["side", "code"]) for _, own in points.groupby("model", sort=False)]
    turned = onto_last([own[["x", "y"]].to_numpy() for own in models])
    return pd.concat(own.assign(x=xy[:, 0], y=xy[:, 1]) for own, xy in zip(models, turned, strict=True))
