"""The blend: a weighted sum of the retriever's score and a re-ranker's, used only if it helps on dev."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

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

    def apply(self, first: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Blend the scores. As a log probability, the re-ranker can lower a score more than raise it."""
        return (self.first * first + self.reranker * _log_probability(logits) + self.bias).astype(np.float32)

    def rerank(self, first: Ranking, logits: np.ndarray) -> Ranking:
        if not self.reranker:
            return first
        kept, scores = _is_candidate(first), first.scores.copy()
        scores[kept] = self.apply(scores[kept], logits[kept])
        return replace(first, scores=scores).untied()


def reranker_logits(first: Ranking, reranked: Ranking, depth: int | None) -> np.ndarray:
    """Return the re-ranker's logits in the retriever's order. An unread candidate gets the note's lowest."""
    logits = reranked.scores_of(first)
    return np.maximum(logits, logits[:, :depth].min(1, keepdims=True))


def fit(first: Ranking, logits: np.ndarray, positives: csr_array) -> tuple[Blend, dict[str, float]]:
    """Fit a blend on dev. Also return what the best blend would add to MAP, with its standard error."""
    from sklearn.linear_model import LogisticRegression  # a finished coder need not wait for it

    kept = _is_candidate(first)
    hits, blend = first.hits(positives)[kept], Blend()
    if hits.any() and not hits.all():
        scores = np.c_[first.scores[kept], _log_probability(logits[kept])].astype(float)
        fitted = LogisticRegression(C=100, solver="newton-cholesky").fit(scores, hits)
        blend = Blend(*np.r_[fitted.coef_[0], fitted.intercept_].tolist())
    gains = blend.rerank(first, logits).average_precisions(positives) - first.average_precisions(positives)
    gain, error = float(gains.mean()), float(gains.std() / np.sqrt(len(gains)))
    helps = blend.reranker > 0 and gain > STANDARD_ERRORS * error
    return blend if helps else Blend(), {"dev_map_gain": gain, "standard_error": error}
