"""A run's figures with their captions, drawn from what its stages saved."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from nclib.evaluation import comparisons
from nclib.report import (
    captions,
    caveats,
    figures,
    layout,
    method_figure,
    result_figures,
    shown_codes,
    tables,
    titles,
)
from nclib.report.drawing import Drawings, Picture, Plot
from nclib.report.paper_tables import GROUPS, Results
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared
from nclib.workbook.stage import Stage

_TALLEST = 7.8  # inches of a figure, which leave a page room for its caption


def refresh(run: Run) -> dict[str, Picture]:
    """Draw again whatever is missing or in another style, compute nothing, and return every figure."""
    found: dict[str, Picture] = {}
    each = [(_curve_drawings(run), curve_plots)]
    if run.is_done("embeddings"):
        each.append((embedding_drawings(run), embedding_plots))
    if run.is_done("probes"):
        each.append((probe_drawings(run), probe_plots))
    for drawings, plots in each:
        if drawings.stages:
            found |= drawings.pictures() if drawings.is_current else drawings.save(plots(run))
    if run.is_done("results"):
        if not (drawings := _result_drawings(run)).is_current:
            results = Results(run)
            save_results(results, result_plots(results), results.tables())
        found |= drawings.pictures()
    return found


def _result_drawings(run: Run) -> Drawings:
    return Drawings(run, run.results.folder / "figures", [run.results])


def save_results(
    results: Results, plots: Mapping[str, Plot], shown: Sequence[tables.Table]
) -> dict[str, Any]:
    """Write the figures and tables of the results, and return what a notebook shows for each figure."""
    drawings = _result_drawings(results.run)
    folder = results.run.results.folder
    written = []
    if drawings.is_writable:
        written = [*tables.write(folder, shown, results.style), folder / "table.md"]
        written[-1].write_text(results.headline(), encoding="utf-8")
    return drawings.save(plots, written)


def saved_tables(run: Run) -> dict[str, str]:
    """Return the HTML of each table that `save_results` wrote, by its name and in their order."""
    paths = _result_drawings(run).paths()
    return {path.stem: path.read_text(encoding="utf-8") for path in paths if path.match("tables/*.html")}


def result_plots(results: Results) -> dict[str, Plot]:
    """Return the figures of the scores, and the paper's Figure 1."""
    run = results.run
    style = results.style
    plots = {}

    def plot(name: str, draw: Callable, rows: pd.DataFrame, *arguments: Any, title: str, more: str) -> None:
        """Add a figure of all the tasks or, if that is too tall for a page, one for each."""
        caption = f"{title} ({results.data_name}). {more}{caveats.simulated(run)}"
        figure = draw(rows, *arguments, titles.of_figure(run, title), style)
        if figure.get_figheight() <= _TALLEST or rows["task"].nunique() == 1:
            plots[name] = Plot(figure, caption)
            return
        for place, (task, own) in enumerate(rows.groupby("task", sort=False)):
            plot(f"{name}_{task}" if place else name, draw, own, *arguments, title=title, more=more)

    compared = list(comparisons.COMPARED)
    seeds = titles.seed_counts(run)
    on_test = results.read("metrics").query("split == 'test' and metric in @compared")
    more = (
        f"A bar is the mean over {seeds} seeds." if seeds != "1" else "Each model was trained with one seed."
    )
    plot(
        "models",
        result_figures.comparison,
        on_test,
        results.models,
        compared,
        title="Scores on test",
        more=more,
    )
    for name, title, gaps in [
        ("differences", "Differences between models", results.main_differences()),
        ("variants", "Variants minus the base", results.variant_differences()),
    ]:
        if len(gaps):
            plot(name, result_figures.differences, gaps, results.models, title=title, more=captions.INTERVALS)
    for by, rows in results.groups().groupby("by", sort=False):
        title = f"Micro F1 by {captions.GROUPED[by]}"
        more = "The number in brackets counts a group's test codes, and a small group says little."
        plot(f"by_{by}", result_figures.by_group, rows, GROUPS[by], title=title, more=more)
    return plots | {"figure1": Plot(method_figure.draw(style), method_figure.CAPTION)}


def embedding_drawings(run: Run) -> Drawings:
    return Drawings(run, run.embeddings.folder, [run.embeddings])


def embedding_plots(run: Run) -> dict[str, Plot]:
    """Return the paper's Figure 2, or nothing if too few codes may be shown."""
    folder = run.embeddings.require()
    style = run.params.style
    data = titles.data_name(run)
    if shown_codes.are_too_few(run):
        return {}
    count = pd.read_parquet(folder / "coordinates.parquet", columns=["code"])["code"].nunique()
    caveat = caveats.figure_2(run)
    system = Prepared(run).system
    title = f"{count:,} {system.name} codes and their descriptions"
    caption = (
        f"UMAP maps of {title} ({data}), rotated onto each other. Disparity compares a model's two maps, "
        "from 0 (the same shape) to 1. R@10 is the share of descriptions that have their own code among the "
        f"ten nearest. {caveat}"
    )
    if not run.params.data.open:
        caption += f" {shown_codes.RULE}"
    if caveat and (style.width < layout.COLUMN or not style.titles):  # the caption has all of it
        caveat = "With silver pairs, the maps after training are partly circular."
    figure = figures.figure_2(folder, data, caveat, style, titles.of_figure(run, title), system)
    return {"figure2": Plot(figure, " ".join(caption.split()))}


def probe_drawings(run: Run) -> Drawings:
    return Drawings(run, run.probes.folder / "figures", [run.probes])


def probe_plots(run: Run) -> dict[str, Plot]:
    rows = pd.read_csv(run.probes.require() / "metrics.csv")
    title = "What the frozen vectors hold"
    caption = (
        f"{title} ({titles.data_name(run)}). A linear probe codes a note from its vector alone. The "
        "other bars give the share of a code's nearest codes that are in its own chapter or block of "
        f"{Prepared(run).system.name}."
    )
    figure = result_figures.probes(rows, titles.of_figure(run, title), run.params.style)
    return {"probes": Plot(figure, caption + caveats.simulated(run))}


def _curve_drawings(run: Run) -> Drawings:
    return Drawings(run, run.params.out / "figures", list(_trained(run)))


def _trained(run: Run) -> dict[Stage, str]:
    """Return the finished stages that have curves, each with its task if it is a first seed's fine-tuning."""
    stages = {stage: "" for stage in run.stages() if not stage.task}
    first_seed = (stage for stage in run.own if stage.seed == run.params.seeds[0] and not stage.grid)
    stages |= {stage: stage.task for stage in first_seed if stage.task}
    done = (stage for stage in stages if stage.done and "kept_step" in stage.facts)
    return {stage: stages[stage] for stage in done if len(stage.history)}


def curve_plots(run: Run) -> dict[str, Plot]:
    """Return a figure of the losses before fine-tuning, and one for each task."""
    style = run.params.style
    found = dict[str, dict[str, dict[str, pd.DataFrame]]]()
    for stage, task in _trained(run).items():
        history = stage.history
        name = titles.title_of(stage.model, style.names)
        loss, dev = history.query("split == 'train' and metric == 'loss'"), history.query("split == 'dev'")
        if task:
            lines = [
                ("Training loss", name, loss),
                ("Micro F1 on dev", name, dev.query("metric == 'micro_f1'")),
            ]
        elif stage.variant:
            lines = [(name, f"train @{stage.variant}", loss)]
        else:
            lines = [(name, "train", loss), (name, "dev", dev[dev["metric"].str.endswith("loss")])]
        for panel, label, rows in lines:
            if len(rows):
                found.setdefault(task, {}).setdefault(panel, {})[label] = rows
    plots = {}
    seed = run.params.seeds[0]
    for task, curves in found.items():
        title = f"Fine-tuning in the task {task}, seed {seed}" if task else "Losses before fine-tuning"
        caption = f"{title} ({titles.data_name(run)})."
        if not (task or run.is_coder_alone):
            caption += " For NoteContrast, dev shows the contrastive loss alone."
        figure = result_figures.training(curves, titles.of_figure(run, title), style)
        plots[f"curves_{task or 'pretraining'}"] = Plot(figure, caption)
    return plots
