"""The coder's README.md: what it was trained on, how it scored, and what it must not be used for."""

from importlib.metadata import version

import pandas as pd

from nclib.coder.note_coder import NoteCoder
from nclib.data import shards, sources, tasks
from nclib.evaluation import comparisons
from nclib.params import OPEN
from nclib.show import schedule_tables, tables
from nclib.show.titles import at_depth
from nclib.stages import MODEL_LABELLED
from nclib.workbook import Workbook

_SCORES = ["map", "map_seen", "map_unseen", "r_at_300", "p_at_8", "micro_f1"]
_CODIESP = (
    "\nCodiEsp is by the Barcelona Supercomputing Center (Miranda-Escalada et al. 2020, CC BY 4.0, "
    "doi:10.5281/zenodo.3837305). Its English text is a machine translation.\n"
)


def text(workbook: Workbook, coder: NoteCoder, model: str) -> str:
    """Return the model card as Markdown. `model` is the coder's name in `metrics.csv`."""
    params, codes, settings = workbook.params, coder.signals.catalogue.codes, coder.settings
    rows = pd.read_csv(workbook.results.require() / "metrics.csv")
    rows = rows[(rows["task"] == OPEN) & (rows["model"] == model)]
    rows = rows[rows["seed"] == rows["seed"].iloc[0]]
    scores = pd.concat(tables.summary(rows, split, _SCORES).assign(split=split) for split in ("dev", "test"))
    data_name = sources.title(params.data)
    caption = f"Model {model} on {data_name}, over all gold codes. Dev chose the threshold."
    notes = workbook.labels[OPEN].facts
    systems = sorted({label.partition(":")[0] for label in codes.index})
    phrases = coder.signals.catalogue.phrases
    seen = (codes["training_notes"] > 0).sum()
    used = [
        workbook.retriever.matcher,
        *(each for each in workbook.scorers(OPEN) if each.model == settings.reranker),
    ]
    facts = {
        "Data": data_name + ("" if params.data.open else ", which is not marked open"),
        "Notes": ", ".join(f"{notes[f'{split}_notes']:,} {split}" for split in ("train", "dev", "test")),
        "Codes": f"{len(codes):,} in {', '.join(systems)}; training notes have {seen:,}",
        "Backbone": schedule_tables.backbone(workbook),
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

**This is a research tool, not for billing or care.** Weights can memorise their training notes, and the
catalogue counts their codes and can quote their evidence, so this folder may carry the restrictions of its
data and of its backbone.

```sh
notecontrast code THIS_FOLDER note.txt
```

## Data

{tables.markdown(about)}{_CODIESP if params.data.format == "codiesp" else ""}
## Scores

{tables.markdown(tables.Table("scores", caption, at_depth(scores[["split", *_SCORES]], params)))}
{_intervals(workbook, model)}

## Limits

- The scores and the probabilities hold for notes like the training data's. They say nothing of other
  hospitals, languages or coding rules, and those on simulated data nothing of real notes.
- A code is found by words that are like its name. One that follows only from laboratory values, drugs or
  several sentences together is mostly missed.
- Rules for its language tell what is negated, a relative's or hypothetical, and they miss some wordings.
- Evidence is where the best match lay. It is no proof that the code is right.
"""


def _intervals(workbook: Workbook, model: str) -> str:
    index = shards.Shards.open(workbook.tokens.require()).index
    task = tasks.read(workbook.data.require(), index, workbook.params, [OPEN])[OPEN]
    found = comparisons.outcomes(task, [next(each for each in workbook.scorers(OPEN) if each.model == model)])
    resampled = comparisons.resampled_means(task, found, workbook.params.pretraining_seed)[model]
    bounds = {name: f"{low:.3f} to {high:.3f}" for name, _, low, high in comparisons.intervals(resampled)}
    return "Over test's patients, the 95% interval is {map} for MAP and {micro_f1} for micro F1.".format(
        **bounds
    )
