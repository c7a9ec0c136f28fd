"""The coder's README.md: what it was trained on, how it scored, and what it must not be used for."""

from importlib.metadata import version

import pandas as pd

from nclib.coder.closed import Refitted
from nclib.coder.note_coder import NoteCoder
from nclib.data.tasks import Task
from nclib.evaluation import comparisons, metrics, results
from nclib.params import FULL
from nclib.report import caveats, disclosure, schedule_tables, tables
from nclib.report.titles import at_depth
from nclib.silver import MODEL_LABELLED
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared

_SCORES = ["map", "map_seen", "map_unseen", "r_at_300", "p_at_8", "micro_f1"]
_CODIESP = (
    "\nCodiEsp is by the Barcelona Supercomputing Center (Miranda-Escalada et al. 2020, CC BY 4.0, "
    "doi:10.5281/zenodo.3837305). Its English text is a machine translation.\n"
)
_OPEN_RESTRICTIONS = """\
Weights can memorise their training notes, and the
catalogue counts their codes and can quote their evidence, so this folder may carry the restrictions of its
data and of its backbone."""
_CLOSED_RESTRICTIONS = (
    f"Its data is not marked open, so a code that fewer than {disclosure.PATIENTS_FOR_A_CODE} training "
    "patients have is stored like one that nobody has, and a phrase is kept only if the notes of at least "
    f"{disclosure.PATIENTS_FOR_WORDS} patients have it. The weights trained on rare ones too, and can "
    "memorise them, so this folder may still carry the restrictions of its data and of its backbone."
)


def text(run: Run, coder: NoteCoder, model: str, refitted: Refitted | None = None) -> str:
    """Return the model card as Markdown. `model` is the coder's name in `metrics.csv`.

    A coder that was `refitted` for closed data is no longer that model, and has scores of its own.
    """
    params, codes, settings = run.params, coder.signals.catalogue.codes, coder.settings
    rows = pd.read_csv(run.results.require() / "metrics.csv")
    rows = rows[(rows["task"] == FULL) & (rows["model"] == model)]
    rows = rows[rows["seed"] == rows["seed"].iloc[0]]
    data_name = run.source.name
    if refitted:
        caption = f"This coder on {data_name}, over all gold codes. Dev chose the threshold."
        restrictions, counted = _CLOSED_RESTRICTIONS, "training counts are kept for"
        remarks = f"{_intervals(run, *_refitted_outcome(refitted, model))} {_difference(rows, model)}"
        rows = _refitted_rows(refitted, model)
    else:
        caption = f"Model {model} on {data_name}, over all gold codes. Dev chose the threshold."
        restrictions, counted = _OPEN_RESTRICTIONS, "training notes have"
        remarks = _intervals(run, *_stored_outcome(run, model))
    remarks = f"{remarks} {caveats.older_code(run)}".strip()
    scores = pd.concat(tables.summary(rows, split, _SCORES).assign(split=split) for split in ("dev", "test"))
    notes = run.labels(FULL).facts
    systems = sorted({label.partition(":")[0] for label in codes.index})
    phrases = coder.signals.catalogue.phrases
    seen = (codes["training_notes"] > 0).sum()
    used = [
        run.matcher,
        *(each for each in run.scorers(FULL) if each.model.name == settings.reranker),
    ]
    facts = {
        "Data": data_name + ("" if params.data.open else ", which is not marked open"),
        "Notes": ", ".join(f"{notes[f'{split}_notes']:,} {split}" for split in ("train", "dev", "test")),
        "Codes": f"{len(codes):,} in {', '.join(systems)}; {counted} {seen:,}",
        "Backbone": schedule_tables.backbone(run),
        "Language": params.data.language + ", with an English translation" * params.data.translated,
        **({} if phrases is None else {"Phrases": f"{len(phrases):,} from training notes, word for word"}),
        "Started from": params.matching.start,
        **({"Silver pairs": MODEL_LABELLED} if any(stage.is_model_labelled for stage in used) else {}),
        "Re-ranker": settings.reranker or "none" + ": none improved MAP on dev" * bool(params.rerank.models),
        "Negated findings": "ranked low" if settings.demotes_denied else "scored as the data has them",
        "Threshold": f"{settings.threshold:.3f}",
        "Made by": f"notecontrast-workbook {version('notecontrast-workbook')}",
    }
    cells = pd.DataFrame(facts.items(), columns=["", "This coder"])
    about = tables.Table("about", "What it was made from.", cells)
    return f"""# Model card: an ICD coder

It reads a clinical note and gives ICD codes, each with a probability and the words behind it.

**This is a research tool, not for billing or care.** {restrictions}

```sh
notecontrast code THIS_FOLDER note.txt
```

## Data

{tables.markdown(about)}{_CODIESP if params.data.format == "codiesp" else ""}
## Scores

{tables.markdown(tables.Table("scores", caption, at_depth(scores[["split", *_SCORES]], params)))}
{remarks}

## Limits

- The scores and the probabilities hold for notes like the training data's. They say nothing of other
  hospitals, languages or coding rules, and those on simulated data nothing of real notes.
- A code is found by words that are like its name. One that follows only from laboratory values, drugs or
  several sentences together is mostly missed.
- Rules for its language tell what is negated, a relative's or hypothetical, and they miss some wordings.
- Evidence is where the best match lay. It is no proof that the code is right.
"""


def _refitted_rows(refitted: Refitted, model: str) -> pd.DataFrame:
    """Return what `metrics.csv` would have for this coder."""
    task, rows = refitted.task, []
    for split, ranking in refitted.rankings.items():
        values = metrics.evaluate(*ranking.matrices(task.positives[split]), refitted.threshold, task.seen)
        rows += [(FULL, model, 0, split, *item) for item in values.items()]
    return pd.DataFrame(rows, columns=results.COLUMNS)


def _difference(rows: pd.DataFrame, model: str) -> str:
    """Say how a refitted coder stands to its model's `rows` of `metrics.csv`."""
    on_test = rows[rows["split"] == "test"].set_index("metric")["value"]
    return (
        f"The run's results have {model}, with a MAP of {on_test['map']:.3f} and a micro F1 of "
        f"{on_test['micro_f1']:.3f} on test. That model knows the rare codes and phrases too. This coder has "
        "the same span matcher, was calibrated again without them, and counts a rare code as unseen."
    )


def _refitted_outcome(refitted: Refitted, model: str) -> tuple[Task, comparisons.Outcome]:
    gold, scores = refitted.rankings["test"].matrices(refitted.task.positives["test"])
    return refitted.task, comparisons.outcome(model, None, gold, scores, refitted.threshold)


def _stored_outcome(run: Run, model: str) -> tuple[Task, comparisons.Outcome]:
    task = Prepared(run).task(FULL)
    stage = next(each for each in run.scorers(FULL) if each.model.name == model)
    return task, comparisons.outcomes(task, [stage.scores])[0]


def _intervals(run: Run, task: Task, outcome: comparisons.Outcome) -> str:
    resampled = comparisons.resampled_means(task, [outcome], run.params.pretraining_seed)[outcome.model]
    bounds = {name: f"{low:.3f} to {high:.3f}" for name, _, low, high in comparisons.intervals(resampled)}
    return "Over test's patients, the 95% interval is {map} for MAP and {micro_f1} for micro F1.".format(
        **bounds
    )
