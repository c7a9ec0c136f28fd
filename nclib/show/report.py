"""`report.html`: what a run has so far, on one offline page. It quotes no note and no path."""

import base64
import io
from collections.abc import Iterator
from html import escape
from pathlib import Path

import pandas as pd
import yaml
from matplotlib.figure import Figure

from nclib.data import audit
from nclib.params import trees
from nclib.show import caveats, figures, method_figure, result_figures
from nclib.show.explorer import page
from nclib.show.explorer.spaces import Spaces
from nclib.show.titles import title_of
from nclib.stages import Stage
from nclib.system import files
from nclib.workbook import Workbook, finetunings

_STYLE = """<style>
body { max-width: 1150px; margin: 2em auto; padding: 0 1em; font: 15px/1.5 system-ui, sans-serif; }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc; }
nav a { margin-right: 1em; }
section > img { display: block; max-width: 100%; margin: 1.5em 0; }
table { display: block; overflow-x: auto; margin-bottom: 2em; border-collapse: collapse; font-size: 14px; }
th, td { padding: 2px 10px; border-bottom: 1px solid #ddd; text-align: left; }
pre { white-space: pre-wrap; }
</style>"""
_RESULT_FIGURES = {
    "models": "Each model's scores",
    "differences": "Differences between models",
    "variants": "Variants against the base",
    "by_frequency": "F1 by training frequency",
    "by_chapter": "F1 by chapter",
}


def write(workbook: Workbook) -> Path:
    done = [stage for stage in workbook.stages() if stage.done]
    sections = {
        "What ran": _what_ran(workbook, done),
        "Leakage audit": _audit(workbook),
        "Method": [_drawn(method_figure.draw(), "Figure 1: the method")],
        "Loss curves": _curves(workbook, done),
        "Results": _results(workbook),
        "Embeddings": _embeddings(workbook),
        "Params and versions": _params(workbook, done),
    }
    filled = {name: html for name, pieces in sections.items() if (html := "".join(pieces))}
    links = parts = ""
    for number, (name, html) in enumerate(filled.items()):
        links += f'<a href="#part-{number}">{name}</a>'
        parts += f'<section id="part-{number}"><h2>{name}</h2>{html}</section>'
    title, path = f"NoteContrast: {workbook.data_name}", workbook.params.out / "report.html"
    with files.replacing(path) as draft:
        body = f"{_STYLE}<h1>{escape(title)}</h1><nav>{links}</nav>{parts}"
        draft.write_text(page.document(title, body), encoding="utf-8")
    return path


def _line(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(rows: list, *columns: str) -> str:
    return pd.DataFrame(rows, columns=list(columns)).to_html(index=False, border=0)


def _counts(facts: dict, heading: str) -> str:
    counts = {key: value for key, value in facts.items() if type(value) is int}
    return _table([(key.replace("_", " "), f"{value:,}") for key, value in counts.items()], heading, "count")


def _image(png: bytes, about: str) -> str:
    width = int.from_bytes(png[16:20]) * 110 // figures.DPI  # the PNG's header holds its width
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img alt="{escape(about)}" width="{width}" src="{source}">'


def _drawn(figure: Figure, about: str) -> str:
    figure.savefig(png := io.BytesIO(), format="png", dpi=figures.DPI)
    return _image(png.getvalue(), about)


def _what_ran(workbook: Workbook, done: list[Stage]) -> Iterator[str]:
    left = len(list(workbook.stages())) - len(done)
    warning = "This is a research tool, not for billing or care."
    yield _line(f"Data: {workbook.data_name}. {workbook.left_out} {warning}")
    if caveat := caveats.silver((stage.label.rpartition("/")[2], stage) for stage in done if stage.trains):
        yield _line(caveat.strip())
    if workbook.data.done:
        yield _counts(workbook.data.facts, "in the data")
    rows = []
    for stage in done:
        finished, minutes = stage.manifest["finished"].replace("T", " ")[:16], stage.manifest["seconds"] / 60
        facts = [str(stage.facts.get(key, "")) for key in ("device", "epochs", "tokens_per_second")]
        rows.append((stage.title, finished, f"{minutes:.1f}", *facts))
    yield _line(f"{len(done)} stages are done" + (f", and {left} are not yet." if left else "."))
    yield _table(rows, "stage", "finished (UTC)", "minutes", "trained on", "epochs", "tokens a second")


def _audit(workbook: Workbook) -> Iterator[str]:
    if workbook.audit.done:
        warnings = audit.warnings(workbook.params.data, workbook.audit_counts)
        yield _line("; ".join(warnings) or "No leak was found.")
        yield _counts(workbook.audit_counts, "check")


def _curves(workbook: Workbook, done: list[Stage]) -> Iterator[str]:
    """Yield a figure of curves for each pretraining notebook, and one for each task's first seed."""
    groups: dict[str, dict[str, pd.DataFrame]] = {}
    first_seed = workbook.params.seeds[0]
    tasks = {tuned.stage.folder: tuned.task for tuned in workbook.finetunings(first_seed)}
    tasks |= {stage.folder: task for task, stage in workbook.label_attention(first_seed).items()}
    for stage in (stage for stage in done if "kept_step" in stage.facts):
        title = stage.notebook
        if stage.folder in tasks:
            title += f" on {tasks[stage.folder]}, seed {stage.seed}"
        elif stage.notebook == finetunings.NOTEBOOK:  # another seed, or a trial of a grid
            continue
        groups.setdefault(title, {})[title_of(stage.label.rpartition("/")[2])] = stage.history
    for title, histories in groups.items():
        yield _drawn(figures.curves(histories, f"{title} ({workbook.data_name})"), f"Curves of {title}")


def _results(workbook: Workbook) -> Iterator[str]:
    if workbook.tasks and workbook.results.done:
        folder = workbook.results.folder
        for name, about in _RESULT_FIGURES.items():
            if (path := folder / "figures" / f"{name}.png").exists():
                yield _image(path.read_bytes(), about)
        yield (folder / "tables.html").read_text(encoding="utf-8")


def _embeddings(workbook: Workbook) -> Iterator[str]:
    if workbook.tasks and workbook.probes.done:
        rows = pd.read_csv(workbook.probes.folder / "metrics.csv")
        yield _drawn(
            result_figures.probes(rows, f"Frozen vectors ({workbook.data_name})"), "Probes of the vectors"
        )
        cells = rows.pivot_table("value", ["task", "model"], "metric", sort=False).round(3).reset_index()
        yield cells.rename_axis(columns=None).to_html(index=False, border=0, na_rep="")
    if workbook.tasks and workbook.explorer.done:
        folder = workbook.embeddings.folder
        figure = figures.figure_2(folder, workbook.data_name, caveats.figure_2(workbook))
        yield _drawn(figure, "Figure 2: codes and their descriptions")
        yield pd.read_csv(folder / "alignment.csv").round(3).to_html(index=False, border=0)
        yield "<h3>The explorer</h3>"
        yield page.fragment(Spaces.read(workbook.explorer.folder), workbook.data_name)


def _params(workbook: Workbook, done: list[Stage]) -> Iterator[str]:
    versions = pd.DataFrame(stage.manifest["versions"] for stage in done)
    rows = [(package, ", ".join(used.dropna().unique())) for package, used in versions.items()]
    yield _table(rows, "package", "version")
    values = trees.without_folders(workbook.params.model_dump(mode="json", exclude={"out"}))
    yield f"<pre>{escape(yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=110))}</pre>"
