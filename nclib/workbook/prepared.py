"""What 01_data has prepared for a run, each part read when it is first asked for."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from nclib.data import cohort, tasks
from nclib.data.sequences import Icd9Mapping, Vocabulary
from nclib.data.shards import Framing, Notes, Shards, TokenIds
from nclib.data.tokens import Tokens
from nclib.params import Params
from nclib.workbook.description import Run


class Prepared:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._tasks: dict[str, tasks.Task] = {}

    @cached_property
    def folder(self) -> Path:
        """Return the folder of the tables."""
        return self._run.data.require()

    @cached_property
    def codes(self) -> pd.DataFrame:
        return cohort.read(self.folder, "codes")

    @cached_property
    def tokens(self) -> Shards:
        return Shards.open(self._run.tokens.require())

    @property
    def icd9_mapping(self) -> Icd9Mapping:
        """Return how the histories' ICD-9 codes became ICD-10-CM."""
        data = self._run.params.data
        return Icd9Mapping((data.histories or data).seed, data.gem_path)

    def task(self, name: str) -> tasks.Task:
        if name not in self._tasks:
            self._tasks |= read_tasks(self.folder, self.tokens.index, self._run.params, [name])
        return self._tasks[name]

    def notes(self, task: tasks.Task, split: str, encoder: Framing) -> Notes:
        """Return a task's notes, each framed and cut for the encoder when it is asked for."""
        return Notes(self.tokens, task.rows(split), encoder)

    def token_ids(self, task: tasks.Task, split: str) -> TokenIds:
        """Return a task's notes to their ends, as bare token ids."""
        return TokenIds(self.tokens, task.rows(split))

    def pairs(self, split: str, vocabulary: Vocabulary) -> tuple[np.ndarray, list[Tokens]]:
        """Return the shard rows of a split's summaries, and the ICD-10 codes of each one's encounter."""
        most = self._run.params.code_encoder.max_length
        return tasks.pairs(self.tokens.index, self.codes, vocabulary, split, most)

    def texts(self, task: tasks.Task, split: str, lines: bool = False) -> pd.Series:
        """Return the text of a task's notes, by id. With `lines`, each keeps its line ends."""
        return cohort.texts(self.folder, task.notes[split]["note_id"], lines)


def read_tasks(
    tables: Path, index: pd.DataFrame, params: Params, names: Iterable[str]
) -> dict[str, tasks.Task]:
    """Build tasks from the prepared tables and the index of the shards."""
    codes = cohort.read(tables, "codes", ["patient_id", "encounter_id", "system", "code"])
    published = params.data.lists
    lists = cohort.read(tables, "lists") if published else None
    if published and published.startswith("edin_"):  # a few admissions are coded in both versions
        codes = codes[codes["system"].str.startswith(published.removeprefix("edin_"))]
    titles = cohort.titles(tables)
    return {name: tasks.build(name, index, codes, params.task, lists, titles) for name in names}
