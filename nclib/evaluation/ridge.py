"""TF-IDF for the task full: ridge regression to all the training codes at once, as baseline or retriever.

One matrix factorisation serves every label, and a fold is left out by subtracting its sums.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

from nclib.data.tasks import Task
from nclib.evaluation.rankings import Ranking
from nclib.settings import Ridge

log = logging.getLogger(__name__)

PENALTIES = (0.3, 1.0, 3.0)
_NOTES_AT_ONCE = 4096


def _counts(notes: Iterable[np.ndarray]) -> csr_array:
    ids = []
    counts = []
    for token_ids in notes:
        distinct, times = np.unique(token_ids, return_counts=True)
        ids.append(distinct.astype(np.int32))
        counts.append(times.astype(np.float32))
    ends = np.cumsum([0, *map(len, ids)], dtype=np.int32)
    return csr_array((np.concatenate(counts), np.concatenate(ids), ends))


def features(notes: Mapping[str, Iterable[np.ndarray]], terms: int) -> dict[str, csr_array]:
    """Return each split's [notes, terms] TF-IDF of the token ids that most training notes have."""
    counts = {split: _counts(token_ids) for split, token_ids in notes.items()}
    having = np.bincount(counts["train"].indices)
    kept = np.sort(np.argsort(-having, kind="stable")[: min(terms, np.count_nonzero(having))])
    for split, matrix in counts.items():
        matrix.resize(matrix.shape[0], len(having))
        counts[split] = matrix[:, kept]
    weighting = TfidfTransformer(sublinear_tf=True).fit(counts["train"])
    return {split: csr_array(weighting.transform(matrix, copy=False)) for split, matrix in counts.items()}


def _blocks(x: csr_array) -> Iterable[tuple[slice, np.ndarray]]:
    """Yield dense blocks of rows, each with a column of ones for the labels' base rates."""
    for start in range(0, x.shape[0], _NOTES_AT_ONCE):
        rows = slice(start, min(start + _NOTES_AT_ONCE, x.shape[0]))
        ones = np.ones((rows.stop - start, 1), np.float32)
        yield rows, sparse.hstack([x[rows], csr_array(ones)], "csr").toarray()


@dataclass
class Sums:
    """All that ridge regression needs to know of some notes."""

    gram: np.ndarray  # [terms + 1, terms + 1]
    cross: np.ndarray  # [labels, terms + 1]
    counts: np.ndarray  # [labels]

    @classmethod
    def of(cls, x: csr_array, y: csr_array) -> Self:
        width = x.shape[1] + 1
        gram = np.zeros((width, width), np.float32)
        cross = np.zeros((y.shape[1], width), np.float32)
        for rows, block in _blocks(x):
            gram += block.T @ block
            cross += y[rows].T @ block
        return cls(gram, cross, y.sum(0))

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(self.gram - other.gram, self.cross - other.cross, self.counts - other.counts)

    def weights(self, penalty: float) -> np.ndarray:
        """Solve the ridge regression, and return its [terms + 1, labels] weights."""
        gram = self.gram.copy()
        gram[np.diag_indices_from(gram)] += penalty
        factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factor, self.cross.T, check_finite=False)
        weights[-1, self.counts == 0] = -np.inf  # a label that none of these notes has is never ranked
        return weights


def best(x: csr_array, weights: np.ndarray, labels: pd.Index, depth: int) -> Ranking:
    scores = (block[:, :-1] @ weights[:-1] + weights[-1] for _, block in _blocks(x))
    parts = [Ranking.of_best(labels, block, depth) for block in scores]
    places = np.vstack([part.places for part in parts])
    return Ranking(labels, places, np.vstack([part.scores for part in parts]))


def _targets(task: Task) -> csr_array:
    return task.positives["train"][:, : task.seen.sum()].astype(np.float32)  # seen labels come first


def held_out(x: Mapping[str, csr_array], task: Task, depth: int) -> tuple[dict[str, Ranking], float, Sums]:
    """Return dev's and test's rankings, the penalty with the best recall on dev, and the training sums."""
    sums = Sums.of(x["train"], _targets(task))
    names = task.labels.index
    rankings = {}
    best_recall = -1.0
    chosen = PENALTIES[0]
    for penalty in PENALTIES:
        weights = sums.weights(penalty)
        dev = best(x["dev"], weights, names, depth)
        recall = dev.recalls(task.positives["dev"])[-1]
        log.info(f"penalty {penalty:g}, dev: recall {recall:.4f}")
        if recall > best_recall:
            best_recall = recall
            chosen = penalty
            rankings = {"dev": dev, "test": best(x["test"], weights, names, depth)}
    return rankings, chosen, sums


def candidates(
    x: Mapping[str, csr_array], task: Task, settings: Ridge, seed: int
) -> tuple[dict[str, Ranking], float]:
    """Return each split's candidates, and the penalty.

    A training note's candidates come from a fit without its patient, so they are no better than a test
    note's: the re-ranker would otherwise learn from lists that always hold the answer.
    """
    y = _targets(task)
    names = task.labels.index
    depth = settings.candidates
    rankings, chosen, sums = held_out(x, task, depth)
    folds = task.folds("train", settings.folds, seed)
    shape = len(folds), rankings["dev"].places.shape[1]
    train = Ranking(names, np.empty(shape, np.int32), np.empty(shape, np.float32))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        left_out = x["train"][rows]
        ranked = best(left_out, (sums - Sums.of(left_out, y[rows])).weights(chosen), names, depth)
        train.places[rows] = ranked.places
        train.scores[rows] = ranked.scores
        log.info(f"fold {fold + 1}/{settings.folds}")
    return {"train": train, **rankings}, chosen
