"""`notecontrast compare`: several runs side by side, each against the first."""

from collections.abc import Sequence
from pathlib import Path

from nclib.errors import UserError
from nclib.evaluation.comparisons import COMPARED
from nclib.params.profiles import SAVED
from nclib.show import figures, result_figures, tables, variants
from nclib.workbook import Workbook

_SUMMARY = "comparison.md"


def write(runs: Sequence[Path], out: Path) -> str:
    """Write the tables, the plots and their numbers in `out`, and return the tables as Markdown."""
    if out.exists() and any(out.iterdir()) and not (out / _SUMMARY).exists():
        raise UserError(f"{out} has other files in it; give --out a new folder")
    folders = [(run.parent if run.name == SAVED else run).expanduser().resolve() for run in runs]
    entries = [each for folder in folders for each in variants.entries(_open(folder), _name(folder, folders))]
    if len(entries) < 2 or len(set(folders)) < len(folders):
        raise UserError("give two or more different runs, or one that has variants")
    for entry in entries:
        for stage in (stage for stage in entry.stages if not stage.done):
            raise UserError(f"{entry.workbook.params.out}: {stage.title} is not done; finish that run first")
    comparison = variants.Comparison(entries)
    metrics, differences = comparison.metrics(), comparison.differences()
    shown = [comparison.params(), comparison.scores(metrics, differences)]
    shown += [*comparison.over_pretraining(metrics), comparison.retrieval(metrics)]
    summary = "\n".join(map(tables.markdown, shown))

    out.mkdir(parents=True, exist_ok=True)
    (out / _SUMMARY).write_text(summary, encoding="utf-8")
    metrics.to_csv(out / "metrics.csv", index=False)
    differences.to_csv(out / "differences.csv", index=False)
    tables.write(out, shown, style := comparison.style)
    for earlier in [*out.glob("models.*"), *out.glob("differences.*")]:
        if earlier.suffix != ".csv":
            earlier.unlink()
    where, on_test = f"test split ({comparison.data_name})", metrics[metrics["split"] == "test"]
    models = result_figures.comparison(on_test, list(COMPARED), f"Models, {where}", style)
    figures.save(models, out / "models", style)
    if len(differences):
        title = f"Differences with 95% intervals, {where}"
        figures.save(result_figures.differences(differences, title, style), out / "differences", style)
    return summary


def _open(folder: Path) -> Workbook:
    if not (folder / SAVED).is_file():
        raise UserError(f"{folder} is no run's folder: it has no params.yaml")
    workbook = Workbook.open(folder / SAVED)
    if workbook.variant:
        raise UserError(f"{folder} is a variant; give its run, {workbook.params.out}, to compare them all")
    if not workbook.tasks:
        raise UserError(f"{folder} has no scores to compare. {workbook.left_out}")
    return workbook


def _name(folder: Path, folders: Sequence[Path]) -> str:
    """Name a run by as few of its path's last parts as tell it from the others."""
    others = [other.parts for other in folders if other != folder]
    depth = next(
        n for n in range(1, len(folder.parts) + 1) if all(p[-n:] != folder.parts[-n:] for p in others)
    )
    return "/".join(folder.parts[-depth:])
