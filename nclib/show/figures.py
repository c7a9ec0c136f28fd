"""The notebooks' plots. Each returns a Figure, which a notebook shows and `save` writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nclib import icd

DPI = 160
_COLOURS = (  # one for each chapter, in order; chosen to lie as far apart in OKLab as 22 can on white
    "#006900 #a50fb4 #a50000 #ffa500 #875aff #005a69 #69e11e #a56996 #ff4b00 #00d2ff #967800 "
    "#ff96a5 #0fa578 #1e1ec3 #ff69f0 #b4a5ff #5a2d69 #000000 #0087e1 #5a3c00 #e10078 #b4c3a5"
)
_SHAPES = {  # plotly's name for a marker -> matplotlib's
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
    "notecontrast_8k": "After: NoteContrast 8k",
    "notecontrast_8k_icd": "8k ICD, trained on these pairs",
}


class Style(NamedTuple):
    colour: Any
    shape: str
    is_filled: bool

    @property
    def marks(self) -> dict[str, Any]:
        face = self.colour if self.is_filled else "none"
        return {"marker": _SHAPES[self.shape], "mec": self.colour, "mfc": face, "mew": 0.6, "linestyle": ""}


# No two chapters have the same colour. Nor do they have the same mark, so they can be told apart in grey.
CHAPTER_STYLES = {
    chapter: Style(colour, list(_SHAPES)[place % 11], place < 11)
    for place, (chapter, colour) in enumerate(zip(icd.CHAPTERS, _COLOURS.split(), strict=True))
}


def panels(count: int, title: str, width: float = 3.6, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    columns = count if count <= 4 else -(-count // 2)
    rows = -(-count // columns)
    figure = Figure(figsize=(max(5, width * columns), height * rows), layout="constrained")
    figure.suptitle(title)
    each = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for panel in each:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, each


def save(figure: Figure, stem: Path) -> None:
    """Write a PNG and a PDF. The PDF has the fonts that journals ask for, and no date, so reruns match."""
    stem.parent.mkdir(exist_ok=True)
    figure.savefig(stem.with_suffix(".png"), dpi=DPI)
    figure.set_layout_engine("none")  # reuse the PNG's layout, which took half of the time
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})


def cohort(lengths: pd.Series, codes: pd.DataFrame, limits: list[int], title: str) -> Figure:
    """Plot note lengths, code frequencies and chapters, leaving out panels for which there is no data."""
    figure, each = panels(bool(len(lengths)) + 2 * bool(len(codes)), title, width=4.2, height=4.2)
    if len(lengths):
        lengths = lengths.clip(lower=1)
        each[0].hist(lengths, bins=np.geomspace(lengths.min(), max(*limits, lengths.max()) + 1, 40).tolist())
        for limit in limits:
            each[0].axvline(limit, color="grey", linestyle=":")
        each[0].set(xscale="log", yscale="log", xlabel="tokens (dotted: the models' limits)", ylabel="notes")
    if len(codes):
        _codes(each[-2], each[-1], codes)
    return figure


def _codes(by_rank: Axes, by_chapter: Axes, codes: pd.DataFrame) -> None:
    counts = codes.value_counts(["system", "code"]).to_numpy()
    by_rank.plot(np.arange(1, len(counts) + 1), counts)
    by_rank.set(xscale="log", yscale="log", xlabel="code, by rank", ylabel="encounters")
    diagnoses = codes["icd10"].explode().dropna()
    chapters = diagnoses.map(lambda code: icd.parse(code, "icd10cm").chapter).value_counts()
    present = [chapter for chapter in icd.CHAPTERS if chapter in chapters][::-1]
    colours = [CHAPTER_STYLES[chapter].colour for chapter in present]
    by_chapter.barh([icd.CHAPTERS[chapter] for chapter in present], chapters[present], color=colours)
    by_chapter.set(xlabel="ICD-10-CM diagnoses")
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
        panel.set(xlabel="step", ylabel=name.replace("_", " "))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
    runs = [Line2D([], [], color=f"C{place}", linewidth=6, label=run) for place, run in enumerate(histories)]
    train = Line2D([], [], color="grey", label="train")
    dev = Line2D([], [], color="grey", linestyle="--", marker="o", label="dev")
    figure.legend(handles=[*runs, train, dev], loc="outside lower center", ncols=4, frameon=False)
    return figure


def figure_2(folder: Path, data_name: str, caveat: str = "") -> Figure:
    """Draw the paper's Figure 2 at a page's width: a column a model, codes above and descriptions below."""
    coordinates = pd.read_parquet(folder / "coordinates.parquet")
    numbers, count = pd.read_csv(folder / "alignment.csv", index_col="model"), coordinates["code"].nunique()
    figure = Figure(figsize=(7.2, 6.6), layout="constrained")
    figure.suptitle(f"{count:,} ICD-10 codes and their descriptions ({data_name})", fontsize=10)
    maps: FigureBase = figure
    if caveat:
        figure.set_figheight(7.1)
        maps, foot = figure.subfigures(2, squeeze=False, height_ratios=[13, 1]).flat
        foot.text(0.5, 0.5, caveat, fontsize=7.5, ha="center", va="center")
    grid = maps.subplots(2, len(numbers), sharex="col", sharey="col", squeeze=False)
    size = np.clip(90 / np.sqrt(count), 1.5, 4.5)
    for column, (model, row) in zip(grid.T, numbers.iterrows(), strict=True):
        measures = f"disparity {row.disparity_map:.2f}, recall@10 {row.recall_at_10:.2f}"
        column[0].set_title(f"{_FIGURE_2[model]}\n{measures}", fontsize=8)
        column[1].set_xlabel("UMAP 1", fontsize=8)
        for panel, side in zip(column, ("code", "text"), strict=True):
            points = coordinates[(coordinates["model"] == model) & (coordinates["side"] == side)]
            for chapter, group in points.groupby("chapter"):
                panel.plot(group["x"], group["y"], ms=size, alpha=0.85, **CHAPTER_STYLES[chapter].marks)
            panel.set(xticks=[], yticks=[])
    grid[0, 0].set_ylabel("Codes, by the code encoder\nUMAP 2", fontsize=8)
    grid[1, 0].set_ylabel("Descriptions, by the note encoder\nUMAP 2", fontsize=8)
    present = set(coordinates["chapter"])
    handles = [
        Line2D([], [], label=f"{chapter} {name}", ms=5, **CHAPTER_STYLES[chapter].marks)
        for chapter, name in icd.CHAPTERS.items()
        if chapter in present
    ]
    legend = {"ncols": 4, "fontsize": 7.5, "frameon": False, "columnspacing": 0.8, "handletextpad": 0.2}
    maps.legend(handles=handles, loc="outside lower center", **legend)
    return figure
