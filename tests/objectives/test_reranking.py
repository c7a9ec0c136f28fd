"""The task full: rankings, the built-in first stage, and the re-ranker."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import gradients, random_note, schedule, tiny_notes
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from nclib import params
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation import ridge
from nclib.evaluation.rankings import NOTHING, Ranking
from nclib.models.heads.reranker import Reranker, Reranking
from nclib.train.loop import fit
from nclib.train.steps import Batch

NAMES = ["Fever, unspecified", "Cough", "Low back pain", "Edema [MASK]", "Rash"]
LABELS = pd.Index([f"icd10cm:C0{number}" for number in range(5)])
PLACES = np.array([[4, 0, 1, 2, 3], [2, 1, 0, NOTHING, NOTHING], [NOTHING] * 5, [3, 4, 0, 1, NOTHING]])
CANDIDATES = Ranking(LABELS, PLACES, np.where(PLACES == NOTHING, -np.inf, -np.arange(5.0)).astype(np.float32))
GOLD = csr_array(np.array([[1, 0, 0], [0, 1, 1], [1, 0, 0], [0, 1, 1]], bool))  # C03 and C04 are on no note


def task_of(gold, patients=None, name="full"):
    """From split: [notes, labels]."""
    names = [f"icd10cm:C{number:02}" for number in range(gold["test"].shape[1])]
    counts = gold.get("train", gold["test"]).sum(0)
    labels = pd.DataFrame({"description": names, "training_notes": counts}, names)
    notes = {}
    for split, own in gold.items():
        ids = [str(number) for number in range(own.shape[0])]
        notes[split] = pd.DataFrame({"note_id": ids, "patient_id": (patients or {}).get(split, ids)})
    return Task(name, labels, notes, {split: csr_array(own) for split, own in gold.items()})


def objective(slots=2, budget=1000, seed=0, head="linear"):
    model = Reranker(tiny_notes(128), head, slots)
    notes = [random_note(model.encoder, length, length) for length in (200, 9, 30, 20)]
    return Reranking(model, notes, CANDIDATES, NAMES, GOLD, budget, seed)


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


def test_300_candidates_are_six_prompts_of_50():
    defaults, places = params.Params(out="."), np.arange(300)[None]
    model = Reranker(tiny_notes(), "linear", defaults.rerank.slots)
    ranking = Ranking(pd.RangeIndex(300), places[:, : defaults.retriever.candidates], -places)
    examples = Reranking(model, [random_note(model.encoder, 9)], ranking, ["a"] * 300, GOLD[:1], 1, 0)
    assert [len(slots) for _, slots, _, _ in examples.prepare(Batch(list(range(len(examples))), 0))] == [
        50
    ] * 6


@pytest.mark.parametrize("seed", range(3))
def test_pitfall_25_each_score_and_target_is_of_its_own_candidate_however_they_are_shuffled(
    seed, monkeypatch
):
    examples = objective(seed=seed, budget=150)
    model = examples.model
    last_tokens = np.array([name[-1] for name in examples.names])
    assert len(set(last_tokens)) == 5 and len(examples) == 3 + 2 + 0 + 2

    def token_before_the_slot(batch, slots):
        assert (batch.ids[slots] == model.encoder.mask_id).all() and max(batch.lengths) <= 128
        return torch.as_tensor(batch.ids[slots - 1])

    monkeypatch.setattr(model, "answer", token_before_the_slot)
    expected = np.where(PLACES == NOTHING, -np.inf, last_tokens[PLACES])
    np.testing.assert_array_equal(examples.predict().scores, expected)
    asked_yes = [
        batch.ids[slots - 1][targets == 1]
        for batch, slots, targets, _ in examples.prepare(Batch([*range(7)], 0))
    ]
    assert sorted(np.concatenate(asked_yes)) == sorted(last_tokens[[0, 1, 2, 1]])  # no missed code is added


@pytest.mark.parametrize("head", ["linear", "verbaliser"])
def test_a_batch_in_chunks_has_the_gradients_of_the_whole(head):
    batch = Batch([6, 2, 0, 4], seed=0)
    whole, chunked = (gradients(objective(budget=budget, head=head), batch) for budget in (1000, 1))
    torch.testing.assert_close(whole, chunked, atol=1e-5, rtol=1e-3)


def test_it_learns_its_candidates():
    examples = objective()
    fit(examples, schedule(100, 7), 0)
    assert ((examples.predict().scores > 0) == examples.targets).all()


def test_the_longest_possible_prompt_must_fit():
    with pytest.raises(UserError, match=r"rerank\.slots"):
        Reranker(tiny_notes(64), "linear", 3).names([*NAMES, "word " * 15, "term " * 15])
    Reranker(tiny_notes(64), "linear", 3, name_words=2).names([*NAMES, "word " * 15, "term " * 15])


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
        words[split] = list(np.c_[named, 100 * (1 + (split != "train")) + patients[split]])
        gold[split] = np.eye(46, dtype=bool)[named] | np.eye(46, dtype=bool)[private]
    task = task_of(gold, patients)
    rankings, _ = ridge.candidates(ridge.features(words, 100), task, params.Retriever(), seed=0)
    for split, ranking in rankings.items():
        recalls = ranking.recalls(task.positives[split])
        assert recalls[0] == pytest.approx(0.5) == recalls[-1], split
