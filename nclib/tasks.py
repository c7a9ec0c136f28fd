"""Which notes go with which codes: the contrastive pairs and the top-50 task."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from nclib import icd, params
from nclib.errors import UserError
from nclib.packing import Tokens
from nclib.sequences import Vocabulary

SPLITS = ("train", "dev", "test")


def _coded_notes(index: pd.DataFrame, codes: pd.DataFrame) -> pd.DataFrame:
    """A row for each summary and code of its encounter; `row` is the note's row in the shards."""
    summaries = index[index["summary"] & (index["length"] > 0)]
    return summaries.reset_index(names="row").merge(codes, on=["patient_id", "encounter_id"])


def pairs(
    index: pd.DataFrame, codes: pd.DataFrame, vocabulary: Vocabulary, split: str, max_length: int
) -> tuple[np.ndarray, list[Tokens]]:
    """Shard rows and their ICD-10 code sets, for the split's summaries that have a code in the vocabulary."""
    coded = _coded_notes(index[index["split"] == split], codes).explode("icd10")
    code_sets = coded[coded["icd10"].isin(vocabulary.codes)].groupby("row")["icd10"].agg(list)
    if len(code_sets) < 2:
        raise UserError(f"data: fewer than two {split} notes have a code in the code encoder's vocabulary")
    return code_sets.index.to_numpy(), [vocabulary.encounter(codes, max_length) for codes in code_sets]


@dataclass(frozen=True)
class Task:
    labels: pd.DataFrame  # indexed by "system:code", commonest first: code, description, training_notes
    rows: dict[str, np.ndarray]  # split: rows in the shards
    gold: dict[str, pd.DataFrame]  # split: note_id by label, bool


def top_codes(index: pd.DataFrame, codes: pd.DataFrame, task: params.Task) -> Task:
    """The commonest training codes, as billed, on the notes that have at least one of them."""
    coded = _coded_notes(index, codes[codes["system"].isin(task.systems)])
    coded["label"] = coded["system"] + ":" + coded["code"]
    counts = coded[coded["split"] == "train"].groupby(["label", "system", "code"]).size()
    if len(counts) < task.labels:
        raise UserError(f"task.labels: the training notes have only {len(counts)} codes in task.systems")
    top = counts.sort_values(ascending=False, kind="stable").head(task.labels)
    labels = top.reset_index(["system", "code"], name="training_notes")
    labels["description"] = [icd.parse(row.code, row.system).description for row in labels.itertuples()]

    rows, gold = {}, {}
    for split in SPLITS:
        chosen = coded[(coded["split"] == split) & coded["label"].isin(labels.index)]
        if chosen.empty:
            raise UserError(f"task.labels: no {split} note has one of the {task.labels} commonest codes")
        table = pd.crosstab(chosen["row"], chosen["label"]).reindex(columns=labels.index, fill_value=0) > 0
        rows[split] = table.index.to_numpy()
        gold[split] = table.set_axis(index.loc[table.index, "note_id"])
    return Task(labels[["code", "description", "training_notes"]], rows, gold)
