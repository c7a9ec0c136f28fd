import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from nclib.evaluation import metrics

SEEDS = st.integers(0, 10_000)


def case(seed, tied=True):
    """Thirty notes and twenty labels; label 0 is on every other note and the last on none."""
    rng = np.random.default_rng(seed)
    gold = rng.random((30, 20)) < 0.2
    gold[:, 0], gold[:, -1] = np.arange(30) % 2, False
    scores = gold + rng.normal(size=gold.shape)
    return gold, scores.round(1) if tied else scores


@given(SEEDS)
def test_the_three_macro_f1s_and_micro_f1_equal_scikit_learns(seed):
    gold, scores = case(seed)
    predicted, present = scores >= 0.8, np.flatnonzero(gold.any(0))
    precision, recall, macro, _ = sk.precision_recall_fscore_support(
        gold, predicted, average="macro", zero_division=0
    )
    ours = metrics.evaluate(gold, scores, 0.8)
    assert ours["micro_f1"] == pytest.approx(sk.f1_score(gold, predicted, average="micro"))
    assert ours["macro_f1"] == pytest.approx(macro)
    assert ours["macro_f1_present"] == pytest.approx(
        sk.f1_score(gold, predicted, average="macro", labels=present)
    )
    assert ours["macro_f1_harmonic"] == pytest.approx(2 * precision * recall / (precision + recall))
    assert ours["macro_f1"] < min(ours["macro_f1_present"], ours["macro_f1_harmonic"])


@given(SEEDS)
def test_aucs_equal_scikit_learns_without_the_labels_that_have_none(seed):
    gold, scores = case(seed)
    kept = metrics.has_auc(gold)
    assert kept[0] and not kept[-1]
    assert metrics.aucs(gold, scores.astype(np.float32)) == pytest.approx(
        {
            "micro_auc": sk.roc_auc_score(gold, scores, average="micro"),
            "macro_auc": sk.roc_auc_score(gold[:, kept], scores[:, kept]),
        }
    )


@given(SEEDS)
def test_the_threshold_is_the_best_of_all_possible(seed):
    gold, scores = case(seed)
    best = max(metrics.micro_f1(gold, scores >= cut) for cut in np.unique(scores))
    assert metrics.micro_f1(gold, scores >= metrics.best_threshold(gold, scores)) == best


@given(SEEDS)
def test_map_equals_scikit_learns_and_that_of_the_written_ranking(seed):
    gold, scores = case(seed, tied=False)
    gold, scores = gold[gold.any(1)], scores[gold.any(1)]
    ours = metrics.evaluate(gold, scores, 0)["map"]
    assert ours == pytest.approx(sk.average_precision_score(gold, scores, average="samples"))
    gold_rows = [(str(note), str(label)) for note, label in np.argwhere(gold)]
    ranked = [(str(note), str(label)) for note, row in enumerate(scores) for label in np.argsort(-row)]
    assert metrics.score_ranking(gold_rows, ranked)["map"] == pytest.approx(ours)


def test_precision_and_recall_at_k():
    gold = np.zeros((2, 20), bool)
    gold[0, [0, 6, 14, 19]] = True
    values = metrics.evaluate(gold, np.tile(-np.arange(20.0), (2, 1)), 0)
    expected = {"p_at_5": 1 / 10, "p_at_8": 2 / 16, "p_at_15": 3 / 30, "r_at_8": 2 / 8, "r_at_15": 3 / 8}
    assert {name: values[name] for name in expected} == pytest.approx(expected)


def test_an_unanswered_note_scores_zero_and_an_unranked_code_is_a_miss():
    gold = [("a", "X"), ("a", "Y"), ("b", "X")]
    ranked = [("a", "Z"), ("a", "X"), ("a", "X"), ("background", "X")]
    assert metrics.score_ranking(gold, ranked) == pytest.approx(
        {"map": (1 / 2 / 2 + 0) / 2, "micro_precision": 1 / 2, "micro_recall": 1 / 3, "micro_f1": 2 / 5}
    )
    assert set(metrics.score_ranking(gold, []).values()) == {0}


@given(SEEDS)
def test_ranks_are_those_of_a_stable_sort(seed):
    gold, scores = case(seed)
    hits = np.take_along_axis(gold, np.argsort(-scores, axis=1, kind="stable"), axis=1)
    assert [list(own) for own in metrics.gold_ranks(gold, scores)] == [
        list(np.flatnonzero(h) + 1) for h in hits
    ]


@given(SEEDS)
def test_a_code_that_is_no_candidate_is_a_miss_in_every_metric(seed):
    gold, scores = case(seed, tied=False)
    gold, scores = gold[gold.any(1)], scores[gold.any(1)]
    proposed = np.random.default_rng(seed).random(gold.shape) < 0.3
    proposed[0] = False
    scores = np.where(proposed, scores, -np.inf)
    threshold = metrics.best_threshold(gold, scores)
    ours = metrics.evaluate(gold, scores, threshold, seen=np.ones(20, bool))
    gold_rows = [(str(note), str(label)) for note, label in np.argwhere(gold)]
    ranked = [
        (str(n), str(label))
        for n, row in enumerate(scores)
        for label in np.argsort(-row)
        if proposed[n, label]
    ]
    assert ours["map"] == pytest.approx(metrics.score_ranking(gold_rows, ranked)["map"]) == ours["map_seen"]
    assert ours["r_at_300"] == pytest.approx(((gold & proposed).sum(1) / gold.sum(1)).mean())
    assert ours["micro_auc"] == pytest.approx(sk.roc_auc_score(gold, scores.clip(-99), average="micro"))
    assert np.isfinite(threshold) and "map_unseen" not in ours


def test_seen_and_unseen_codes_are_ranked_apart_and_an_outside_code_is_only_a_wrong_call():
    gold = np.array([[1, 0, 1, 0], [0, 1, 0, 0]], bool)
    scores = np.array([[3, 1, 2, 4], [3, 2, -np.inf, -np.inf]])
    values = metrics.evaluate(gold, scores, 2, seen=np.array([True, True, False]))
    expected = {"map_seen": 3 / 4, "map_unseen": 1 / 2, "micro_f1": 6 / 8, "macro_f1": (2 / 3 + 1 + 1) / 3}
    assert {name: values[name] for name in expected} == pytest.approx(expected)
