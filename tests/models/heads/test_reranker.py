"""The re-ranker, and its objective on each note's candidates."""

import numpy as np
import pytest
import torch
from conftest import gradients, random_note, schedule, tiny_notes
from ranked import CANDIDATES, GOLD, PLACES

from nclib import params
from nclib.errors import UserError
from nclib.evaluation.rankings import NOTHING
from nclib.models.heads.reranker import Reranker
from nclib.objectives.multilabel import Reranking
from nclib.train.loop import fit
from nclib.train.steps import Batch

NAMES = ["Fever, unspecified", "Cough", "Low back pain", "Edema [MASK]", "Rash"]


def objective(slots=2, budget=1000, seed=0, head="linear"):
    model = Reranker(tiny_notes(128), head, slots)
    notes = [random_note(model.encoder, length, length) for length in (200, 9, 30, 20)]
    return Reranking(model, notes, PLACES, NAMES, CANDIDATES.hits(GOLD), budget, seed)


def test_300_candidates_are_six_prompts_of_50():
    defaults = params.Params(out=".")
    places = np.arange(defaults.retriever.candidates)[None]
    model = Reranker(tiny_notes(), "linear", defaults.rerank.slots)
    examples = Reranking(model, [random_note(model.encoder, 9)], places, ["a"] * 300, places < 2, 1, 0)
    prepared = examples.prepare(Batch(list(range(len(examples))), 0))
    assert [len(inputs.slots) for inputs, _, _ in prepared] == [50] * 6


@pytest.mark.parametrize("seed", range(3))
def test_each_score_and_target_is_of_its_own_candidate_however_they_are_shuffled(seed, monkeypatch):
    examples = objective(seed=seed, budget=150)
    model = examples.model
    last_tokens = np.array([name[-1] for name in examples.names])
    assert len(set(last_tokens)) == 5 and len(examples) == 3 + 2 + 0 + 2

    def token_before_the_slot(batch, slots):
        assert (batch.ids[slots] == model.encoder.mask_id).all() and max(batch.lengths) <= 128
        return torch.as_tensor(batch.ids[slots - 1])

    monkeypatch.setattr(model, "answer", token_before_the_slot)
    expected = np.where(PLACES == NOTHING, -np.inf, last_tokens[PLACES])
    np.testing.assert_array_equal(CANDIDATES.rescored(examples.predict()).scores, expected)
    asked_yes = [
        inputs.pack.ids[inputs.slots - 1][targets == 1]
        for inputs, targets, _ in examples.prepare(Batch([*range(7)], 0))
    ]
    assert sorted(np.concatenate(asked_yes)) == sorted(last_tokens[[0, 1, 2, 1]])  # no missed code is added


@pytest.mark.parametrize("head", ["linear", "verbaliser"])
def test_a_batch_in_chunks_has_the_gradients_of_the_whole(head):
    batch = Batch([6, 2, 0, 4], seed=0)
    whole, chunked = (gradients(objective(budget=budget, head=head), batch) for budget in (1000, 1))
    torch.testing.assert_close(whole, chunked, atol=1e-5, rtol=1e-3)


@pytest.mark.slow
def test_it_learns_its_candidates():
    examples = objective()
    fit(examples, schedule(100, 7), 0)
    assert ((examples.predict() > 0) == examples.targets).all()


def test_the_longest_possible_prompt_must_fit():
    with pytest.raises(UserError, match=r"rerank\.slots"):
        Reranker(tiny_notes(64), "linear", 3).names([*NAMES, "word " * 15, "term " * 15])
    Reranker(tiny_notes(64), "linear", 3, name_words=2).names([*NAMES, "word " * 15, "term " * 15])
