"""Multi-label metrics. `gold` and `predicted` are boolean [notes, labels], `scores` are float."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import rankdata

PRECISION_AT = (5, 8, 15)
RECALL_AT = (8, 15)


def _ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """Zero where the bottom is."""
    return np.asarray(top / np.where(bottom == 0, 1, bottom))


def micro_f1(gold: np.ndarray, predicted: np.ndarray) -> float:
    return float(_ratio(2 * (gold & predicted).sum(), gold.sum() + predicted.sum()))


def macro_f1s(gold: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """The three numbers that the literature calls macro-F1."""
    hits, positives, calls = (gold & predicted).sum(0), gold.sum(0), predicted.sum(0)
    f1 = _ratio(2 * hits, positives + calls)
    precision, recall = _ratio(hits, calls).mean(), _ratio(hits, positives).mean()
    return {
        "macro_f1": float(f1.mean()),  # NoteContrast's: a label absent from the split scores 0
        "macro_f1_present": float(_ratio(f1.sum(), (positives > 0).sum())),  # Edin's: it is left out
        "macro_f1_harmonic": float(_ratio(2 * precision * recall, precision + recall)),  # CAML's
    }


def has_auc(gold: np.ndarray) -> np.ndarray:
    """[labels]: an AUC needs a positive and a negative note."""
    return np.logical_and(gold.any(0), ~gold.all(0))


def _mean_auc(gold: np.ndarray, scores: np.ndarray) -> float:
    defined = has_auc(gold)
    if not defined.any():
        return float("nan")
    gold, places = gold[:, defined], rankdata(scores[:, defined].astype(float), axis=0)
    positives, negatives = gold.sum(0), (~gold).sum(0)
    return float(np.mean(((places * gold).sum(0) - positives * (positives + 1) / 2) / positives / negatives))


def aucs(gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    return {
        "micro_auc": _mean_auc(gold.reshape(-1, 1), scores.reshape(-1, 1)),
        "macro_auc": _mean_auc(gold, scores),
    }


def best_threshold(gold: np.ndarray, scores: np.ndarray) -> float:
    """The one cut, for all labels, at which `scores >= cut` has the highest micro-F1. Give it dev."""
    order = np.argsort(-scores, axis=None, kind="stable")
    descending = scores.ravel()[order]
    f1 = 2 * gold.ravel()[order].cumsum() / (gold.sum() + np.arange(1, gold.size + 1))
    ends_a_tie = np.r_[descending[:-1] > descending[1:], True]
    return float(descending[np.argmax(np.where(ends_a_tie, f1, -1))])


def _average_precision(hits: np.ndarray, gold_count: np.ndarray | int) -> np.ndarray:
    """`hits` is in rank order along its last axis. A gold code that is not ranked adds nothing."""
    precision = hits.cumsum(-1) / np.arange(1, hits.shape[-1] + 1)
    return _ratio((precision * hits).sum(-1), gold_count)


def evaluate(gold: np.ndarray, scores: np.ndarray, threshold: float) -> dict[str, float]:
    predicted = scores >= threshold
    hits = np.take_along_axis(gold, np.argsort(-scores, axis=1, kind="stable"), axis=1)
    return {
        "micro_f1": micro_f1(gold, predicted),
        **macro_f1s(gold, predicted),
        **aucs(gold, scores),
        **{f"p_at_{k}": float(hits[:, :k].sum(1).mean() / k) for k in PRECISION_AT},
        **{f"r_at_{k}": float(_ratio(hits[:, :k].sum(1), gold.sum(1)).mean()) for k in RECALL_AT},
        "map": float(_average_precision(hits, gold.sum(1)).mean()),
    }


def _codes_by_note(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    notes: dict[str, dict[str, None]] = {}
    for note, code in pairs:
        notes.setdefault(note, {})[code] = None
    return {note: list(codes) for note, codes in notes.items()}


def score_ranking(gold: Sequence[tuple[str, str]], ranked: Sequence[tuple[str, str]]) -> dict[str, float]:
    """From (note, code) rows, best first within a note. Every gold note counts, and no other."""
    gold_codes, ranked_codes = _codes_by_note(gold), _codes_by_note(ranked)
    hits = {note: np.isin(ranked_codes.get(note, []), codes) for note, codes in gold_codes.items()}
    found, calls = sum(int(row.sum()) for row in hits.values()), sum(map(len, hits.values()))
    positives = sum(map(len, gold_codes.values()))
    return {
        "map": float(
            np.mean([_average_precision(hits[note], len(codes)) for note, codes in gold_codes.items()])
        ),
        "micro_precision": float(_ratio(found, calls)),
        "micro_recall": found / positives,
        "micro_f1": 2 * found / (calls + positives),
    }
