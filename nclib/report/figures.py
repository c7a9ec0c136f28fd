"""The notebooks' plots. Each returns a Figure, which a notebook shows and `save` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from scipy.linalg import orthogonal_procrustes

from nclib import icd, params
from nclib.code_systems import ICD10CM, CodeSystem
from nclib.report import layout
from nclib.report.titles import heading, title_of

_COLOURS = (  # one for each chapter, in order; chosen to lie as far apart in OKLab as 22 can on white
    "#006900 #a50fb4 #a50000 #ffa500 #875aff #005a69 #69e11e #a56996 #ff4b00 #00d2ff #967800 "
    "#ff96a5 #0fa578 #1e1ec3 #ff69f0 #b4a5ff #5a2d69 #000000 #0087e1 #5a3c00 #e10078 #b4c3a5"
)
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


CHAPTER_STYLES = chapter_styles(ICD10CM)


def panels(count: int, title: str, width: float = 3.6, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    columns = count if count <= 4 else -(-count // 2)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(5, width * columns), height * rows), layout="constrained")
    figure.suptitle(title)
    each = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for panel in each:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, each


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
    figure, each = panels(bool(len(lengths)) + 2 * bool(len(codes)), title, width=4.2, height=4.2)
    if len(lengths):
        lengths = lengths.clip(lower=1)
        each[0].hist(lengths, bins=np.geomspace(lengths.min(), max(*limits, lengths.max()) + 1, 40).tolist())
        for limit in limits:
            each[0].axvline(limit, color="grey", linestyle=":")
        each[0].set(xscale="log", yscale="log", xlabel="tokens (dotted: the models' limits)", ylabel="notes")
    if len(codes):
        _codes(each[-2], each[-1], codes, system)
    return figure


def _codes(by_rank: Axes, by_chapter: Axes, codes: pd.DataFrame, system: CodeSystem) -> None:
    counts = codes.value_counts(["system", "code"]).to_numpy()
    by_rank.plot(np.arange(1, len(counts) + 1), counts)
    by_rank.set(xscale="log", yscale="log", xlabel="code, by rank", ylabel="encounters")
    diagnoses = codes["icd10"].explode().dropna()
    chapters = diagnoses.map(system.chapter).value_counts()
    present = [chapter for chapter in system.chapters if chapter in chapters.index[:22]][::-1]
    colours = [chapter_styles(system)[chapter].colour for chapter in present]
    by_chapter.barh([system.chapters[chapter] for chapter in present], chapters[present], color=colours)
    by_chapter.set(xlabel=f"codes of {system.name}")
    by_chapter.tick_params(axis="y", labelsize=8)


def matrix(
    values: np.ndarray, title: str, x_label: str, y_label: str, colours: str = "Blues", first_x: int = 0
) -> Figure:
    figure, (panel,) = panels(1, title, height=4.0)
    edges = (first_x, first_x + values.shape[1], len(values), 0)
    image = panel.imshow(values, cmap=colours, extent=edges, aspect="auto", interpolation="nearest")
    if values.dtype != bool:
        figure.colorbar(image)
    panel.set(xlabel=x_label, ylabel=y_label)
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    return figure


def similarities(matrices: Mapping[str, np.ndarray], title: str, x_label: str, y_label: str) -> Figure:
    """Draw matrices of cosines side by side, on one colour scale."""
    figure, each = panels(len(matrices), title, width=4, height=3.8)
    reach = max(np.abs(values).max() for values in matrices.values())
    for (name, values), panel in zip(matrices.items(), each, strict=True):
        image = panel.imshow(values, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ticks = range(len(values))
        panel.set(title=name, xlabel=x_label, ylabel=y_label, xticks=ticks, yticks=ticks)
    figure.colorbar(image, ax=each, label="cosine")
    return figure


def curves(histories: Mapping[str, pd.DataFrame], title: str) -> Figure:
    """Plot training curves, with a panel for each metric and a colour for each run. Dev is dashed."""
    names = list(dict.fromkeys(name for history in histories.values() for name in history["metric"]))
    figure, each = panels(max(1, len(names)), title)
    for name, panel in zip(names, each, strict=False):
        for place, history in enumerate(histories.values()):
            for split, line in history[history["metric"] == name].groupby("split"):
                panel.plot(line["step"], line["value"], "o--" if split == "dev" else "-", color=f"C{place}")
        panel.set(xlabel="Step", ylabel=heading(name))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
    runs = [Line2D([], [], color=f"C{place}", linewidth=6, label=run) for place, run in enumerate(histories)]
    train = Line2D([], [], color="grey", label="train")
    dev = Line2D([], [], color="grey", linestyle="--", marker="o", label="dev")
    figure.legend(handles=[*runs, train, dev], loc="outside lower center", ncols=4, frameon=False)
    return figure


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
) -> Figure:
    """Draw the paper's Figure 2. A model's two maps are a column of it, or a row if it is narrow."""
    points = _rotated(pd.read_parquet(folder / "coordinates.parquet"))
    numbers, count = pd.read_csv(folder / "alignment.csv", index_col="model"), points["code"].nunique()
    title = f"{count:,} ICD-10 codes and their descriptions ({data_name})" if title is None else title
    sheet, is_narrow = layout.Sheet(style, title), style.width < layout.COLUMN
    models = {
        model: _FIGURE_2[model].format(title_of(model, style.names))
        + f"\ndisparity {row.disparity_map:.2f}, R@10\N{NO-BREAK SPACE}{row.recall_at_10:.2f}"
        for model, row in numbers.iterrows()
    }
    rows, columns = (len(models), len(_SIDES)) if is_narrow else (len(_SIDES), len(models))
    width = (sheet.room - 2 * (not is_narrow)) / columns - 0.6
    height = width * (0.65 if is_narrow else 1)
    headings = [sheet.wrapped(text, sheet.room if is_narrow else width) for text in models.values()]
    above = [sheet.height(text) + 0.5 for text in headings]
    sheet.grow(sum(above) + 2 if is_narrow else max(above))
    grid = np.reshape(np.array(sheet.panels(rows * columns, columns, height + 0.8)), (rows, columns))
    grid = grid if is_narrow else grid.T  # [models, sides]
    size = np.clip(45 * height * sheet.em / np.sqrt(count), 1.2, 4.5)
    for model, text, pair in zip(models, headings, grid, strict=True):
        own = points[points["model"] == model]
        low, high = own[["x", "y"]].min().to_numpy(), own[["x", "y"]].max().to_numpy()
        reach = 0.54 * np.array([width, height]) * ((high - low) / [width, height]).max()  # no axis stretches
        x, y = np.transpose([(low + high) / 2 - reach, (low + high) / 2 + reach])
        for panel, side in zip(pair, _SIDES, strict=True):
            for chapter, group in own[own["side"] == side].groupby("chapter"):
                panel.plot(group["x"], group["y"], ms=size, alpha=0.85, **CHAPTER_STYLES[chapter].marks)
            panel.set(xticks=[], yticks=[], xlim=x, ylim=y)
            panel.spines[:].set(visible=True, color="0.6", linewidth=0.5)
        pair[0].set_title(text, loc="left" if is_narrow else "center", pad=3, **sheet.text)
    for panel, name in zip(grid[-1] if is_narrow else grid[0], _SIDES.values(), strict=True):
        (panel.set_xlabel if is_narrow else panel.set_ylabel)(name)
    present = set(points["chapter"])
    handles = [
        Line2D([], [], label=name, ms=0.6 * sheet.size, **CHAPTER_STYLES[chapter].marks)
        for chapter, name in icd.CHAPTERS.items()
        if chapter in present
    ]
    sheet.legend(handles, " ".join(caveat.split()))
    return sheet.figure


def _rotated(points: pd.DataFrame) -> pd.DataFrame:
    """Rotate or mirror each model's maps to lie over the last model's. Its two sides move together."""
    models = [own.sort_values(["side", "code"]) for _, own in points.groupby("model", sort=False)]
    turned = onto_last([own[["x", "y"]].to_numpy() for own in models])
    return pd.concat(own.assign(x=xy[:, 0], y=xy[:, 1]) for own, xy in zip(models, turned, strict=True))
