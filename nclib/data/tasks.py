"""Which notes go with which codes: the contrastive pairs, and the tasks top50, rare50 and full."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib.code_systems import EDITIONS, ICD10CM, CodeSystem
from nclib.data import cohort, labels
from nclib.data.sequences import Vocabulary
from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.settings import FULL, SPLITS
from nclib.settings import Task as Settings

RARE_BELOW = 10  # training notes, in the scores of rare codes
_NO_NOTE = {  # what to change if a split has no note of the task
    "top50": "task.labels: no {} note has one of the commonest codes",
    "rare50": "task.rare_below: no {} note has one of the rare codes; raise it, or leave rare50 out of tasks",
    "full": "task.systems: no {} note has a code in these systems that task.min_count admits",
}


def _summaries(index: pd.DataFrame) -> pd.DataFrame:
    """Select the summaries that have tokens, with their row in the shards as the column `row`."""
    return index[index["summary"] & (index["length"] > 0)].reset_index(names="row")


def _coded_notes(index: pd.DataFrame, codes: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each summary and each code of its encounter."""
    return _summaries(index).merge(codes, on=["patient_id", "encounter_id"])


def pairs(
    index: pd.DataFrame, codes: pd.DataFrame, vocabulary: Vocabulary, split: str, max_length: int
) -> tuple[np.ndarray, list[Tokens]]:
    """Return the shard rows and code sets of a split's summaries with a code in the vocabulary."""
    coded = _coded_notes(index[index["split"] == split], codes).explode("icd10")
    rows, code_sets = vocabulary.code_sets(coded, "row", max_length)
    if len(code_sets) < 2:
        raise UserError(f"data: fewer than two {split} notes have a code in the code encoder's vocabulary")
    return rows, code_sets


@dataclass(frozen=True)
class Task:
    name: str
    labels: pd.DataFrame  # indexed by "system:code", commonest first: code, description, training_notes
    notes: dict[str, pd.DataFrame]  # split: indexed by row in the shards: note_id, patient_id, encounter_id
    positives: dict[str, csr_array]  # split: [notes, labels], bool
    system: CodeSystem = ICD10CM  # the data's own. A label may also be of a US edition.

    @property
    def seen(self) -> np.ndarray:
        """Return [labels]: whether a training note has each."""
        return self.labels["training_notes"].to_numpy() > 0

    @property
    def is_rare(self) -> np.ndarray:
        """Return [labels]: whether few training notes have each, or none."""
        return self.labels["training_notes"].to_numpy() < RARE_BELOW

    @cached_property
    def system_names(self) -> str:
        return labels.system_names(self.labels.index, self.system)

    def chapter(self, label: str) -> str:
        return labels.chapter(label, self.system)

    @property
    def is_full(self) -> bool:
        """Say whether any code at all can be an answer, so that a model's scores are a ranking."""
        return self.name == FULL

    @property
    def learnable(self) -> pd.DataFrame:
        """Return the labels that a model is trained to give. Of the task full, those are the seen ones."""
        return self.labels[self.seen] if self.is_full else self.labels

    def rows(self, split: str) -> np.ndarray:
        return self.notes[split].index.to_numpy()

    def folds(self, split: str, count: int, seed: int) -> np.ndarray:
        """Return [notes]: each one's fold. A patient's notes share one."""
        patients, distinct = pd.factorize(self.notes[split]["patient_id"])
        return np.random.default_rng(seed).permutation(len(distinct))[patients] % count

    def gold(self, split: str) -> np.ndarray:
        return self.positives[split].toarray()


def build(
    name: str,
    index: pd.DataFrame,
    codes: pd.DataFrame,
    settings: Settings,
    lists: pd.DataFrame | None = None,
    titles: Mapping[str, str] | None = None,
    system: CodeSystem = ICD10CM,
) -> Task:
    """Choose a task's labels and notes. A task with published lists has exactly their admissions.

    Any other has the notes with at least one of its labels, within the lists of full if there are any.
    """
    listed = None if lists is None or name not in set(lists["task"]) else lists[lists["task"] == name]
    if lists is not None:
        admitted = lists[lists["task"] == "full"] if listed is None else listed
        index = index[index["encounter_id"].isin(admitted["encounter_id"])]
    systems = settings.systems if system.key in EDITIONS else [system.key]
    coded = _coded_notes(index, codes[codes["system"].isin(systems)])
    coded = _labelled(coded[["row", "split", "encounter_id", "system", "code"]], settings.parsing)
    if listed is not None and name == "rare50":
        coded = _kept_labels(listed, index, coded, settings)
    counts = _training_notes(coded)
    if listed is not None and name == "top50":
        chosen = pd.Index([label for label in labels.MIMIC_III_50 if label.split(":")[0] in settings.systems])
        chosen = chosen[: settings.labels]
    elif listed is not None and name == "rare50":
        chosen = counts.index[: settings.rare_labels]
    else:
        chosen = _derived_labels(name, coded, counts, settings)
    coded = coded[coded["label"].isin(chosen)]
    if empty := [split for split in SPLITS if not (coded["split"] == split).any()]:
        raise UserError(_NO_NOTE[name].format(empty[0]))
    notes = _summaries(index).set_index("row")
    notes = notes if listed is not None else notes[notes.index.isin(coded["row"])]
    return _assembled(name, chosen, counts, notes, coded, titles, system)


def evidence(tables: Path, notes: pd.DataFrame, parsing: str) -> pd.DataFrame:
    """Return a row for each phrase of some of a task's notes: their columns, with label and phrase."""
    return _labelled(notes.merge(cohort.read(tables, "evidence")), parsing)


def _labelled(coded: pd.DataFrame, parsing: str) -> pd.DataFrame:
    spellings = coded[["system", "code"]].drop_duplicates()
    written = [labels.of(system, code, parsing) for system, code in spellings.to_numpy()]
    return coded.merge(spellings.assign(label=pd.array(written, dtype=str)), on=["system", "code"])


def _training_notes(coded: pd.DataFrame) -> pd.Series:
    """Count the training notes of every label of any split. Sort by that count, and then by name."""
    once = coded.drop_duplicates(["row", "label"])
    counts = (once["split"] == "train").groupby(once["label"]).sum()
    return counts.sort_values(ascending=False, kind="stable")


def _derived_labels(name: str, coded: pd.DataFrame, counts: pd.Series, settings: Settings) -> pd.Index:
    seen = counts[counts > 0]
    if name == "top50":
        if len(seen) < settings.labels:
            raise UserError(f"task.labels: the training notes have only {len(seen)} codes in task.systems")
        return seen.index[: settings.labels]
    if name == "rare50":
        others = seen.iloc[settings.labels :]
        rare = others.index[others < settings.rare_below][: settings.rare_labels]
        if len(rare) < 2:
            raise UserError(
                f"task.rare_below: past the {settings.labels} commonest, fewer than two codes have "
                f"under {settings.rare_below} training notes"
            )
        return rare
    overall = coded.drop_duplicates(["row", "label"])["label"].value_counts()
    return counts.index[overall[counts.index].to_numpy() >= settings.min_count]


def _kept_labels(
    listed: pd.DataFrame, index: pd.DataFrame, coded: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """Match rare50's published labels, some of which are misread, to their admissions' billed codes.

    Those codes say what each label stands for, and under correct parsing they are the labels.
    """
    written = listed[["encounter_id", "labels"]].explode("labels").merge(_summaries(index), on="encounter_id")
    written["label"] = written["labels"].map(labels.of_dotted_icd9)
    written = written[written["label"].str.split(":").str[0].isin(settings.systems)]
    misread = [labels.of(system, code, "literature") for system, code in coded[["system", "code"]].to_numpy()]
    billed = coded.assign(number=list(map(labels.as_number, misread)))[["row", "number", "system", "code"]]
    found = written.assign(number=written["label"].map(labels.as_number)).merge(billed, on=["row", "number"])
    if len(found) < 0.9 * len(written):
        raise UserError(
            f"data.lists: only {len(found)} of rare50's {len(written)} labels are codes of their admission; "
            "are the lists of this data?"
        )
    if settings.parsing == "correct":
        return coded[coded["label"].isin(found["system"] + ":" + found["code"])]
    return written.assign(code=written["label"].map(found.groupby("label")["code"].min()))


def _assembled(
    name: str,
    chosen: pd.Index,
    counts: pd.Series,
    notes: pd.DataFrame,
    coded: pd.DataFrame,
    titles: Mapping | None,
    system: CodeSystem,
) -> Task:
    billed = coded.dropna(subset="code").groupby("label")["code"].min().to_dict()
    columns = {
        "code": [label.partition(":")[2] for label in chosen],
        "description": [labels.describe(label, billed.get(label), titles, system) for label in chosen],
        "training_notes": counts.reindex(chosen, fill_value=0).to_numpy(),
    }
    by_split, positives = {}, {}
    for split in SPLITS:
        by_split[split] = notes.loc[notes["split"] == split, ["note_id", "patient_id", "encounter_id"]]
        gold = coded[coded["split"] == split].drop_duplicates(["row", "label"])
        places = by_split[split].index.get_indexer(gold["row"]), chosen.get_indexer(gold["label"])
        positives[split] = csr_array((np.ones(len(gold), bool), places), (len(by_split[split]), len(chosen)))
    return Task(name, pd.DataFrame(columns, chosen.rename("label")), by_split, positives, system)
