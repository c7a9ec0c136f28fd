"""On the test split: is one model better than another, and on which labels?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib.data.tasks import Task
from nclib.evaluation import BASELINES, metrics, results
from nclib.evaluation.rankings import Ranking

RESAMPLES = 1000
COMPARED = ("micro_f1", "macro_f1", "map")
DIFFERENCES = ["task", "model", "against", "metric", "difference", "low", "high"]
BANDS = {"unseen": 0, "1 to 9": 1, "10 to 99": 10, "100 to 999": 100, "1,000 or more": 1000}  # training notes


@dataclass(frozen=True)
class Outcome:
    """What one model and seed did on each test note."""

    model: str
    seed: int | None
    calls: csr_array  # [notes, labels], and any further columns of codes from outside the task
    hits: csr_array  # [notes, labels]
    average_precisions: np.ndarray  # [notes]
    outside: Sequence[str] = ()  # a label for each call of a code from outside the task
    rare_precisions: np.ndarray | None = None  # [notes], in the task full; NaN for a note with no rare label


def outcome(model: str, seed: int | None, gold: np.ndarray, scores: np.ndarray, threshold: float) -> Outcome:
    called = scores >= threshold
    ranks = metrics.gold_ranks(gold, scores)
    precisions = metrics.average_precisions(ranks)
    return Outcome(model, seed, csr_array(called), csr_array(called & gold), precisions)


def outcomes(task: Task, scored: Iterable[results.Scores]) -> list[Outcome]:
    found = []
    for one in scored:
        gold, scores = results.gold_and_scores(one.folder, task, "test")
        found.append(outcome(one.model, one.seed, gold, scores, one.threshold))
        if task.is_full:
            ranking = Ranking.read(one.folder, task, "test")
            called = ranking.places[ranking.scores >= one.threshold]
            outside = list(ranking.labels[called[called >= len(task.labels)]])
            rare = metrics.precisions_among(gold, scores, task.is_rare)
            found[-1] = replace(found[-1], outside=outside, rare_precisions=rare)
    return found


def resampled_notes(patients: Sequence[str], resamples: int, seed: int) -> np.ndarray:
    """Return [1 + resamples, notes]: how often the bootstrap draws each note. Row 0 is the sample itself.

    Patients are drawn, each with all their notes: those of one patient are too alike to count apart.
    """
    numbers, distinct = pd.factorize(np.asarray(patients))
    chances = [1 / len(distinct)] * len(distinct)
    draws = np.random.default_rng(seed).multinomial(len(distinct), chances, resamples)
    return np.vstack([np.ones(len(numbers)), draws[:, numbers]]).astype(np.float32)


def weighted_metrics(one: Outcome, positives: csr_array, weights: np.ndarray) -> np.ndarray:
    """Return [COMPARED, samples]: each metric under each row of note weights."""
    width = positives.shape[1]
    hits, gold, calls = (weights @ counts for counts in (one.hits[:, :width], positives, one.calls))
    micro = metrics.f1(hits.sum(1, float), gold.sum(1, float), calls.sum(1, float))
    macro = metrics.f1(hits, gold, calls[:, :width]).mean(1, float)
    return np.stack([micro, macro, weights @ one.average_precisions / weights.sum(1)])


def resampled_means(
    task: Task, found: Sequence[Outcome], seed: int, resamples: int = RESAMPLES
) -> dict[str, np.ndarray]:
    """Return each model's mean over its seeds as [COMPARED, 1 + resamples]. `seed` fixes the resamples."""
    weights = resampled_notes(task.notes["test"]["patient_id"], resamples, seed)
    by_model: dict[str, list[np.ndarray]] = {}
    for one in sorted(found, key=lambda one: one.model not in BASELINES):
        by_model.setdefault(one.model, []).append(weighted_metrics(one, task.positives["test"], weights))
    return {model: np.mean(seeds, axis=0) for model, seeds in by_model.items()}


def intervals(gaps: np.ndarray, names: Sequence[str] = COMPARED) -> list[tuple[str, float, float, float]]:
    """Return each metric with its difference and 95% interval, from the gap between two `resampled_means`.

    A resample loses some rare labels, which pulls macro-F1 towards zero, so the resampled differences are
    shifted to have the sample's own as their mean.
    """
    bounds = gaps[:, 0] + np.percentile(gaps[:, 1:] - gaps[:, 1:].mean(1, keepdims=True), [2.5, 97.5], axis=1)
    return list(zip(names, gaps[:, 0], *bounds, strict=True))


def differences(task: Task, found: Sequence[Outcome], seed: int, resamples: int = RESAMPLES) -> pd.DataFrame:
    """Compare every two models: the difference of their means over seeds, with a 95% paired bootstrap CI.

    Both are scored on the same resamples. Thresholds stay as dev chose them, and seeds are not resampled.
    """
    means = resampled_means(task, found, seed, resamples)
    rows = []
    for against, model in combinations(means, 2):
        rows += [(task.name, model, against, *gap) for gap in intervals(means[model] - means[against])]
    return pd.DataFrame(rows, columns=DIFFERENCES)


def rare_differences(
    task: Task, found: Sequence[Outcome], seed: int, resamples: int = RESAMPLES
) -> pd.DataFrame:
    """Compare every two models of the task full in `map_rare`, over the test notes that have a rare label."""
    by_model: dict[str, list[np.ndarray]] = {}
    for one in found:
        if one.rare_precisions is not None and np.isfinite(one.rare_precisions).any():
            has_rare = np.isfinite(one.rare_precisions)
            by_model.setdefault(one.model, []).append(one.rare_precisions[has_rare])
    rows = []
    if by_model:
        weights = resampled_notes(task.notes["test"]["patient_id"][has_rare], resamples, seed)
        means = {
            model: weights @ np.mean(seeds, axis=0) / weights.sum(1) for model, seeds in by_model.items()
        }
        for against, model in permutations(means, 2):
            [gap] = intervals((means[model] - means[against])[None], ["map_rare"])
            rows.append((task.name, model, against, *gap))
    return pd.DataFrame(rows, columns=DIFFERENCES)


def share_a_test_set(one: Task, other: Task) -> bool:
    """Return whether two tasks ask the same test notes for the same labels, as a paired interval needs."""

    def questions(task: Task) -> tuple:
        notes, places = task.positives["test"].nonzero()
        gold = set(zip(notes.tolist(), task.labels.index[places], strict=True))
        asked = None if task.is_full else set(task.labels.index)
        return task.notes["test"][["note_id", "patient_id"]].to_numpy().tolist(), gold, asked

    return questions(one) == questions(other)


def band_numbers(training_notes: np.ndarray) -> np.ndarray:
    return np.searchsorted(list(BANDS.values()), training_notes, "right") - 1


def by_group(task: Task, found: Sequence[Outcome]) -> pd.DataFrame:
    """Return micro-F1 within each band of training frequency, and each chapter, that has a test code.

    A call of a code that no note has is a wrong call in its chapter, and among the unseen codes.
    """
    bands = band_numbers(task.labels["training_notes"].to_numpy())
    gold, width = task.positives["test"].sum(0), len(task.labels)
    chapters = np.array([task.chapter(label) for label in task.labels.index])
    commonest = pd.Series(gold).groupby(chapters).sum().sort_values(ascending=False, kind="stable").index
    groups = [("frequency", name, bands == place) for place, name in enumerate(BANDS)]
    groups += [("chapter", name, chapters == name) for name in commonest]
    rows = []
    for one in found:
        hits, calls = one.hits.sum(0)[:width], one.calls.sum(0)[:width]
        outside = Counter(map(task.chapter, one.outside)) + Counter(unseen=len(one.outside))
        for by, name, members in groups:
            if count := int(gold[members].sum()):
                f1 = float(metrics.f1(hits[members].sum(), count, calls[members].sum() + outside[name]))
                rows.append((task.name, one.model, one.seed, by, name, int(members.sum()), count, f1))
    return pd.DataFrame(rows, columns=["task", "model", "seed", "by", "group", "labels", "gold", "micro_f1"])
