from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ranked import task_of
from scipy.sparse import csr_array
from sklearn.metrics import f1_score, label_ranking_average_precision_score

from nclib.data.tasks import Task
from nclib.evaluation import comparisons, metrics, results
from nclib.evaluation.rankings import Ranking
from nclib.report.variants import main_pairs
from nclib.workbook.model import Model

RNG = np.random.default_rng(0)
GOLD = RNG.random((120, 12)) < np.geomspace(0.5, 0.01, 12)
PATIENTS = np.arange(120) // 3
TASK = task_of({"test": GOLD}, {"test": PATIENTS})
GOOD, POOR = (signal * GOLD + RNG.normal(size=GOLD.shape) for signal in (4, 1))


def outcome(model, scores, seed=0):
    return comparisons.outcome(model, seed, GOLD, scores, 1.5)


def test_a_weighted_resample_scores_as_its_notes_written_out():
    weights = comparisons.resampled_notes(PATIENTS, 4, seed=0)
    assert (weights.sum(1) == 120).all() and (np.ptp(weights.reshape(5, 40, 3), axis=2) == 0).all()
    ours = comparisons.weighted_metrics(outcome("a", POOR), TASK.positives["test"], weights)
    for times, values in zip(weights.astype(int), ours.T, strict=True):
        plain = metrics.evaluate(GOLD.repeat(times, 0), POOR.repeat(times, 0), 1.5)
        assert list(values) == pytest.approx([plain[name] for name in comparisons.COMPARED])


def test_intervals_are_paired_and_are_of_the_mean_over_seeds():
    found = [outcome("poor", POOR), outcome("copy", POOR), outcome("mixed", GOOD), outcome("mixed", POOR, 1)]
    rows = comparisons.differences(TASK, found, seed=0).set_index(["model", "against", "metric"]).sort_index()
    assert not rows.loc["copy", "poor"][["difference", "low", "high"]].any(axis=None)
    for metric, row in rows.loc["mixed", "poor"].iterrows():
        good, poor = (metrics.evaluate(GOLD, scores, 1.5)[metric] for scores in (GOOD, POOR))
        assert 0 < row["low"] < row["difference"] < row["high"]
        assert row["difference"] == pytest.approx((good - poor) / 2)


def test_between_two_equally_good_models_most_intervals_hold_zero():
    held = []
    for seed in range(40):
        noise = np.random.default_rng(seed).normal(size=(2, *GOLD.shape))
        found = [outcome(name, 2 * GOLD + own) for name, own in zip("ab", noise, strict=True)]
        rows = comparisons.differences(TASK, found, seed, resamples=200)
        held.append((rows["low"] < 0) & (rows["high"] > 0))
    assert 0.85 < np.mean(held) < 1


def test_the_table_compares_each_model_with_the_baseline_and_with_its_step_before():
    models = [Model("notelm_4k"), Model("notecontrast_8k"), Model("notecontrast_8k_icd")]
    models += [Model("notecontrast_8k", from_top50=True), Model("tfidf")]
    names = [model.name for model in models]
    every_pair = comparisons.differences(TASK, [outcome(name, POOR) for name in names], 0, 2)
    rows = main_pairs(every_pair, dict(zip(names, models, strict=True)))
    steps = {(names[1], names[0]), (names[2], names[1]), (names[3], names[1])}
    assert set(zip(rows["model"], rows["against"], strict=True)) == steps | {(n, "tfidf") for n in names[:4]}


def test_f1_within_a_band_equals_scikit_learns():
    rows = comparisons.by_group(TASK, [outcome("a", POOR)]).set_index("group")
    rare = np.flatnonzero((GOLD.sum(0) > 0) & (GOLD.sum(0) < 10))
    assert rows.loc["1 to 9", "micro_f1"] == pytest.approx(
        f1_score(GOLD, POOR >= 1.5, labels=rare, average="micro")
    )
    assert set(rows.groupby("by")["gold"].sum()) == {GOLD.sum()}


def test_a_group_counts_wrong_calls_of_codes_that_no_note_has(tmp_path):
    names = pd.Index(["icd10cm:I10", "icd10cm:I50.9", "icd10cm:I21.9", "icd10cm:J18.9"])
    notes = pd.DataFrame({"note_id": ["a", "b"], "patient_id": ["a", "b"]})
    labels = pd.DataFrame({"training_notes": [5, 0]}, names[:2])
    task = Task("full", labels, {"test": notes}, {"test": csr_array(np.eye(2, dtype=bool))})
    scores = np.array([[9, 8, -1], [9, 8, 7]], np.float32)
    Ranking(names, np.array([[0, 2, 3], [1, 2, 3]]), scores).write(tmp_path, task, "test")
    found = comparisons.outcomes(task, [results.Scores("model", None, tmp_path, threshold=0.0)])
    f1s = comparisons.by_group(task, found).set_index("group")["micro_f1"]
    # Unseen: one hit among four calls. Circulatory: two hits among four calls.
    assert f1s.to_dict() == pytest.approx({"unseen": 2 / (1 + 4), "1 to 9": 1, "Circulatory": 4 / (2 + 4)})


def test_map_among_rare_labels_is_scikit_learns_on_those_labels_and_notes():
    is_rare = np.arange(12) >= 6
    has_rare = GOLD[:, is_rare].any(1)
    found = []
    for name, scores in {"good": GOOD, "poor": POOR}.items():
        ours = metrics.precisions_among(GOLD, scores, is_rare)
        theirs = label_ranking_average_precision_score(
            GOLD[has_rare][:, is_rare], scores[has_rare][:, is_rare]
        )
        assert (np.isfinite(ours) == has_rare).all() and np.nanmean(ours) == pytest.approx(theirs)
        found.append(replace(outcome(name, scores), rare_precisions=ours))
    gap = comparisons.rare_differences(TASK, found, seed=0).set_index("model").loc["good"]
    expected = np.nanmean(found[0].rare_precisions - found[1].rare_precisions)
    assert 0 < gap["low"] < gap["difference"] < gap["high"] and gap["difference"] == pytest.approx(expected)
