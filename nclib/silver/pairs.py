"""Silver pairs on disk: training notes and their sentences, with the codes that a teacher found in them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nclib.data import audit, cohort
from nclib.data.sequences import Vocabulary
from nclib.data.shards import Framing, Notes, Shards
from nclib.data.tokens import Tokens

_LEAKS = {
    "silver_notes_of_held_out_patients": "notes with silver codes belong to dev or test patients",
    "teacher_notes_of_test_patients": "notes that the teacher learned from belong to test patients",
}


@dataclass(frozen=True)
class SilverPairs:
    """Both tables name a note by its `row` in the shards."""

    codes: pd.DataFrame  # row, note_id, label, description, icd10 (a list), probability, is_gold
    sentences: pd.DataFrame  # row, token_ids, labels (a list)

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(pd.read_parquet(folder / "codes.parquet"), pd.read_parquet(folder / "sentences.parquet"))

    def write(self, folder: Path) -> None:
        self.codes.to_parquet(folder / "codes.parquet", index=False)
        self.sentences.to_parquet(folder / "sentences.parquet", index=False)

    def counts(self) -> dict[str, int]:
        is_gold = self.codes["is_gold"]
        rows = self.codes["row"]
        return {
            "coded_notes": rows[is_gold].nunique(),
            "silver_notes": rows[~is_gold].nunique(),
            "silver_codes": int((~is_gold).sum()),
            "sentences": len(self.sentences),
        }

    def histories(self) -> pd.DataFrame:
        """Return each silver-coded note as a patient with one encounter, in the columns of `histories`."""
        codes = self._silver_icd10().drop_duplicates()
        ids = "silver " + codes["row"].astype(str)
        columns = {"patient_id": ids, "encounter_id": ids, "day": 0, "code": codes["icd10"], "split": "train"}
        return pd.DataFrame(columns).reset_index(drop=True)

    def note_pairs(self, vocabulary: Vocabulary, max_length: int) -> tuple[np.ndarray, list[Tokens]]:
        """Return the shard rows and code sets of the notes that had no codes, as `tasks.pairs` does."""
        return vocabulary.code_sets(self._silver_icd10(), "row", max_length)

    def sentence_pairs(self, vocabulary: Vocabulary, max_length: int) -> tuple[pd.Series, list[Tokens]]:
        """Return the token ids and the code sets of the sentences that have a code in the vocabulary."""
        each = self.sentences[["row", "labels"]].explode("labels").reset_index(names="place")
        each = each.merge(self.codes, left_on=["row", "labels"], right_on=["row", "label"]).explode("icd10")
        places, code_sets = vocabulary.code_sets(each, "place", max_length)
        return self.sentences["token_ids"].loc[places], code_sets

    def added_to(
        self, notes: Notes, code_sets: list[Tokens], vocabulary: Vocabulary, max_length: int
    ) -> tuple[Sequence[Tokens], list[Tokens], int]:
        """Return gold pairs, then the silver notes, then the sentences; and how many sentences there are."""
        rows, of_notes = self.note_pairs(vocabulary, max_length)
        sentences, of_sentences = self.sentence_pairs(vocabulary, max_length)
        texts = NotesThenSentences(notes.shards, np.r_[notes.rows, rows], sentences, notes.encoder)
        return texts, code_sets + of_notes + of_sentences, len(sentences)

    def labels(self) -> pd.DataFrame:
        """Return each label's description, and the number of notes that have it."""
        return self.codes.groupby("label").agg(description=("description", "first"), notes=("row", "size"))

    def _silver_icd10(self) -> pd.DataFrame:
        return self.codes.loc[~self.codes["is_gold"], ["row", "icd10"]].explode("icd10").dropna()


class NotesThenSentences(Sequence[Tokens]):
    """Some rows of the shards and then some sentences, each framed for an encoder on demand."""

    def __init__(self, shards: Shards, rows: np.ndarray, sentences: pd.Series, encoder: Framing) -> None:
        self.shards = shards
        self.rows = rows
        self.sentences = sentences.tolist()
        self.encoder = encoder

    def __len__(self) -> int:
        return len(self.rows) + len(self.sentences)

    def __getitem__(self, index: int) -> Tokens:  # type: ignore[override]
        if index < len(self.rows):
            return self.encoder.frame(self.shards.token_ids(self.rows[index]))
        return self.encoder.frame(self.sentences[index - len(self.rows)])


def audit_counts(tables: Path, labelled: Iterable[str], taught: Iterable[str]) -> dict[str, int]:
    """Audit the notes that got silver codes, and those that their teacher learned from. Stop at a leak."""
    notes = cohort.read(tables, "notes", ["note_id", "patient_id"]).merge(cohort.read(tables, "splits"))
    silver, teacher = (notes.loc[notes["note_id"].isin(list(ids)), "split"] for ids in (labelled, taught))
    counts = {
        "silver_notes_checked": len(silver),
        "silver_notes_of_held_out_patients": int((silver != "train").sum()),
        "teacher_notes_checked": len(teacher),
        "teacher_notes_of_test_patients": int((teacher == "test").sum()),
    }
    audit.require_no_leak(counts, _LEAKS)
    return counts
