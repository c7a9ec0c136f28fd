"""Each note's best few hundred labels out of thousands: a retriever's candidates, or their new scores.

On disk a ranking is a table of `note_id`, `label` and `score`, with each note's rows together, best first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib.data import labels
from nclib.data.tasks import Task
from nclib.evaluation import metrics

NOTHING = -1


def gold_by_note(positives: csr_array) -> list[np.ndarray]:
    """Return each note's gold labels, as columns of [notes, labels]."""
    return np.split(positives.indices, positives.indptr[1:-1])


@dataclass(frozen=True)
class Ranking:
    labels: pd.Index  # the task's, and then any code that is ranked but that no note of the task has
    places: np.ndarray  # [notes, depth] in `labels`; a short row ends in NOTHING
    scores: np.ndarray  # [notes, depth]; minus infinity beside NOTHING

    @classmethod
    def from_rows(
        cls, names: pd.Index, note_count: int, notes: np.ndarray, places: np.ndarray, scores: np.ndarray
    ) -> Self:
        """Build a ranking from a row for each note and label, in the order of the notes."""
        counts = np.bincount(notes, minlength=note_count)
        cells = np.arange(max(1, counts.max())) < counts[:, None]
        nothing = np.full(cells.shape, NOTHING, np.int32)
        ranking = cls(names, nothing, np.full(cells.shape, -np.inf, np.float32))
        ranking.places[cells] = places
        ranking.scores[cells] = scores
        return ranking

    @classmethod
    def of_labels(cls, task: Task, note_count: int, rows: Sequence[tuple[int, str, float]]) -> Self:
        """Build a ranking from rows of note, label and score, whose labels need not be the task's."""
        notes, ranked, scores = map(np.array, zip(*rows, strict=True))
        names = task.labels.index.append(pd.Index(ranked).difference(task.labels.index))
        return cls.from_rows(names, note_count, notes, names.get_indexer(ranked), scores).untied()

    @classmethod
    def of_best(cls, names: pd.Index, scores: np.ndarray, depth: int) -> Self:
        """Keep each note's `depth` best of [notes, first labels of `names`]. Ties go to the earlier label."""
        depth = min(depth, scores.shape[1])
        top = np.sort(np.argpartition(scores, -depth, axis=1)[:, -depth:], axis=1)
        top, best = cls(names, top, np.take_along_axis(scores, top, 1))._in_order()
        return cls(names, np.where(best > -np.inf, top, NOTHING).astype(np.int32), best)

    @classmethod
    def read(cls, folder: Path, task: Task, split: str) -> Self:
        rows = pd.read_parquet(path(folder, split))
        note_ids = rows["note_id"].astype("category").cat
        ranked = rows["label"].astype("category").cat
        names = task.labels.index.append(ranked.categories.difference(task.labels.index))
        notes = pd.Index(task.notes[split]["note_id"]).get_indexer(note_ids.categories)[note_ids.codes]
        places = names.get_indexer(ranked.categories)[ranked.codes]
        return cls.from_rows(names, len(task.notes[split]), notes, places, rows["score"].to_numpy())

    def write(self, folder: Path, task: Task, split: str) -> None:
        places, scores = self._in_order()
        kept = places != NOTHING
        notes = np.arange(len(places), dtype=np.int32).repeat(kept.sum(1))
        table = {
            "note_id": pd.Categorical.from_codes(notes, task.notes[split]["note_id"]),
            "label": pd.Categorical.from_codes(places[kept], self.labels).remove_unused_categories(),
            "score": scores[kept],
        }
        pd.DataFrame(table).to_parquet(path(folder, split), index=False)

    def _in_order(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(-self.scores, axis=1, kind="stable")
        return np.take_along_axis(self.places, order, axis=1), np.take_along_axis(self.scores, order, axis=1)

    def untied(self) -> Self:
        """Sort best first and break ties, which would favour the task's labels: codes gold in some note."""
        places, scores = self._in_order()
        for column in range(1, scores.shape[1]):
            scores[:, column] = np.minimum(scores[:, column], np.nextafter(scores[:, column - 1], -np.inf))
        return replace(self, places=places, scores=scores)

    def among(self, rows: np.ndarray, note_count: int) -> Self:
        """Place these notes at `rows` of a larger ranking, whose other notes have no candidate."""
        kept = self.places != NOTHING
        notes = rows[kept.nonzero()[0]]
        return self.from_rows(self.labels, note_count, notes, self.places[kept], self.scores[kept])

    def head(self, depth: int | None) -> Self:
        return replace(self, places=self.places[:, :depth], scores=self.scores[:, :depth])

    def rescored(self, scores: np.ndarray) -> Self:
        """Return the same candidates with these [notes, depth] scores in place of their own."""
        return replace(self, scores=np.where(self.places == NOTHING, np.float32(-np.inf), scores))

    def with_head(self, head: Self) -> Self:
        """Give the first candidates the scores of `head`.

        The others keep their order, below every note's new scores, so that no threshold predicts them.
        """
        if head.places.shape == self.places.shape:
            return head
        scores = np.where(self.places == NOTHING, -np.inf, head.scores[head.places != NOTHING].min())
        scores[:, : head.scores.shape[1]] = head.scores
        return replace(self, scores=scores).untied()

    def scores_of(self, other: Self) -> np.ndarray:
        """Return these scores in the order of another ranking of the same candidates."""
        ours = np.argsort(self.places, axis=1)
        theirs = np.argsort(other.places, axis=1)
        scores = np.empty_like(self.scores)
        np.put_along_axis(scores, theirs, np.take_along_axis(self.scores, ours, axis=1), axis=1)
        return scores

    def average_precisions(self, positives: csr_array) -> np.ndarray:
        """Return each note's average precision. The ranking must be in order."""
        return metrics.average_precisions(metrics.ranks_of_hits(self.hits(positives), positives.sum(1)))

    def descriptions(self, task: Task) -> list[str]:
        others = (labels.describe(label, own=task.system) for label in self.labels[len(task.labels) :])
        return [*task.labels["description"], *others]

    def hits(self, positives: csr_array) -> np.ndarray:
        """Return [notes, depth]: whether each candidate is a gold label of its note."""
        hits = np.zeros(self.places.shape, bool)
        for note, gold in enumerate(gold_by_note(positives)):
            hits[note] = (self.places[note, :, None] == gold).any(1)
        return hits

    def recalls(self, positives: csr_array) -> np.ndarray:
        """Return [depth]: the mean fraction of a note's gold labels among its first 1, 2, ... candidates."""
        return (1 / np.maximum(1, positives.sum(1)) @ self.hits(positives)).cumsum() / len(self.places)

    def matrices(self, positives: csr_array) -> tuple[np.ndarray, np.ndarray]:
        """Return gold and scores as `metrics.evaluate` takes them.

        A note's codes from outside the task fill further columns from the left, so these are at most `depth`.
        """
        label_count = positives.shape[1]
        outside = self.places >= label_count
        columns = np.where(outside, label_count - 1 + outside.cumsum(1), self.places)
        scores = np.full((len(columns), label_count + outside.sum(1).max()), -np.inf, np.float32)
        kept = columns != NOTHING
        scores[kept.nonzero()[0], columns[kept]] = self.scores[kept]
        gold = np.zeros(scores.shape, bool)
        gold[positives.nonzero()] = True
        return gold, scores


def path(folder: Path, split: str) -> Path:
    return folder / f"ranking_{split}.parquet"
