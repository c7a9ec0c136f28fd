"""Multi-label metrics. `gold` and `predicted` are boolean [notes, labels], `scores` are float.

A score of minus infinity says that the label was not ranked at all: if it is gold, it is a miss.
Nothing here sorts indices of a whole matrix, which at 9,000 labels would take most of the time.
"""

from collections.abc import Iterable, Sequence

import numpy as np

PRECISION_AT = (5, 8, 15)
RECALL_AT = (8, 15)
_LABELS_AT_ONCE = 256


def _ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    """Divide, taking a zero denominator as 1, so that 0 / 0 is 0."""
    return np.asarray(top / np.where(bottom == 0, 1, bottom))


def f1(hits: np.ndarray | int, positives: np.ndarray | int, calls: np.ndarray | int) -> np.ndarray:
    return _ratio(2 * hits, positives + calls)


def micro_f1(gold: np.ndarray, predicted: np.ndarray) -> float:
    return float(f1((gold & predicted).sum(), gold.sum(), predicted.sum()))


def macro_f1s(gold: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Return the three numbers that the literature calls macro-F1."""
    hits = (gold & predicted).sum(0)
    positives = gold.sum(0)
    calls = predicted.sum(0)
    each = f1(hits, positives, calls)
    precision = _ratio(hits, calls).mean()
    recall = _ratio(hits, positives).mean()
    return {
        "macro_f1": float(each.mean()),  # NoteContrast's: a label absent from the split scores 0
        "macro_f1_present": float(_ratio(each.sum(), (positives > 0).sum())),  # Edin's: it is left out
        "macro_f1_harmonic": float(_ratio(2 * precision * recall, precision + recall)),  # CAML's
    }


def has_auc(gold: np.ndarray) -> np.ndarray:
    """Return [labels]: whether each has the positive and the negative note that an AUC needs."""
    return np.logical_and(gold.any(0), ~gold.all(0))


def _auc(gold: np.ndarray, scores: np.ndarray) -> float:
    """Return the fraction of positive and negative pairs that are in the right order; a tie counts half."""
    ascending = np.sort(scores, axis=None)
    of_gold = scores[gold]
    positives = len(of_gold)
    negatives = scores.size - len(of_gold)
    if not (positives and negatives):
        return float("nan")
    left, right = ascending.searchsorted(of_gold, "left"), ascending.searchsorted(of_gold, "right")
    below = (left.sum() + right.sum()) / 2
    return float((below - positives**2 / 2) / positives / negatives)


def aucs(gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    defined = np.flatnonzero(has_auc(gold))
    each = []
    for start in range(0, len(defined), _LABELS_AT_ONCE):  # one column at a time would miss the cache
        block = defined[start : start + _LABELS_AT_ONCE]
        each += list(map(_auc, gold.take(block, axis=1).T, scores.take(block, axis=1).T))
    return {"micro_auc": _auc(gold, scores), "macro_auc": float(np.mean(each)) if each else float("nan")}


def best_threshold(gold: np.ndarray, scores: np.ndarray) -> float:
    """Return the one cut, for all labels, at which `scores >= cut` has the best micro-F1. Call it on dev."""
    ascending = np.sort(scores, axis=None)
    of_gold = np.sort(scores[gold])
    cuts = np.unique(of_gold[of_gold > -np.inf])[::-1]  # a cut at a negative's score only adds false calls
    if not len(cuts):
        return float(ascending[-1])
    hits = len(of_gold) - of_gold.searchsorted(cuts)
    calls = scores.size - ascending.searchsorted(cuts)
    return float(cuts[np.argmax(f1(hits, len(of_gold), calls))])


def floored_threshold(gold: np.ndarray, scores: np.ndarray, least: float) -> float:
    """Return the best threshold among those of `least` or more."""
    return max(least, best_threshold(gold, np.where(scores >= least, scores, -np.inf)))


def gold_ranks(gold: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Return each note's gold labels' ranks from 1, ascending. An unranked label's is infinite.

    Of two labels with one score, the earlier column ranks first.
    """
    ranks = []
    for truth, row in zip(gold, scores, strict=True):
        places = [
            np.count_nonzero(row[:label] >= row[label]) + 1 + np.count_nonzero(row[label:] > row[label])
            if row[label] > -np.inf
            else np.inf
            for label in np.flatnonzero(truth)
        ]
        ranks.append(np.sort(np.array(places, float)))
    return ranks


def average_precisions(ranks: Sequence[np.ndarray]) -> np.ndarray:
    """Return each note's average precision, which is zero for a note with no gold label."""
    return np.array([(np.arange(1, len(row) + 1) / row).sum() / max(1, len(row)) for row in ranks])


def ranks_of_hits(hits: Iterable[np.ndarray], gold_counts: Iterable[int]) -> list[np.ndarray]:
    """Return what `gold_ranks` does, from whether each of a note's ranked labels is gold, best first."""
    rows = zip(hits, gold_counts, strict=True)
    return [np.r_[np.flatnonzero(row) + 1, [np.inf] * (count - row.sum())] for row, count in rows]


def dev_metrics(gold: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Return the mean of micro and macro AUC, by which the paper chooses a checkpoint, and the best F1."""
    auc = float(np.nanmean(list(aucs(gold, scores).values())))
    return {"auc": auc, "micro_f1": micro_f1(gold, scores >= best_threshold(gold, scores))}


def _hits_at(ranks: Sequence[np.ndarray], k: int) -> np.ndarray:
    return np.array([row.searchsorted(k, "right") for row in ranks])


def evaluate(
    gold: np.ndarray, scores: np.ndarray, threshold: float, seen: np.ndarray | None = None
) -> dict[str, float]:
    """Return every metric. `seen` marks the labels that occur in training, and adds the open-set metrics.

    Columns past the end of `seen` hold codes that are no label of the task. Calling one is a mistake like any
    other, but it has no part in the means over labels, nor in AUC.
    """
    predicted = scores >= threshold
    ranks = gold_ranks(gold, scores)
    counts = gold.sum(1)
    labels = np.s_[:, : None if seen is None else len(seen)]
    recall_at = RECALL_AT if seen is None else (*RECALL_AT, 300)
    values = {
        "micro_f1": micro_f1(gold, predicted),
        **macro_f1s(gold[labels], predicted[labels]),
        **aucs(gold[labels], scores[labels]),
        **{f"p_at_{k}": float(_hits_at(ranks, k).mean() / k) for k in PRECISION_AT},
        **{f"r_at_{k}": float(_ratio(_hits_at(ranks, k), counts).mean()) for k in recall_at},
        "map": float(average_precisions(ranks).mean()),
    }
    return values if seen is None else values | _subset_maps(gold, scores, seen)


def _subset_maps(gold: np.ndarray, scores: np.ndarray, seen: np.ndarray) -> dict[str, float]:
    """Return MAP among only the seen labels, and only the unseen, over the notes that have one, if any."""
    seen = np.pad(seen, (0, gold.shape[1] - len(seen)))
    values = {}
    for name, labels in {"map_seen": seen, "map_unseen": ~seen}.items():
        ranks = gold_ranks(gold.compress(labels, axis=1), scores.compress(labels, axis=1))
        if ranks := [row for row in ranks if len(row)]:
            values[name] = float(average_precisions(ranks).mean())
    return values


def precisions_among(gold: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each note's average precision where only some labels are ranked, or NaN if it has none of them.

    `labels` marks them among the first columns.
    """
    columns = np.flatnonzero(labels)
    precisions = average_precisions(gold_ranks(gold[:, columns], scores[:, columns]))
    return np.where(gold[:, columns].any(1), precisions, np.nan)


def _codes_by_note(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    notes: dict[str, dict[str, None]] = {}
    for note, code in pairs:
        notes.setdefault(note, {})[code] = None
    return {note: list(codes) for note, codes in notes.items()}


def score_ranking(gold: Sequence[tuple[str, str]], ranked: Sequence[tuple[str, str]]) -> dict[str, float]:
    """Score (note, code) rows, best first within a note. Every gold note counts, and no other."""
    gold_codes = _codes_by_note(gold)
    ranked_codes = _codes_by_note(ranked)
    hits = {note: np.isin(ranked_codes.get(note, []), codes) for note, codes in gold_codes.items()}
    found = sum(int(row.sum()) for row in hits.values())
    calls = sum(map(len, hits.values()))
    positives = sum(map(len, gold_codes.values()))
    ranks = ranks_of_hits(hits.values(), map(len, gold_codes.values()))
    return {
        "map": float(average_precisions(ranks).mean()),
        "micro_precision": float(_ratio(found, calls)),
        "micro_recall": found / positives,
        "micro_f1": 2 * found / (calls + positives),
    }
