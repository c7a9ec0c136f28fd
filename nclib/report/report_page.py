"""`report.html`: a run's result, and then what it rests on, on one offline page. It has no note or path."""

import base64
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from html import escape
from importlib import resources
from pathlib import Path

import pandas as pd
import yaml

from nclib.params import trees
from nclib.report import (
    caveats,
    documents,
    findings,
    paper_figures,
    schedule_tables,
    shown_codes,
    tables,
    terms,
    titles,
)
from nclib.report.drawing import Picture
from nclib.report.paper_tables import Results
from nclib.system import files
from nclib.workbook.description import TASKS, Run
from nclib.workbook.stage import Stage


def write(run: Run, explorer: str = "") -> Path:
    """Bring the drawn figures and tables up to date, and write the page. `explorer` is HTML to put in it."""
    done, pictures = [stage for stage in run.stages() if stage.done], paper_figures.refresh(run)
    shown = paper_figures.saved_tables(run) if run.is_done("results") else {}
    shown.pop("audit", None)  # it has a section of its own, also before there are results

    def figures(*starts: str) -> Iterator[str]:
        return (_figure(pictures[name]) for start in starts for name in pictures if name.startswith(start))

    sections = {  # each takes its tables out of `shown`, and the rest are folded away
        ("result", "Result"): _result(run),
        ("scores", "Scores"): [*_scores(run, shown), *figures("models", "differences", "variants")],
        ("explore", "Explorer"): [explorer],
        ("embeddings", "Embeddings"): [*figures("figure2"), *_embeddings(run), *figures("probes")],
        ("details", "Details"): [*figures("by_"), *map(_folded_table, shown.values())],
        ("training", "Method and training"): figures("figure1", "curves"),
        ("audit", "Leakage audit"): _audit(run),
        ("run", "What ran"): _what_ran(run, done),
    }
    links = parts = ""
    for (anchor, name), pieces in sections.items():
        if html := "".join(pieces):
            links += f'<a href="#{anchor}">{name}</a>'
            parts += f'<section id="{anchor}"><h2>{name}</h2>{html}</section>'
    title, path = f"NoteContrast: {titles.data_name(run)}", run.params.out / "report.html"
    css = (resources.files("nclib.report") / "report.css").read_text(encoding="utf-8")
    with files.replacing(path) as draft:
        body = f"<style>{css}</style><h1>{escape(title)}</h1><nav>{links}</nav>{parts}"
        draft.write_text(documents.page(title, body), encoding="utf-8")
    return path


def _figure(picture: Picture) -> str:
    if not picture.path.exists():
        return ""
    source = f"data:image/png;base64,{base64.b64encode(picture.path.read_bytes()).decode()}"
    about = escape(picture.caption.partition(" (")[0])
    image = f'<img alt="{about}" width="{picture.pixels}" src="{source}">'
    return f"<figure>{image}<figcaption>{escape(picture.caption)}</figcaption></figure>"


def _table(name: str, caption: str, cells: pd.DataFrame, text_columns: int = 1, note: str = "") -> str:
    return tables.html(tables.Table(name, caption, cells, text_columns=text_columns, note=note))


def _terms(meanings: Mapping[str, str]) -> str:
    entries = (
        f"<div><dt>{escape(term)}:</dt> <dd>{escape(text)}</dd></div>" for term, text in meanings.items()
    )
    return f'<dl class="terms">{"".join(entries)}</dl>'


def _folded(summary: str, html: str) -> str:
    return f"<details><summary>{summary}</summary>{html}</details>"


def _folded_table(html: str) -> str:
    """Fold a table under the start of its caption."""
    caption = html.partition("<figcaption>")[2].partition("</figcaption>")[0]
    return _folded(re.split(r" \(|, in p", caption)[0].rstrip("."), html)


def _result(run: Run) -> Iterator[str]:
    found = findings.of_run(run)
    for topic, text in found:
        yield f"<p><b>{escape(topic)}.</b> {escape(text)}</p>"
    if run.is_done("results"):
        said, style = " ".join(text for _, text in found), run.params.style
        models = [row.model for row in run.rows() if titles.in_sentence(row.model, style.names) in said]
        yield _terms(terms.explained(models, map(findings.main_metric, run.tasks)) | terms.SPLITS)


def _scores(run: Run, shown: dict[str, str]) -> Iterator[str]:
    for task in run.tasks:
        if html := shown.pop(f"table_{TASKS.index(task) + 1}", ""):
            results = Results(run)
            models = [results.models[name] for name in results.read("metrics", task)["model"].unique()]
            yield html + _terms(terms.explained(models, results.columns(task)))
    yield from (shown.pop(name, "") for name in ("params", "variants"))


def _embeddings(run: Run) -> Iterator[str]:
    names, data = (
        {"before": "Before contrastive training"} | run.params.style.names,
        titles.data_name(run),
    )

    older = caveats.older_code(run)

    def spelled(numbers: pd.DataFrame) -> pd.DataFrame:
        cells = numbers.map("{:.3f}".format, na_action="ignore").fillna("-")
        return cells.rename(index=lambda model: titles.title_of(model, names)).reset_index(names="Model")

    if run.is_done("embeddings") and not shown_codes.are_too_few(run):
        numbers = pd.read_csv(run.embeddings.folder / "alignment.csv", index_col="model")
        meanings = {name: terms.ALIGNMENT[name] for name in numbers if name in terms.ALIGNMENT}
        cells = spelled(numbers.rename(columns={name: term for name, (term, _) in meanings.items()}))
        yield _table(
            "alignment", f"How alike the two encoders see the same codes ({data}).", cells, note=older
        )
        yield _terms(dict(meanings.values()))
    if run.is_done("probes"):
        rows = pd.read_csv(run.probes.folder / "metrics.csv")
        numbers = rows.pivot_table("value", "model", "metric", sort=False).rename(columns=titles.heading)
        yield _folded_table(
            _table("probes", f"Every measure of the frozen vectors ({data}).", spelled(numbers), note=older)
        )


def _audit(run: Run) -> Iterator[str]:
    if run.audit.done:
        warnings = caveats.leaks(run)
        yield f"<p>{escape('; '.join(warnings) or 'No leak was found')}.</p>"
        yield _folded("What was checked", tables.html(schedule_tables.audit_table(run)))


def _what_ran(run: Run, done: list[Stage]) -> Iterator[str]:
    trained = ((replace(stage.model, variant=stage.variant), stage) for stage in done if stage.trains)
    state = f"The run has done {len(done)} of its {len(list(run.stages()))} stages."
    yield f"<p>{escape(state + caveats.silver(trained, run.params.style.names))}</p>"
    rows = []
    for stage in done:
        finished, minutes = stage.manifest["finished"].replace("T", " ")[:16], stage.manifest["seconds"] / 60
        device, *facts = (str(stage.facts.get(key, "")) for key in ("device", "epochs", "tokens_per_second"))
        rows.append((stage.title, finished, device, f"{minutes:.1f}", *facts))
    headings = ["Stage", "Finished (UTC)", "Trained on", "Minutes", "Epochs", "Tokens a second"]
    yield _folded_table(_table("stages", "The finished stages.", pd.DataFrame(rows, columns=headings), 3))
    if run.data.done:
        counts = pd.DataFrame(
            [(key.replace("_", " "), f"{n:,}") for key, n in run.data.facts.items() if type(n) is int and n],
            columns=["What", "Count"],
        )
        yield _folded_table(_table("counts", "What the data holds (counts of zero are left out).", counts))
    versions = pd.DataFrame(stage.manifest["versions"] for stage in done)
    used = [(package, ", ".join(each.dropna().unique())) for package, each in versions.items()]
    cells = pd.DataFrame(used, columns=["Package", "Version"])
    yield _folded_table(_table("versions", "The versions that the stages ran under.", cells, 2))
    values = trees.without_folders(run.params.model_dump(mode="json", exclude={"out"}))
    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=110)
    yield _folded("Every param", f"<pre>{escape(text)}</pre>")
