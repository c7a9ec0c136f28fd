"""`report.html`: a run's result, and then what it rests on, on one offline page. It has no note or path."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import yaml

from nclib.params import trees
from nclib.report import (
    caveats,
    documents,
    error_tables,
    findings,
    paper_figures,
    schedule_tables,
    shown_codes,
    tables,
    task_facts,
    terms,
    titles,
)
from nclib.report.paper_tables import Results
from nclib.report.tables import Table
from nclib.store import runs
from nclib.system import files
from nclib.workbook.description import TASKS, Run
from nclib.workbook.prepared import Prepared
from nclib.workbook.stage import Stage


class _Explained(NamedTuple):
    html: str  # of a table
    meanings: dict[str, str]  # of its terms


def write(run: Run, explorer: str = "") -> Path:
    """Bring the drawn figures and tables up to date, and write the page. `explorer` is HTML to put in it."""
    runs.claim(run.params.out)  # or the page would count as someone else's file, and the run be refused
    pictures = paper_figures.refresh(run)
    done = [stage for stage in run.stages() if stage.done]
    trained = [(replace(stage.model, variant=stage.variant), stage) for stage in done if stage.trains]
    found = findings.of_run(run)

    # Each section takes its tables out of these, and the rest are folded away under Details.
    saved = paper_figures.saved_tables(run) if run.is_done("results") else {}
    saved.pop("audit", None)  # its section is there also before there are results
    scores = list(_take_scores(run, saved))
    variants = [saved.pop(name) for name in ("params", "variants") if name in saved]

    html = documents.render(
        "report/templates/report.html.jinja",
        title=f"NoteContrast: {titles.data_name(run)}",
        pictures={name: picture for name, picture in pictures.items() if picture.path.exists()},
        systems=_systems(run),
        findings=found,
        result_terms=_result_terms(run, found),
        scores=scores,
        variants=variants,
        errors=[(table.name, tables.html(table)) for table in error_tables.of_run(run)],
        explorer=explorer,
        alignment=_alignment(run),
        probes=_probes(run, "probes", "Every measure of the frozen vectors"),
        next_visit=_probes(run, "next_visit", "The commonest diagnoses of a test patient's next visit"),
        details=saved.values(),
        audit=tables.html(schedule_tables.audit_table(run)) if run.audit.done else "",
        leaks=caveats.leaks(run) if run.audit.done else [],
        done=len(done),
        stages=len(list(run.stages())),
        silver=caveats.silver(trained, run.params.style.names),
        what_ran=[tables.html(table) for table in _what_ran(run, done)],
        params=_params(run),
        short_caption=_short_caption,
    )
    path = run.params.out / "report.html"
    with files.replacing(path) as draft:
        draft.write_text(html, encoding="utf-8")
    return path


def _systems(run: Run) -> str:
    """Say which code systems the scores and the maps are in, since they can differ."""
    if not run.is_done("labels"):
        return ""
    system = Prepared(run).system
    scored = titles.systems(task_facts.of(run, name) for name in run.tasks)
    if scored == system.name or run.is_coder_alone:
        return f"The codes are of {scored}."
    return f"The scores are on codes of {scored}. Pretraining and the maps use {system.name}."


def _short_caption(table: str) -> str:
    """Return the start of the caption in a table's HTML, still escaped."""
    caption = table.partition("<figcaption>")[2].partition("</figcaption>")[0]
    return re.split(r" \(|, in p", caption)[0].rstrip(".")


def _result_terms(run: Run, found: list[findings.Finding]) -> dict[str, str]:
    """Explain the terms that the findings use."""
    if not run.is_done("results"):
        return {}
    said = " ".join(finding.text for finding in found)
    names = run.params.style.names
    models = [row.model for row in run.rows() if titles.in_sentence(row.model, names) in said]
    return terms.explained(models, map(findings.main_metric, run.tasks)) | terms.SPLITS


def _take_scores(run: Run, saved: dict[str, str]) -> Iterator[_Explained]:
    results = Results(run)
    for task in run.tasks:
        if html := saved.pop(f"table_{TASKS.index(task) + 1}", ""):
            models = [results.models[name] for name in results.read("metrics", task)["model"].unique()]
            yield _Explained(html, terms.explained(models, results.columns(task)))


def _alignment(run: Run) -> _Explained | None:
    if not run.is_done("embeddings") or shown_codes.are_too_few(run):
        return None
    numbers = pd.read_csv(run.embeddings.folder / "alignment.csv", index_col="model")
    meanings = {name: terms.ALIGNMENT[name] for name in numbers if name in terms.ALIGNMENT}
    numbers = numbers.rename(columns={name: term for name, (term, _) in meanings.items()})
    html = _of_models(run, "alignment", "How alike the two encoders see the same codes", numbers)
    return _Explained(html, dict(meanings.values()))


def _probes(run: Run, kind: str, title: str) -> str:
    if not run.is_done(kind) or (rows := pd.read_csv(run.stage(kind).folder / "metrics.csv")).empty:
        return ""
    numbers = rows.pivot_table("value", "model", "metric", sort=False).rename(columns=titles.heading)
    return _of_models(run, kind, title, numbers)


def _of_models(run: Run, name: str, title: str, numbers: pd.DataFrame) -> str:
    """Return as HTML a table of numbers that has a row for each model."""
    names = {"before": "Before contrastive training"} | run.params.style.names
    cells = numbers.map("{:.3f}".format, na_action="ignore").fillna("-")
    cells = cells.rename(index=lambda model: titles.title_of(model, names)).reset_index(names="Model")
    caption = f"{title} ({titles.data_name(run)}; codes of {Prepared(run).system.name})."
    return tables.html(Table(name, caption, cells, note=caveats.older_code(run)))


def _what_ran(run: Run, done: list[Stage]) -> Iterator[Table]:
    rows = []
    for stage in done:
        finished = stage.manifest["finished"].replace("T", " ")[:16]
        minutes = stage.manifest["seconds"] / 60
        device, *facts = (str(stage.facts.get(key, "")) for key in ("device", "epochs", "tokens_per_second"))
        rows.append((stage.title, finished, device, f"{minutes:.1f}", *facts))
    headings = ["Stage", "Finished (UTC)", "Trained on", "Minutes", "Epochs", "Tokens a second"]
    yield Table("stages", "The finished stages.", pd.DataFrame(rows, columns=headings), text_columns=3)
    if run.data.done:
        counts = pd.DataFrame(
            [(key.replace("_", " "), f"{n:,}") for key, n in run.data.facts.items() if type(n) is int and n],
            columns=["What", "Count"],
        )
        yield Table("counts", "What the data holds (counts of zero are left out).", counts)
    versions = pd.DataFrame(stage.manifest["versions"] for stage in done)
    used = [(package, ", ".join(each.dropna().unique())) for package, each in versions.items()]
    cells = pd.DataFrame(used, columns=["Package", "Version"])
    yield Table("versions", "The versions that the stages ran under.", cells, text_columns=2)


def _params(run: Run) -> str:
    values = trees.without_folders(run.params.model_dump(mode="json", exclude={"out"}))
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, width=110)
