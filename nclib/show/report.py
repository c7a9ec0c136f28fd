"""`report.html`: a run's result, and then what it rests on, on one offline page. It has no note or path."""

import base64
import re
from collections.abc import Iterator, Mapping
from html import escape
from importlib import resources
from pathlib import Path

import pandas as pd
import yaml

from nclib.data import audit
from nclib.params import trees
from nclib.show import caveats, findings, paper_figures, schedule_tables, shown_codes, tables, terms, titles
from nclib.show.drawing import Picture
from nclib.show.explorer import page
from nclib.show.paper_tables import Results
from nclib.stages import Stage
from nclib.system import files
from nclib.workbook import TASKS, Workbook


def write(workbook: Workbook) -> Path:
    """Bring the drawn figures and tables up to date, and write the page."""
    done, pictures = [stage for stage in workbook.stages() if stage.done], paper_figures.refresh(workbook)
    shown = paper_figures.saved_tables(workbook) if workbook.results in done else {}
    shown.pop("audit", None)  # it has a section of its own, also before there are results

    def figures(*starts: str) -> Iterator[str]:
        return (_figure(pictures[name]) for start in starts for name in pictures if name.startswith(start))

    sections = {  # each takes its tables out of `shown`, and the rest are folded away
        ("result", "Result"): _result(workbook, done),
        ("scores", "Scores"): [*_scores(workbook, shown), *figures("models", "differences", "variants")],
        ("explore", "Explorer"): _explorer(workbook, done),
        ("embeddings", "Embeddings"): [*figures("figure2"), *_embeddings(workbook, done), *figures("probes")],
        ("details", "Details"): [*figures("by_"), *map(_folded_table, shown.values())],
        ("training", "Method and training"): figures("figure1", "curves"),
        ("audit", "Leakage audit"): _audit(workbook),
        ("run", "What ran"): _what_ran(workbook, done),
    }
    links = parts = ""
    for (anchor, name), pieces in sections.items():
        if html := "".join(pieces):
            links += f'<a href="#{anchor}">{name}</a>'
            parts += f'<section id="{anchor}"><h2>{name}</h2>{html}</section>'
    title, path = f"NoteContrast: {titles.data_name(workbook)}", workbook.params.out / "report.html"
    css = (resources.files("nclib.show") / "report.css").read_text(encoding="utf-8")
    with files.replacing(path) as draft:
        body = f"<style>{css}</style><h1>{escape(title)}</h1><nav>{links}</nav>{parts}"
        draft.write_text(page.document(title, body), encoding="utf-8")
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


def _result(workbook: Workbook, done: list[Stage]) -> Iterator[str]:
    found = findings.of_run(workbook)
    for topic, text in found:
        yield f"<p><b>{escape(topic)}.</b> {escape(text)}</p>"
    if workbook.results in done:
        said, style = " ".join(text for _, text in found), workbook.params.style
        models = [row.model for row in workbook.rows() if titles.in_sentence(row.model, style.names) in said]
        yield _terms(terms.explained(models, map(findings.main_metric, workbook.tasks)) | terms.SPLITS)


def _scores(workbook: Workbook, shown: dict[str, str]) -> Iterator[str]:
    for task in workbook.tasks:
        if html := shown.pop(f"table_{TASKS.index(task) + 1}", ""):
            results = Results(workbook, {}, workbook.results.folder)
            yield html + _terms(
                terms.explained(results.read("metrics", task)["model"], results.columns(task))
            )
    yield from (shown.pop(name, "") for name in ("params", "variants"))


def _explorer(workbook: Workbook, done: list[Stage]) -> Iterator[str]:
    if workbook.explorer in done:
        body = page.of_run(workbook)
        page.save(workbook, body)  # the page of its own, too, follows the release and `data.open`
        yield body


def _embeddings(workbook: Workbook, done: list[Stage]) -> Iterator[str]:
    names, data = (
        {"before": "Before contrastive training"} | workbook.params.style.names,
        titles.data_name(workbook),
    )

    older = caveats.older_code(workbook)

    def spelled(numbers: pd.DataFrame) -> pd.DataFrame:
        cells = numbers.map("{:.3f}".format, na_action="ignore").fillna("-")
        return cells.rename(index=lambda model: titles.title_of(model, names)).reset_index(names="Model")

    if workbook.embeddings in done and not shown_codes.are_too_few(workbook):
        numbers = pd.read_csv(workbook.embeddings.folder / "alignment.csv", index_col="model")
        meanings = {name: terms.ALIGNMENT[name] for name in numbers if name in terms.ALIGNMENT}
        cells = spelled(numbers.rename(columns={name: term for name, (term, _) in meanings.items()}))
        yield _table(
            "alignment", f"How alike the two encoders see the same codes ({data}).", cells, note=older
        )
        yield _terms(dict(meanings.values()))
    if workbook.probes in done:
        rows = pd.read_csv(workbook.probes.folder / "metrics.csv")
        numbers = rows.pivot_table("value", "model", "metric", sort=False).rename(columns=titles.heading)
        yield _folded_table(
            _table("probes", f"Every measure of the frozen vectors ({data}).", spelled(numbers), note=older)
        )


def _audit(workbook: Workbook) -> Iterator[str]:
    if workbook.audit.done:
        warnings = audit.warnings(workbook.params.data, workbook.audit_counts)
        yield f"<p>{escape('; '.join(warnings) or 'No leak was found')}.</p>"
        yield _folded("What was checked", tables.html(schedule_tables.audit_table(workbook)))


def _what_ran(workbook: Workbook, done: list[Stage]) -> Iterator[str]:
    trained = ((stage.label.rpartition("/")[2], stage) for stage in done if stage.trains)
    state = f"The run has done {len(done)} of its {len(list(workbook.stages()))} stages."
    yield f"<p>{escape(state + caveats.silver(trained, workbook.params.style.names))}</p>"
    rows = []
    for stage in done:
        finished, minutes = stage.manifest["finished"].replace("T", " ")[:16], stage.manifest["seconds"] / 60
        device, *facts = (str(stage.facts.get(key, "")) for key in ("device", "epochs", "tokens_per_second"))
        rows.append((stage.title, finished, device, f"{minutes:.1f}", *facts))
    headings = ["Stage", "Finished (UTC)", "Trained on", "Minutes", "Epochs", "Tokens a second"]
    yield _folded_table(_table("stages", "The finished stages.", pd.DataFrame(rows, columns=headings), 3))
    if workbook.data.done:
        counts = pd.DataFrame(
            [
                (key.replace("_", " "), f"{n:,}")
                for key, n in workbook.data.facts.items()
                if type(n) is int and n
            ],
            columns=["What", "Count"],
        )
        yield _folded_table(_table("counts", "What the data holds (counts of zero are left out).", counts))
    versions = pd.DataFrame(stage.manifest["versions"] for stage in done)
    used = [(package, ", ".join(each.dropna().unique())) for package, each in versions.items()]
    cells = pd.DataFrame(used, columns=["Package", "Version"])
    yield _folded_table(_table("versions", "The versions that the stages ran under.", cells, 2))
    values = trees.without_folders(workbook.params.model_dump(mode="json", exclude={"out"}))
    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=110)
    yield _folded("Every param", f"<pre>{escape(text)}</pre>")
