"""The teacher: a span matcher and its calibrator, which turn training patients' notes into silver pairs."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from nclib.coder import corpus
from nclib.coder.calibration import Calibrator
from nclib.coder.signals import Signals
from nclib.coder.span_vectors import SpanVectors
from nclib.data import cohort
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation.rankings import gold_by_note
from nclib.intake import gem
from nclib.models import devices
from nclib.silver.pairs import SilverPairs
from nclib.system import logs
from nclib.workbook.prepared import Prepared

log = logging.getLogger(__name__)

HELD_WITHIN = 0.05  # in cosine: a sentence holds a code if it matches nearly as well as the best one
_NOTES_AT_ONCE = 2000  # whose text is in memory


@dataclass(frozen=True)
class Labelled:
    """One note's codes, and the sentences that hold each."""

    sentences: list[np.ndarray]  # token ids
    codes: np.ndarray  # in the catalogue
    probabilities: np.ndarray  # [codes]
    holds: np.ndarray  # [codes, sentences], bool


@dataclass(frozen=True)
class Teacher:
    signals: Signals
    calibrator: Calibrator
    threshold: float

    @devices.plain_errors()
    def label(self, spans: SpanVectors, gold: np.ndarray | None = None) -> Labelled:
        """Find a note's codes and their sentences, or only the sentences of its `gold` codes."""
        note = spans.note
        if gold is None:
            found = self.signals.of_spans(spans)
            probabilities = expit(self.calibrator.logits(found.signals))
            kept = probabilities >= self.threshold
            codes = found.codes[kept]
            probabilities = probabilities[kept]
            cosines = np.full((len(codes), len(note.passages)), -np.inf, np.float32)
            np.put_along_axis(cosines, note.passage[found.spans[kept]], found.cosines[kept], 1)
        else:
            codes = gold
            probabilities = np.ones(len(gold), np.float32)
            cosines = self._cosines(spans, gold)
        holds = cosines >= cosines.max(1, keepdims=True) - HELD_WITHIN
        return Labelled([passage.ids[1:-1] for passage in note.passages], codes, probabilities, holds)

    def _cosines(self, spans: SpanVectors, codes: np.ndarray) -> np.ndarray:
        """Return [codes, sentences]: the best cosine of any of a code's names with any span of a sentence."""
        best = self.signals.index.code_cosines(spans.joined(), codes)
        return np.maximum.reduceat(best, np.unique(spans.note.passage, return_index=True)[1], axis=1)


def choose_notes(index: pd.DataFrame, task: Task, most: int, seed: int) -> pd.DataFrame:
    """Sample the training patients' notes, coded and not. `gold` has a note's codes, or None."""
    gold = dict(zip(task.rows("train"), gold_by_note(task.positives["train"]), strict=True))
    notes = index.loc[(index["split"] == "train") & (index["length"] > 0), ["note_id"]]
    notes["gold"] = [codes if len(codes := gold.get(row, ())) else None for row in notes.index]
    shuffled = notes.iloc[np.random.default_rng(seed).permutation(len(notes))]
    return shuffled.groupby(shuffled["gold"].isna()).head(most).sort_index()


def silver_pairs(teacher: Teacher, notes: pd.DataFrame, data: Prepared, seed: int) -> SilverPairs:
    """Label the notes that `choose_notes` gave. An ICD-9 code gets a seeded draw of its ICD-10 targets."""
    catalogue, codes, sentences = teacher.signals.catalogue.codes, [], []
    mapping = data.icd9_mapping
    labels, descriptions = catalogue.index.to_numpy(), catalogue["description"].to_numpy()
    for number, (found, (row, note_id, gold)) in enumerate(
        zip(_labelled(teacher, data.folder, notes), notes.itertuples(), strict=True), 1
    ):
        log.log(logs.COUNT, f"labelling note {number:,} of {len(notes):,}")
        if not found:
            continue
        rng = np.random.default_rng([seed, row])
        for code, probability in zip(found.codes, found.probabilities, strict=True):
            targets = gem.alternatives(labels[code], mapping, data.system) or [()]
            icd10 = list(targets[rng.integers(len(targets))])
            codes.append(
                (row, note_id, labels[code], descriptions[code], icd10, probability, gold is not None)
            )
        for token_ids, holds in zip(found.sentences, found.holds.T, strict=True):
            if holds.any():
                sentences.append((row, token_ids.astype(np.int32), list(labels[found.codes[holds]])))
    if not sentences:
        raise UserError("silver.enabled: the teacher found no code in any training note")
    return SilverPairs(
        pd.DataFrame(
            codes, columns=["row", "note_id", "label", "description", "icd10", "probability", "is_gold"]
        ),
        pd.DataFrame(sentences, columns=["row", "token_ids", "labels"]),
    )


def _labelled(teacher: Teacher, tables: Path, notes: pd.DataFrame) -> Iterator[Labelled | None]:
    def of(some: pd.DataFrame) -> Iterator[Labelled | None]:
        texts = cohort.texts(tables, some["note_id"], lines=True).tolist()
        gold = some["gold"].tolist()
        return corpus.each(teacher.signals.index, texts, lambda n, spans: teacher.label(spans, gold[n]))

    for start in range(0, len(notes), _NOTES_AT_ONCE):
        yield from of(notes.iloc[start : start + _NOTES_AT_ONCE])
