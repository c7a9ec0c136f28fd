"""The plots of the retriever and of the results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nclib.show.figures import panels
from nclib.show.titles import title_of

_MARKERS = "osD^vP*X<>p"


def _for_print(title: str, height: float, **grid: Any) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels, as wide as a page's text so that its type keeps its size in print."""
    figure = Figure(figsize=(7.2, height), layout="constrained")
    figure.suptitle(title, fontsize=10)
    each = list(figure.subplots(squeeze=False, **grid).flat)
    for panel in each:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
        for label in (panel.xaxis.label, panel.yaxis.label):
            label.set_fontsize(8)
    return figure, each


def recall(curves: Mapping[str, np.ndarray], title: str) -> Figure:
    figure, (panel,) = panels(1, title, width=6, height=3.6)
    for split, curve in curves.items():
        panel.plot(np.arange(1, len(curve) + 1), curve, label=split)
    panel.set(xscale="log", ylim=(0, 1), xlabel="candidates for each note", ylabel="recall")
    panel.legend(frameon=False, loc="lower right")
    return figure


def comparison(metrics: pd.DataFrame, names: list[str], title: str) -> Figure:
    """Plot each model's mean as a bar and its seeds as dots."""
    metrics = metrics[metrics["metric"].isin(names)]
    models = metrics["task"] + metrics["model"].str.partition("@")[0]  # a model's variants follow it
    metrics = metrics.iloc[np.argsort(pd.factorize(models)[0], kind="stable")]
    rows = metrics.assign(row=metrics["task"] + ": " + metrics["model"].map(title_of))
    tasks = rows.drop_duplicates("row").set_index("row")["task"][::-1]
    colours = [f"C{list(rows['task'].unique()).index(task)}" for task in tasks]
    figure, each = _for_print(title, 1.1 + 0.2 * len(tasks), ncols=len(names))
    for name, panel in zip(names, each, strict=True):
        scores = rows[rows["metric"] == name]
        panel.barh(tasks.index, scores.groupby("row")["value"].mean()[tasks.index], color=colours, alpha=0.45)
        panel.plot(scores["value"], tasks.index.get_indexer(scores["row"]), "k.", clip_on=False)
        panel.set(xlim=(0, 1), xlabel=name)
        panel.tick_params(axis="y", labelleft=panel is each[0])
    figure.supxlabel("A bar is the mean over the seeds, and a dot is one seed.", fontsize=8)
    return figure


def differences(rows: pd.DataFrame, title: str) -> Figure:
    """Plot the differences between models, with the intervals that exclude zero in colour."""
    names, shown = list(rows["metric"].unique()), ["difference", "low", "high"]
    figure, each = _for_print(title, 1.3 + 0.3 * len(rows) / len(names), ncols=len(names))
    for name, panel in zip(names, each, strict=True):
        gaps = rows[rows["metric"] == name][::-1]
        difference, low, high = (100 * gaps[column] for column in shown)
        colours = np.where(low > 0, "C0", np.where(high < 0, "C3", "grey")).tolist()
        panel.axvline(0, color="black", linewidth=0.6)
        panel.hlines(range(len(gaps)), low, high, colors=colours)
        panel.scatter(difference, range(len(gaps)), s=14, color=colours)
        pairs = [_pair(row) if panel is each[0] else "" for row in gaps.itertuples()]
        panel.set_yticks(range(len(gaps)), pairs, fontsize=7)
        panel.set(xlabel=f"{name}, points", ylim=(-0.7, len(gaps) - 0.3))
        panel.xaxis.set_major_locator(MaxNLocator(nbins=3))
    figure.supxlabel("Blue is better and red is worse; a grey interval includes zero.", fontsize=8)
    return figure


def _pair(row: Any) -> str:
    """Label a difference in two lines. Against the same model, only the variant or run is named."""
    model, _, variant = row.model.partition("@")
    if variant and row.against.partition("@")[0] == model:
        return f"{row.task}: {title_of(model)}\n@{variant}"
    return f"{row.task}: {title_of(row.model)}\n− {title_of(row.against)}"


def by_group(rows: pd.DataFrame, y_label: str, title: str) -> Figure:
    """Plot each model's mean micro-F1, with a panel for each task and a row for each group of labels."""
    tasks, models = list(rows["task"].unique()), list(rows["model"].unique())
    styles: dict[str, dict[str, Any]] = {
        model: {"color": f"C{place}", "marker": _MARKERS[place % len(_MARKERS)], "linestyle": "", "ms": 4}
        for place, model in enumerate(models)
    }
    heights = rows.groupby("task")["group"].nunique()[tasks] + 0.5
    height = 1.3 + 0.7 * len(tasks) + 0.2 * heights.sum()
    figure, each = _for_print(title, height, nrows=len(tasks), height_ratios=heights)
    for task, panel in zip(tasks, each, strict=True):
        scores = rows[rows["task"] == task]
        groups = scores.drop_duplicates("group").set_index("group")["gold"][::-1]
        here = scores["model"].unique()
        for model, shift in zip(here, np.linspace(0.25, -0.25, len(here)), strict=True):
            means = scores[scores["model"] == model].groupby("group")["micro_f1"].mean()[groups.index]
            panel.plot(means.to_numpy(), np.arange(len(groups)) + shift, clip_on=False, **styles[model])
        panel.set_yticks(range(len(groups)), [f"{name} ({n:,})" for name, n in groups.items()], fontsize=8)
        panel.hlines(np.arange(len(groups) - 1) + 0.5, 0, 1, colors="0.9", linewidth=0.6)
        panel.set(xlabel=f"micro_f1 on {task}", xlim=(0, 1), ylim=(-0.5, len(groups) - 0.5))
    figure.supylabel(f"{y_label} (test codes)", fontsize=8)
    handles = [Line2D([], [], label=title_of(model), **style) for model, style in styles.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, fontsize=8, frameon=False)
    return figure


def probes(rows: pd.DataFrame, title: str) -> Figure:
    """Draw a panel of bars for each measure of the frozen vectors. What they have to beat is grey."""
    shown = {
        "micro_f1": "linear probe,\nmicro-F1 on test",
        "same_chapter": "nearest codes in\nthe same chapter",
    }
    shown["same_block"] = "nearest codes in\nthe same block"
    names = [name for name in shown if name in set(rows["metric"])]
    figure, each = _for_print(title, 2.3, ncols=len(names))
    for name, panel in zip(names, each, strict=True):
        bars = rows[rows["metric"] == name][::-1]
        colours = np.where(bars["model"].isin(["tfidf", "backbone", "chance"]), "0.6", "C0").tolist()
        panel.barh(bars["model"].map(title_of), bars["value"], color=colours)
        panel.set(xlabel=shown[name], xlim=(0, 1))
    return figure
