"""The blend: a weighted sum of the retriever's score and a re-ranker's, used only if it helps on dev."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from nclib.coder.calibration import under_ceiling

if TYPE_CHECKING:  # a finished coder only applies a blend, and need not wait for SciPy
    from scipy.sparse import csr_array

    from nclib.evaluation.rankings import Ranking

STANDARD_ERRORS = 2  # by which dev's MAP must rise, over its notes, for a re-ranker to be kept


def _log_probability(logits: np.ndarray) -> np.ndarray:
    return -np.logaddexp(0, -logits)


def _is_candidate(ranking: Ranking) -> np.ndarray:
    return ranking.places >= 0


@dataclass(frozen=True)
class Blend:
    """The weights of the sum. `first` is the retriever's, and by default it alone counts."""

    first: float = 1.0
    reranker: float = 0.0
    bias: float = 0.0

    def apply(self, first: np.ndarray, logits: np.ndarray, is_demoted: np.ndarray) -> np.ndarray:
        """Blend one note's scores. As a log probability, the re-ranker can lower a score more than raise it.

        The sum could lift a code that the retriever demoted as negated, so such a code is demoted again.
        """
        summed = self.first * first + self.reranker * _log_probability(logits) + self.bias
        return under_ceiling(summed.astype(np.float32), is_demoted)

    def rerank(self, first: Ranking, logits: np.ndarray, is_demoted: np.ndarray | None = None) -> Ranking:
        """Blend all notes' scores. `logits` and `is_demoted` are [notes, depth], in the order of `first`."""
        if not self.reranker:
            return first
        if is_demoted is None:
            is_demoted = np.zeros(logits.shape, bool)
        scores = first.scores.copy()
        for note, kept in enumerate(_is_candidate(first)):
            scores[note, kept] = self.apply(scores[note, kept], logits[note, kept], is_demoted[note, kept])
        return replace(first, scores=scores).untied()


def reranker_logits(first: Ranking, reranked: Ranking, depth: int | None) -> np.ndarray:
    """Return the re-ranker's logits in the retriever's order. An unread candidate gets the note's lowest."""
    logits = reranked.scores_of(first)
    return np.maximum(logits, logits[:, :depth].min(1, keepdims=True))


def fit(
    first: Ranking, logits: np.ndarray, positives: csr_array, is_demoted: np.ndarray | None = None
) -> tuple[Blend, dict[str, float]]:
    """Fit a blend on dev. Also return what the best blend would add to MAP, with its standard error."""
    from sklearn.linear_model import LogisticRegression  # takes seconds, and only fitting needs it

    kept = _is_candidate(first)
    hits = first.hits(positives)[kept]
    blend = Blend()
    if hits.any() and not hits.all():
        scores = np.c_[first.scores[kept], _log_probability(logits[kept])].astype(float)
        fitted = LogisticRegression(C=100, solver="newton-cholesky").fit(scores, hits)
        blend = Blend(*np.r_[fitted.coef_[0], fitted.intercept_].tolist())
    blended = blend.rerank(first, logits, is_demoted)
    gains = blended.average_precisions(positives) - first.average_precisions(positives)
    gain = float(gains.mean())
    error = float(gains.std() / np.sqrt(len(gains)))
    helps = blend.reranker > 0 and gain > STANDARD_ERRORS * error
    return blend if helps else Blend(), {"dev_map_gain": gain, "standard_error": error}
