import numpy as np
import pytest
from ranked import task_of
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from nclib import params
from nclib.evaluation import baseline, ridge


def test_ridge_weights_equal_scikit_learns_also_with_a_fold_subtracted(monkeypatch):
    monkeypatch.setattr(ridge, "_NOTES_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    x, y = rng.random((40, 6), np.float32), (rng.random((40, 3)) < 0.4).astype(np.float32)
    sums = ridge.Sums.of(csr_array(x), csr_array(y)) - ridge.Sums.of(csr_array(x[:9]), csr_array(y[:9]))
    expected = Ridge(0.3, fit_intercept=False).fit(np.c_[x, np.ones(40)][9:], y[9:]).coef_.T
    np.testing.assert_allclose(sums.weights(0.3), expected, atol=1e-4)


def test_training_candidates_are_out_of_fold_and_no_unseen_code_is_ranked():
    """Word n names label n. Each patient's two notes also share a word, and a label that no word names."""
    rng = np.random.default_rng(0)
    words, gold, patients = {}, {}, {}
    for split, count in [("train", 80), ("dev", 20), ("test", 20)]:
        named, patients[split] = rng.integers(0, 5, count), np.arange(count) // 2
        private = 5 + patients[split] if split == "train" else np.full(count, 45)
        words[split] = list(np.c_[named, (100 if split == "train" else 200) + patients[split]])
        gold[split] = np.eye(46, dtype=bool)[named] | np.eye(46, dtype=bool)[private]
    task = task_of(gold, patients)
    rankings, _ = ridge.candidates(ridge.features(words, 100), task, params.Retriever(), seed=0)
    for split, ranking in rankings.items():
        recalls = ranking.recalls(task.positives[split])
        assert recalls[0] == pytest.approx(0.5) == recalls[-1], split


@pytest.mark.parametrize(
    ("informative", "limit", "method"),
    [("words", 999, "logistic"), ("words", 9, "ridge"), ("ids", 999, "ridge")],
)
def test_the_open_set_baseline_is_the_affordable_one_that_dev_prefers(
    monkeypatch, informative, limit, method
):
    """Only the words, or only the token ids, name a note's label."""
    monkeypatch.setattr(baseline, "LOGISTIC_UP_TO", limit)
    rng, splits = np.random.default_rng(0), ("train", "dev", "test")
    named, noise = ({split: rng.integers(0, 4, 30) for split in splits} for _ in range(2))
    task = task_of({s: np.eye(4, dtype=bool)[named[s]] for s in splits}, {s: np.arange(30) for s in splits})
    words, ids = (named, noise) if informative == "words" else (noise, named)
    rankings, chosen = baseline.open_set_scores(
        task,
        lambda s: [f"word{n}" for n in words[s]],
        {s: ids[s][:, None] for s in splits},
        params.Retriever(),
    )
    is_perfect = rankings["test"].average_precisions(task.positives["test"]).mean() == 1
    assert chosen.startswith(method) and is_perfect == (limit == 999)
