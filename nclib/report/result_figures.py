"""The plots of the retriever and of the results. All but the first are made for print, in a `style`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from nclib.evaluation import LABEL_ATTENTION, TFIDF
from nclib.params import Style
from nclib.report.figures import over_steps
from nclib.report.layout import DEFAULT, Sheet, on_screen
from nclib.report.titles import heading, title_of
from nclib.workbook.model import Model

_MARKERS = "osD^vP*X<>p"
_OURS, _BASELINE = "#7fb2d9", "0.75"
_VERDICTS = {"better": "C0", "worse": "C3", "includes zero": "0.5"}
_PROBES = {
    "micro_f1": "A linear probe's micro F1 on test",
    "same_chapter": "Nearest codes in the same chapter",
    "same_block": "Nearest codes in the same block",
}


def recall(curves: Mapping[str, np.ndarray], title: str) -> Figure:
    sheet = on_screen(title)
    panel = sheet.panel(height=23)
    for split, curve in curves.items():
        panel.plot(np.arange(1, len(curve) + 1), curve, label=split)
    panel.set(xscale="log", ylim=(0, 1), xlabel="candidates for each note", ylabel="recall")
    sheet.legend(list(panel.lines))
    return sheet.figure


def _together(rows: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """Bring the rows that have the same key together, in the order in which the keys first appear."""
    return rows.iloc[np.argsort(pd.factorize(keys)[0], kind="stable")]


def _in_percent(panel: Axes) -> None:
    panel.set(xlim=(0, 112), xticks=[0, 50, 100])  # the last label stays clear of the next panel's first
    panel.spines["bottom"].set_bounds(0, 100)


def _bars(panel: Axes, ys: np.ndarray, values: Any, is_baseline: pd.Series) -> list[Any]:
    """Draw scores from 0 to 1 as bars, and return what a legend should say of their colours."""
    panel.barh(ys, 100 * values, 1.1, color=np.where(is_baseline, _BASELINE, _OURS).tolist())
    _in_percent(panel)
    return [Patch(color=_OURS, label="model"), Patch(color=_BASELINE, label="baseline")]


def comparison(
    metrics: pd.DataFrame, models: Mapping[str, Model], names: list[str], title: str, style: Style = DEFAULT
) -> Figure:
    """Plot each model's mean as a bar and, if there are several, its seeds as dots."""
    metrics = metrics[metrics["metric"].isin(names)]
    rows = metrics[["task", "model"]].drop_duplicates()
    rows["plain"] = [replace(models[name], variant="").name for name in rows["model"]]
    rows = _together(rows, rows["task"] + rows["plain"])  # variants follow their model
    rows = _together(rows, rows["task"])
    sheet = Sheet(style, title)
    labels = [title_of(model, style.names) for model in rows["model"]]
    each, ys = sheet.rows(list("Task " + rows["task"]), labels, [f"{heading(name)} (%)" for name in names])
    is_baseline = rows["plain"].isin([TFIDF, LABEL_ATTENTION])
    has_seeds = metrics.duplicated(["task", "model", "metric"]).any()
    dots: dict[str, Any] = {"color": "black", "marker": ".", "ms": 3, "linestyle": ""}
    for name, panel in zip(names, each, strict=True):
        scores = rows.assign(y=ys).merge(metrics[metrics["metric"] == name], how="left")
        handles = _bars(panel, ys, scores.groupby("y")["value"].mean(), is_baseline)
        if has_seeds:
            panel.plot(100 * scores["value"], scores["y"], clip_on=False, **dots)
    if has_seeds:
        handles.append(Line2D([], [], label="one seed", **dots))
    sheet.legend(handles)
    return sheet.figure


def differences(
    rows: pd.DataFrame, models: Mapping[str, Model], title: str, style: Style = DEFAULT
) -> Figure:
    """Plot the differences between models, with the intervals that exclude zero in colour."""
    names = list(rows["metric"].unique())
    sheet = Sheet(style, title)
    pairs = rows[["task", "model", "against"]].drop_duplicates()
    pairs = _together(pairs, pairs["task"] + pairs["against"])
    pairs = _together(pairs, pairs["task"])
    groups = [f"Task {pair.task}, minus {title_of(pair.against, style.names)}" for pair in pairs.itertuples()]
    labels = [_beside(models[pair.model], models[pair.against], style) for pair in pairs.itertuples()]
    each, ys = sheet.rows(groups, labels, [f"{heading(name)} (points)" for name in names])
    for name, panel in zip(names, each, strict=True):
        gaps = pairs.merge(rows[rows["metric"] == name], how="left")
        difference, low, high = (100 * gaps[column] for column in ("difference", "low", "high"))
        colours = np.select([low > 0, high < 0, low == low], list(_VERDICTS.values()), "none").tolist()
        panel.axvline(0, color="black", linewidth=0.6)
        panel.hlines(ys, low, high, colors=colours, linewidth=1.2)
        panel.scatter(difference, ys, s=6, color=colours)
        panel.xaxis.set_major_locator(MaxNLocator(nbins=2 if sheet.room < 40 else 4, min_n_ticks=1))
    sheet.legend([Line2D([], [], color=c, marker="o", ms=3, label=name) for name, c in _VERDICTS.items()])
    return sheet.figure


def _beside(model: Model, against: Model, style: Style) -> str:
    """Label a model under the one that it is set against. If they are the same, only its variant is named."""
    return title_of(model, style.names).removeprefix(
        title_of(replace(against, variant=""), style.names) + " @"
    )


def by_group(rows: pd.DataFrame, y_label: str, title: str, style: Style = DEFAULT) -> Figure:
    """Plot each model's mean micro F1, with a row for each group of labels in each task."""
    groups = rows.drop_duplicates(["task", "group"])
    sheet = Sheet(style, title)
    headings = [f"Task {task}: {y_label.lower()} (test codes)" for task in groups["task"]]
    labels = [f"{row.group} ({row.gold:,})" for row in groups.itertuples()]
    (panel,), ys = sheet.rows(headings, labels, ["Micro F1 (%)"])
    means = rows.groupby(["task", "group", "model"], sort=False, as_index=False)["micro_f1"].mean()
    means = means.merge(groups[["task", "group"]].assign(y=ys))
    places = means.groupby("y").cumcount() - (means.groupby("y")["model"].transform("size") - 1) / 2
    means["y"] += 0.35 * places / max(1, places.max())  # so that equal scores do not hide each other
    for y in ys[::2]:
        panel.axhspan(y - 0.75, y + 0.75, color="0.95", linewidth=0)
    for place, (model, own) in enumerate(means.groupby("model", sort=False)):
        marks: dict[str, Any] = {"marker": _MARKERS[place % len(_MARKERS)], "ms": 3, "color": f"C{place}"}
        label = title_of(str(model), style.names)
        panel.plot(100 * own["micro_f1"], own["y"], ls="", label=label, clip_on=False, zorder=3, **marks)
    panel.set(xlim=(-2, 102))
    sheet.legend(list(panel.lines))
    return sheet.figure


def probes(rows: pd.DataFrame, title: str, style: Style = DEFAULT) -> Figure:
    """Draw bars for each measure of the frozen vectors. What they have to beat is grey."""
    bars = pd.concat(rows[rows["metric"] == name] for name in _PROBES)
    sheet = Sheet(style, title)
    labels = [title_of(model, style.names) for model in bars["model"]]
    (panel,), ys = sheet.rows(list(bars["metric"].map(_PROBES)), labels, ["Percent"])
    sheet.legend(_bars(panel, ys, bars["value"], bars["model"].isin([TFIDF, "backbone", "chance"])))
    return sheet.figure


def training(curves: Mapping[str, Mapping[str, pd.DataFrame]], title: str, style: Style = DEFAULT) -> Figure:
    """Plot rows of `history.csv`, which are given by panel and then by line. A line's name has one colour."""
    sheet = Sheet(style, title)
    lines = dict[str, Line2D]()
    each = over_steps(sheet, list(curves), width=13, height=9)
    for panel, own in zip(each, curves.values(), strict=True):
        for label, rows in own.items():
            colour = lines[label].get_color() if label in lines else f"C{len(lines)}"
            marks: dict[str, Any] = {"marker": "o" if len(rows) < 15 else "", "ms": 2.5, "linewidth": 1}
            [line] = panel.plot(rows["step"], rows["value"], color=colour, label=label, **marks)
            lines.setdefault(label, line)
        panel.set(xlim=(0, None))
    sheet.legend(list(lines.values()))
    return sheet.figure
