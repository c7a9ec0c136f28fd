from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ranked import CANDIDATES, GOLD, LABELS, PLACES, task_of
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score

from nclib.evaluation import metrics
from nclib.evaluation.rankings import Ranking


def test_a_ranking_comes_back_from_disk_with_its_empty_note_and_its_outside_codes(tmp_path):
    task = task_of({"test": GOLD})
    CANDIDATES.write(tmp_path, task, "test")
    read = Ranking.read(tmp_path, task, "test")
    assert list(read.labels) == list(LABELS) and len(read.descriptions(task)) == 5
    np.testing.assert_array_equal(read.places, PLACES)
    gold, scores = read.matrices(GOLD)
    none = -np.inf
    assert scores.tolist() == [
        [-1, -2, -3, 0, -4],
        [-2, -1, 0, none, none],
        [none] * 5,
        [-2, -3, none, 0, -1],
    ]
    assert (gold[:, :3] == GOLD.toarray()).all() and not gold[:, 3:].any()
    assert read.recalls(GOLD).tolist() == pytest.approx([0.5 / 4, 2 / 4, 2 / 4, 2.5 / 4, 2.5 / 4])


def test_average_precisions_equal_those_of_the_metrics():
    expected = metrics.average_precisions(metrics.gold_ranks(*CANDIDATES.matrices(GOLD)))
    np.testing.assert_allclose(CANDIDATES.average_precisions(GOLD), expected)


@pytest.mark.parametrize("depth", [20, 6])
def test_average_precisions_equal_scikit_learns_times_the_fraction_of_gold_codes_that_are_ranked(depth):
    rng = np.random.default_rng(0)
    gold = rng.random((30, 20)) < 0.2
    scores = (gold + rng.normal(size=gold.shape)).astype(np.float32)
    expected = []
    for labels, row in zip(gold, scores, strict=True):
        top = np.argsort(-row)[:depth]
        found = labels[top].sum()
        expected.append(found and average_precision_score(labels[top], row[top]) * found / labels.sum())
    ranking = Ranking.of_best(pd.RangeIndex(20), scores, depth)
    np.testing.assert_allclose(ranking.average_precisions(csr_array(gold)), expected)


def test_ties_do_not_go_to_the_tasks_own_labels():
    tied = replace(CANDIDATES, scores=np.where(CANDIDATES.places < 0, -np.inf, 1).astype(np.float32))
    ranks = [metrics.gold_ranks(*one.matrices(GOLD))[0].tolist() for one in (tied, tied.untied())]
    assert ranks == [[1], [2]]


def test_a_ranking_of_some_notes_leaves_the_others_without_candidates():
    spread = CANDIDATES.among(np.array([0, 2, 3, 5]), 7)
    assert (spread.places[[0, 2, 3, 5]] == CANDIDATES.places).all() and (spread.places[[1, 4, 6]] < 0).all()
