"""`notecontrast evaluate`: a finished coder on another labelled set. Nothing is trained, and nothing kept."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.special import expit

from nclib.coder import calibration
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
    """Return the threshold that the data's dev split chooses, and every metric on its test split."""
    coder = NoteCoder.load(folder, params.compute)
    catalogue = coder.signals.catalogue.codes
    with check.scratch(params.out) as tables:
        with logs.only_warnings():
            cohort.prepare(params.data, tables)
        notes = cohort.read(tables, "notes", ["note_id", "patient_id", "encounter_id", "summary"])
        index = notes.merge(cohort.read(tables, "splits")).assign(length=1)  # no prepared note is empty
        task = read_tasks(tables, index, params, [FULL])[FULL]
        _require_systems(_systems(catalogue.index), _systems(task.labels.index))
        dev, test = (_ranking(coder, task, tables, split, all_mentions) for split in ("dev", "test"))
    least = expit(calibration.NEGATED_CEILING) if coder.settings.demotes_denied else 0
    threshold = metrics.floored_threshold(*dev.matrices(task.positives["dev"]), least)
    seen = catalogue["training_notes"].reindex(task.labels.index, fill_value=0).to_numpy() > 0
    about = {"data": sources.title(params.data), "dev_notes": len(dev.places), "test_notes": len(test.places)}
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
