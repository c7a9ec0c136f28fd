"""`notecontrast compare`: several runs side by side, each against the first."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nclib.errors import UserError
from nclib.evaluation.comparisons import COMPARED
from nclib.report import caveats, figures, result_figures, tables, variants
from nclib.store import migrate
from nclib.store.runs import SAVED, SHARED, VARIANTS
from nclib.system import spreadsheets
from nclib.system.written import Written
from nclib.workbook import Workbook, run_json
from nclib.workbook.description import Run

_SUMMARY = "comparison.md"


def write(runs: Sequence[Path], out: Path) -> str:
    """Write the tables, the plots and their numbers in `out`, and return the tables as Markdown."""
    written = Written(out, within=out)
    earlier = written.paths() or [out / name for name in migrate.comparison_files(out)]
    if out.exists() and any(out.glob("[!.]*")) and out / _SUMMARY not in earlier:
        raise UserError(f"{out} has other files in it; give --out a new folder")
    folders = [(run.parent if run.name == SAVED else run).expanduser().resolve() for run in runs]
    if copies := [folder for folder in folders if (folder / SHARED).exists()]:
        raise UserError(f"{copies[0]} is a shared copy, without the notes' scores that an interval needs")
    entries = [each for folder in folders for each in variants.entries(_open(folder), _name(folder, folders))]
    if len(entries) < 2 or len(set(folders)) < len(folders):
        raise UserError("give two or more different runs, or one that has variants")
    for entry in entries:
        for stage in entry.stages:
            if not stage.done:
                raise UserError(f"{entry.run.params.out}: {stage.title} is not done; finish that run first")
    with tempfile.TemporaryDirectory() as scratch:
        summary = _draw(variants.Comparison(entries), Path(scratch))
        made = {out / path.relative_to(scratch): path for path in Path(scratch).rglob("*") if path.is_file()}
        if theirs := [path for path in made if path.exists() and path not in earlier]:
            raise UserError(f"{theirs[0]} is not from an earlier comparison; move it, or give another --out")
        out.mkdir(parents=True, exist_ok=True)
        written.replace([*earlier, *made])  # first, so that a second try knows its own files
        for path, source in made.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
    written.replace(made)
    return summary


def _draw(comparison: variants.Comparison, folder: Path) -> str:
    metrics, differences = comparison.metrics(), comparison.differences()
    style = comparison.style
    shown = [comparison.params(), comparison.scores(metrics, differences)]
    shown += [*comparison.over_pretraining(metrics), comparison.retrieval(metrics)]
    older = caveats.older_code(*dict.fromkeys(entry.run.base for entry in comparison.entries))
    shown = [caveats.with_older_code(table, older) for table in shown]
    summary = "\n".join(map(tables.markdown, shown))

    (folder / _SUMMARY).write_text(summary, encoding="utf-8")
    spreadsheets.write(comparison.marked(metrics), folder / "metrics.csv", index=False)
    spreadsheets.write(comparison.marked(differences), folder / "differences.csv", index=False)
    tables.write(folder, shown, style)
    where = f"test split ({comparison.data_with_systems})"
    on_test = metrics[metrics["split"] == "test"]
    models = result_figures.comparison(on_test, comparison.models, list(COMPARED), f"Models, {where}", style)
    figures.save(models, folder / "models", style)
    if len(differences):
        title = f"Differences with 95% intervals, {where}"
        gaps = result_figures.differences(differences, comparison.models, title, style)
        figures.save(gaps, folder / "differences", style)
    return summary


def _open(folder: Path) -> Run:
    if folder.parent.name == VARIANTS and (folder.parent.parent / SAVED).is_file():
        raise UserError(f"{folder} is a variant; give its run, {folder.parent.parent}, to compare them all")
    run = run_json.read(folder)
    if run is None:  # 0.3 and 0.4 stored no description, so theirs is planned from their params
        if not (folder / SAVED).is_file():
            raise UserError(f"{folder} is no run's folder: it has no params.yaml")
        run = Workbook.open(folder / SAVED).base
    if not run.tasks:
        raise UserError(f"{folder} has no scores to compare. {run.left_out}")
    return run


def _name(folder: Path, folders: Sequence[Path]) -> str:
    """Name a run by as few of its path's last parts as tell it from the others."""
    others = [other.parts for other in folders if other != folder]
    depth = next(
        n for n in range(1, len(folder.parts) + 1) if all(p[-n:] != folder.parts[-n:] for p in others)
    )
    return "/".join(folder.parts[-depth:])
