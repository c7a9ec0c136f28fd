"""The coder's README.md: what it was trained on, how it scored, and what it must not be used for."""

from importlib.metadata import version

import pandas as pd

from nclib.coder.closed import Refitted
from nclib.coder.note_coder import NoteCoder
from nclib.data.tasks import Task
from nclib.evaluation import comparisons, metrics, results
from nclib.params import FULL
from nclib.report import caveats, disclosure, documents, schedule_tables, tables
from nclib.report.titles import at_depth
from nclib.silver import MODEL_LABELLED
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared

_SCORES = ["map", "map_seen", "map_unseen", "r_at_300", "p_at_8", "micro_f1"]


def text(run: Run, coder: NoteCoder, model: str, refitted: Refitted | None = None) -> str:
    """Return the model card as Markdown. `model` is the coder's name in `metrics.csv`.

    A coder that was `refitted` for closed data is no longer that model, and has scores of its own.
    """
    rows = pd.read_csv(run.results.require() / "metrics.csv")
    rows = rows[(rows["task"] == FULL) & (rows["model"] == model)]
    rows = rows[rows["seed"] == rows["seed"].iloc[0]]
    if refitted:
        scores = _scores(run, "This coder", _refitted_rows(refitted, model))
        task, outcome = _refitted_outcome(refitted, model)
    else:
        scores = _scores(run, f"Model {model}", rows)
        task, outcome = _stored_outcome(run, model)
    return documents.render(
        "coder/templates/model_card.md.jinja",
        model=model,
        systems=coder.signals.catalogue.system_names,
        is_refitted=refitted is not None,
        is_codiesp=run.params.data.format == "codiesp",
        patients_for_a_code=disclosure.PATIENTS_FOR_A_CODE,
        patients_for_words=disclosure.PATIENTS_FOR_WORDS,
        about=tables.markdown(_about(run, coder, is_refitted=refitted is not None)),
        scores=tables.markdown(scores),
        intervals=_intervals(run, task, outcome),
        in_results=rows[rows["split"] == "test"].set_index("metric")["value"].to_dict(),
        older_code=caveats.older_code(run),
    )


def _about(run: Run, coder: NoteCoder, is_refitted: bool) -> tables.Table:
    params, settings = run.params, coder.settings
    codes, phrases = coder.signals.catalogue.codes, coder.signals.catalogue.phrases
    notes = run.labels(FULL).facts
    seen = (codes["training_notes"] > 0).sum()
    counted = "training counts are kept for" if is_refitted else "training notes have"
    rerankers = [stage for stage in run.scorers(FULL) if stage.model.name == settings.reranker]
    facts = {
        "Data": run.source.name,
        "Notes": ", ".join(f"{notes[f'{split}_notes']:,} {split}" for split in ("train", "dev", "test")),
        "Codes": f"{len(codes):,} in {coder.signals.catalogue.system_names}; {counted} {seen:,}",
        "Backbone": schedule_tables.backbone(run),
        "Language": str(params.data.language),
    }
    if not params.data.open:
        facts["Data"] += ", which is not marked open"
    if params.data.translated:
        facts["Language"] += ", with an English translation"
    if phrases is not None:
        facts["Phrases"] = f"{len(phrases):,} from training notes, word for word"
    facts["Started from"] = params.matching.start
    if any(stage.is_model_labelled for stage in [run.matcher, *rerankers]):
        facts["Silver pairs"] = MODEL_LABELLED
    no_reranker = "none: none improved MAP on dev" if params.rerank.models else "none"
    facts["Re-ranker"] = settings.reranker or no_reranker
    facts["Negated findings"] = "ranked low" if settings.demotes_denied else "scored as the data has them"
    facts["Threshold"] = f"{settings.threshold:.3f}"
    facts["Made by"] = f"notecontrast-workbook {version('notecontrast-workbook')}"
    cells = pd.DataFrame(facts.items(), columns=["", "This coder"])
    return tables.Table("about", "What it was made from.", cells)


def _scores(run: Run, subject: str, rows: pd.DataFrame) -> tables.Table:
    scores = pd.concat(tables.summary(rows, split, _SCORES).assign(split=split) for split in ("dev", "test"))
    caption = f"{subject} on {run.source.name}, over all gold codes. Dev chose the threshold."
    return tables.Table("scores", caption, at_depth(scores[["split", *_SCORES]], run.params))


def _refitted_rows(refitted: Refitted, model: str) -> pd.DataFrame:
    """Return what `metrics.csv` would have for this coder."""
    task = refitted.task
    rows = []
    for split, ranking in refitted.rankings.items():
        values = metrics.evaluate(*ranking.matrices(task.positives[split]), refitted.threshold, task.seen)
        rows += [(FULL, model, 0, split, *item) for item in values.items()]
    return pd.DataFrame(rows, columns=results.COLUMNS)


def _refitted_outcome(refitted: Refitted, model: str) -> tuple[Task, comparisons.Outcome]:
    gold, scores = refitted.rankings["test"].matrices(refitted.task.positives["test"])
    return refitted.task, comparisons.outcome(model, None, gold, scores, refitted.threshold)


def _stored_outcome(run: Run, model: str) -> tuple[Task, comparisons.Outcome]:
    task = Prepared(run).task(FULL)
    stage = next(each for each in run.scorers(FULL) if each.model.name == model)
    return task, comparisons.outcomes(task, [stage.scores])[0]


def _intervals(run: Run, task: Task, outcome: comparisons.Outcome) -> dict[str, str]:
    """Return each metric's 95% interval over test's patients, in words."""
    resampled = comparisons.resampled_means(task, [outcome], run.params.pretraining_seed)[outcome.model]
    return {name: f"{low:.3f} to {high:.3f}" for name, _, low, high in comparisons.intervals(resampled)}
