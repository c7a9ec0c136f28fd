"""All that the report says of a task is counts. A shared copy of a run has them in place of the data."""

import json
from dataclasses import dataclass

import numpy as np

from nclib.evaluation import metrics
from nclib.params import FULL
from nclib.report import disclosure
from nclib.store.runs import SHARED
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared


@dataclass(frozen=True)
class TaskFacts:
    name: str
    system_names: str
    labels: int
    notes: dict[str, int]  # by split
    test_codes: int
    unseen_test_codes: int
    rare_labels: int
    rare_test_notes: int  # that have a rare label
    labels_without_auc: int  # on test
    common_chapters: list[str]  # that enough patients have a label of

    @property
    def is_full(self) -> bool:
        return self.name == FULL


def of(run: Run, name: str) -> TaskFacts:
    if (shared := run.params.out / SHARED).exists():
        return TaskFacts(**json.loads(shared.read_bytes())["tasks"][run.variant][name])
    task = Prepared(run).task(name)
    test = task.positives["test"]
    chapters = np.array(list(map(task.chapter, task.labels.index)))
    return TaskFacts(
        name,
        task.system_names,
        len(task.labels),
        {split: len(notes) for split, notes in task.notes.items()},
        int(test.sum()),
        int(test[:, ~task.seen].sum()),
        int(task.is_rare.sum()),
        int((test[:, task.is_rare].sum(1) > 0).sum()),
        int((~metrics.has_auc(test.toarray())).sum()),
        sorted(disclosure.common_groups(task, chapters)),
    )
