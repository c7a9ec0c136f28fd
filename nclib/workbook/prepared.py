"""What 01_data has prepared for a run, each part read when it is first asked for."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from nclib.code_systems import CodeSystem
from nclib.data import cohort, tasks
from nclib.data.sequences import Icd9Mapping, Vocabulary
from nclib.data.shards import Framing, Notes, Shards, TokenIds
from nclib.data.tokens import Tokens
from nclib.params import Params
from nclib.store import migrate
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
    def system(self) -> CodeSystem:
        """Return the code system that pretraining speaks."""
        return cohort.code_system(self.folder)

    @cached_property
    def tokens(self) -> Shards:
        return Shards.open(self._run.tokens.require())

    @property
    def icd9_mapping(self) -> Icd9Mapping:
        """Return how the histories' ICD-9 codes became ICD-10-CM."""
        data = self._run.params.data
        keeps_retired = migrate.keeps_retired_codes(self._run.data.facts)
        return Icd9Mapping((data.histories or data).seed, data.gem_path, keeps_retired=keeps_retired)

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
        codes = cohort.with_extras(self.folder, self.codes.explode("icd10"), "icd10")
        return tasks.pairs(self.tokens.index, codes, vocabulary, split, most)

    def without_a_vector(self, vocabulary: Vocabulary) -> str:
        """Say in a sentence how many codes drop out of their encounters' sets. It is empty if none does."""
        codes = self.codes[["patient_id", "encounter_id", "icd10"]].explode("icd10").dropna()
        is_lacking = vocabulary.ids_of(codes["icd10"]).isna()
        if not is_lacking.any():
            return ""
        affected = is_lacking.groupby([codes["patient_id"], codes["encounter_id"]]).any().mean()
        return (
            f"{is_lacking.mean():.0%} of the billed codes are outside the vocabulary, so {affected:.0%} of "
            "the encounters are aligned without some of theirs. With code_encoder.from_names, none drops out."
        )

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
    titles, system = cohort.titles(tables), cohort.code_system(tables)
    return {name: tasks.build(name, index, codes, params.task, lists, titles, system) for name in names}
