"""`notecontrast evaluate`: a coder or a fine-tuned model on a labelled set. Nothing is trained or kept."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from nclib.coder import calibration, coders
from nclib.coder.finetuned import Finetuned
from nclib.coder.note_coder import NoteCoder
from nclib.data import cohort
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation import metrics
from nclib.evaluation.rankings import Ranking
from nclib.intake import sources
from nclib.params import FULL, Params
from nclib.run import check
from nclib.system import logs
from nclib.workbook.prepared import read_tasks

log = logging.getLogger(__name__)


def run(folder: Path, params: Params, all_mentions: bool = False) -> dict[str, Any]:
    """Return every metric on the data's test split, and the threshold at which it was scored."""
    coder = coders.load(folder, params.compute)
    with check.scratch(params.out) as tables:
        with logs.only_warnings():
            cohort.prepare(params.data, tables)
        notes = cohort.read(tables, "notes", ["note_id", "patient_id", "encounter_id", "summary"])
        index = notes.merge(cohort.read(tables, "splits")).assign(length=1)  # no prepared note is empty
        task = read_tasks(tables, index, params, [FULL])[FULL]
        if isinstance(coder, NoteCoder):
            found = _of_coder(coder, task, tables, all_mentions)
        else:
            assert isinstance(coder, Finetuned)
            found = _of_finetuned(coder, task, tables)
    return {"data": sources.title(params.data)} | found


def _of_finetuned(model: Finetuned, task: Task, tables: Path) -> dict[str, Any]:
    """Score its own labels at its own threshold, on the notes that have one of them, as its task did."""
    places = task.labels.index.get_indexer(model.labels)
    gold = task.gold("test")[:, places] & (places >= 0)
    if not (has_one := gold.any(1)).any():
        systems = ", ".join(sorted(_systems(pd.Index(model.labels))))
        raise UserError(
            f"no test note has any of the model's {len(model.labels):,} labels, which are of {systems}"
        )
    logits = []
    for text in cohort.texts(tables, task.notes["test"]["note_id"][has_one]):
        logits.append(model.logits(text))
        log.log(logs.COUNT, f"coding test note {len(logits):,} of {has_one.sum():,}")
    about = {
        "labels": len(model.labels),
        "test_notes": len(logits),
        "threshold": float(expit(model.threshold)),
    }
    return about | metrics.evaluate(gold[has_one], np.stack(logits), model.threshold)


def _of_coder(coder: NoteCoder, task: Task, tables: Path, all_mentions: bool) -> dict[str, Any]:
    """Score every code, at the threshold that the data's dev split chooses. A re-ranker keeps its own."""
    catalogue = coder.signals.catalogue.codes
    _require_systems(_systems(catalogue.index), _systems(task.labels.index))
    dev, test = (_ranking(coder, task, tables, split, all_mentions) for split in ("dev", "test"))
    least = expit(calibration.NEGATED_CEILING) if coder.settings.demotes_denied else 0
    threshold = metrics.floored_threshold(*dev.matrices(task.positives["dev"]), least)
    if coder.settings.mix is None:
        threshold = coder.settings.threshold
    seen = catalogue["training_notes"].reindex(task.labels.index, fill_value=0).to_numpy() > 0
    about = {"dev_notes": len(dev.places), "test_notes": len(test.places)}
    scores = metrics.evaluate(*test.matrices(task.positives["test"]), threshold, seen)
    return about | {"threshold": threshold} | scores


def _systems(labels: pd.Index) -> set[str]:
    return {label.partition(":")[0] for label in labels}


def _require_systems(ours: set[str], theirs: set[str]) -> None:
    if not (lacking := theirs - ours):
        return
    problem = f"the coder answers in {', '.join(sorted(ours))}, "
    problem += f"but this data has codes in {', '.join(sorted(lacking))}"
    if shared := ",".join(sorted(ours & theirs)):
        problem += f"; to leave those out, add --set task.systems={shared}"
    raise UserError(problem)


def _ranking(coder: NoteCoder, task: Task, tables: Path, split: str, all_mentions: bool) -> Ranking:
    """Rank a split's notes by probability. Codes of a system that the data does not use are left out."""
    texts = cohort.texts(tables, task.notes[split]["note_id"], lines=True)
    systems = _systems(task.labels.index)
    rows = []
    doubts = Counter[str]()
    for number, codes in enumerate(coder._answers(texts, coder.settings.candidates, all_mentions)):
        log.log(logs.COUNT, f"coding {split} note {number + 1:,} of {len(texts):,}")
        if isinstance(codes, UserError):
            log.warning(f"a {split} note gets no code, and counts as missed: {codes}")
            continue
        rows += [(number, f"{c.system}:{c.code}", c.score) for c in codes if c.system in systems]
        doubts[coder._doubt(texts.iloc[number])] += 1
    for doubt in filter(None, doubts):
        log.warning(f"{doubt} ({doubts[doubt]:,} of {len(texts):,} {split} notes)")
    if not rows:
        raise UserError(f"the coder found no code in any {split} note")
    return Ranking.of_labels(task, len(texts), rows)
