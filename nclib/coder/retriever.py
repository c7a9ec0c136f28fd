"""The retriever: it ranks a task's notes through an index and a calibrator, and measures each part on dev."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib import params
from nclib.coder import calibration, corpus
from nclib.coder.index import Index
from nclib.coder.phrases import Own
from nclib.coder.signals import COLUMNS, GROUPS, IS_NEGATED, Signals
from nclib.coder.span_vectors import SpanVectors
from nclib.data.tasks import Task
from nclib.evaluation import metrics
from nclib.evaluation.rankings import NOTHING, Ranking, gold_by_note

FOLDS = 4  # of dev, so that no dev note is scored by a calibrator that was fitted on its patient
MEASURES = ["map", "map_seen", "map_unseen", "r_at_300"]


class Listed(NamedTuple):
    """One note's shortlist. It is empty if the note has no word."""

    places: np.ndarray  # [depth], in the retriever's labels
    signals: np.ndarray  # [depth, COLUMNS]


class Retriever:
    def __init__(self, index: Index, task: Task, settings: params.Retriever, seed: int) -> None:
        self.signals = Signals(index)
        self.task = task
        self.settings = settings
        self.seed = seed
        codes = index.catalogue.codes.index
        self.labels = task.labels.index.append(codes.difference(task.labels.index))
        self._places = self.labels.get_indexer(codes)
        self._demotes = settings.denied == "demote"

    @property
    def least_threshold(self) -> float:
        """Return the threshold's floor. Data that codes negated findings would otherwise pull it lower."""
        return calibration.NEGATED_CEILING if self._demotes else -np.inf

    def shortlists(self, texts: Sequence[str], gold: csr_array | None = None) -> Iterator[Listed]:
        """Yield each note's shortlist. The span matcher's own notes come with their `gold`, in its order."""

        def listed(number: int, spans: SpanVectors) -> Listed:
            own = None if gold is None else Own(number, gold[[number]].indices)
            found = self.signals.of_spans(spans, self.settings.candidates, own)
            return Listed(self._places[found.codes], found.signals)

        empty = Listed(np.empty(0, int), np.empty((0, len(COLUMNS)), np.float32))
        return (note or empty for note in corpus.each(self.signals.index, texts, listed))

    def fit(self, dev: Sequence[Listed]) -> calibration.Calibrator:
        return calibration.fit([note.signals for note in dev], self._hits(dev), self.seed)

    def rank(self, notes: Iterable[Listed], fitted: calibration.Calibrator) -> Ranking:
        return self._ranking(((note, fitted.logits(note.signals)) for note in notes), self._demotes)

    def rank_dev(self, dev: Sequence[Listed]) -> Ranking:
        return self._ranking(zip(dev, self._held_out(dev), strict=True), self._demotes)

    def demotions(self, notes: Iterable[Listed], ranking: Ranking) -> np.ndarray:
        """Return [notes, depth]: whether each candidate of these notes' ranking was demoted as negated."""
        is_demoted = np.zeros(ranking.places.shape, bool)
        ours = self.labels.get_indexer(ranking.labels)
        if self._demotes:
            for row, note in enumerate(notes):
                negated = note.places[note.signals[:, IS_NEGATED] > 0]
                is_demoted[row] = np.isin(ours[ranking.places[row]], negated)
        return is_demoted & (ranking.places != NOTHING)

    def measure(self, dev: Ranking) -> dict[str, float]:
        gold, scores = dev.matrices(self.task.positives["dev"])
        values = metrics.evaluate(gold, scores, threshold=0, seen=self.task.seen)
        return {name: values[name] for name in MEASURES if name in values}

    def ablation(self, dev: Sequence[Listed]) -> pd.DataFrame:
        """Return dev's scores with one part changed at a time. No change needs another span matcher."""
        logits = self._held_out(dev)
        other = "learn" if self._demotes else "demote"
        variants = {"none": (logits, self._demotes)}
        variants[f"retriever.denied: {other}"] = logits, not self._demotes
        has_phrases = self.signals.catalogue.phrases is not None
        for group in (group for group in list(GROUPS)[1:] if has_phrases or group != "phrases"):
            variants[f"no signals of {group}"] = self._held_out(dev, GROUPS[group]), self._demotes
        variants["no calibrator"] = [note.signals[:, 0] for note in dev], self._demotes
        rows = {}
        for name, (scores, demotes) in variants.items():
            rows[name] = self.measure(self._ranking(zip(dev, scores, strict=True), demotes))
        return pd.DataFrame(rows).T.rename_axis("change")

    def _hits(self, dev: Sequence[Listed]) -> list[np.ndarray]:
        gold = gold_by_note(self.task.positives["dev"])
        return [np.isin(note.places, codes) for note, codes in zip(dev, gold, strict=True)]

    def _held_out(self, dev: Sequence[Listed], without: Collection[str] = ()) -> list[np.ndarray]:
        folds = self.task.folds("dev", FOLDS, self.seed)
        signals = [note.signals for note in dev]
        return calibration.held_out_logits(signals, self._hits(dev), folds, self.seed, without)

    def _ranking(self, scored: Iterable[tuple[Listed, np.ndarray]], demotes: bool) -> Ranking:
        places = []
        scores = []
        for note, logits in scored:
            logits = calibration.demoted(logits, note.signals) if demotes else logits
            best = np.argsort(-logits, kind="stable")[: self.settings.candidates]
            places.append(note.places[best])
            scores.append(logits[best])
        notes = np.arange(len(places)).repeat(list(map(len, places)))
        rows = notes, np.concatenate(places), np.concatenate(scores)
        return Ranking.from_rows(self.labels, len(places), *rows).untied()
