import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from conftest import gradients, random_note, tiny_notes

from nclib import params
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker
from nclib.silver.cloze import Cloze
from nclib.train.steps import Batch

NAMES = ["Fever", "Cough, dry", "Cough, wet", "Rash, unspecified", "Gout", "Anemia", "Asthma", "Pain"]
LABELS = pd.DataFrame({"description": NAMES, "notes": [81, 1, 1, 1, 16, 1, 1, 1]})


def cloze(budget=1000, **settings):
    """Two notes, and two sentences of the first."""
    model = Reranker(tiny_notes(), "linear")
    texts = [random_note(model.encoder, length, length) for length in (40, 30, 9, 8)]
    own = [np.array(codes) for codes in ([1, 2, 3], [0], [1, 2], [3])]
    settings = params.Cloze(**{"slots": 6, "sentences": 2, "sentence_negatives": 2} | settings)
    return Cloze(model, texts, own, [*own[:2], own[0], own[0]], LABELS, settings, budget, sentences=2)


@pytest.mark.parametrize("budget", [1000, 20])
def test_the_loss_is_that_of_the_prompt_head_that_takes_it_over(budget):
    objective, batch, logits, answers = cloze(budget), Batch([0, 1], seed=3), [], []
    for index, text in enumerate(objective.texts):
        asked, is_own = objective.question(index, batch.rng(index))
        head = PromptHead(objective.model.encoder, [NAMES[code] for code in asked], "linear")
        head.take_head(objective.model)
        logits.append(head([text])[0])
        answers.append(torch.tensor(is_own).float())
    plain = F.binary_cross_entropy_with_logits(torch.cat(logits), torch.cat(answers))
    assert [len(each) for each in answers] == [6, 6, 4, 3]
    assert gradients(objective, batch)[0] == pytest.approx(plain.item(), rel=1e-4)


def test_wrong_codes_are_drawn_by_frequency_and_never_from_the_sentences_note():
    objective, rng = cloze(sentence_negatives=1), np.random.default_rng(0)
    questions = [objective.question(3, rng) for _ in range(2000)]
    assert all(asked[is_own].tolist() == [3] for asked, is_own in questions)
    assert {tuple(is_own) for _, is_own in questions} == {(True, False), (False, True)}
    drawn = np.bincount([asked[~is_own].item() for asked, is_own in questions]) / 2000
    np.testing.assert_allclose(drawn, np.array([27, 0, 0, 0, 8, 1, 1, 1]) / 38, atol=0.03)
    assert not drawn[1:4].any()


def test_the_sentences_of_a_batch_fall_to_none():
    objective = cloze(steps=4)
    chunked = [objective.prepare(Batch([0], seed=0, number=number))[0] for number in (0, 2, 4)]
    assert [sum(len(inputs.notes) for inputs, _ in each) for each in chunked] == [3, 2, 1]


def test_a_note_is_asked_about_no_more_codes_than_it_has_slots_or_than_there_are():
    rng = np.random.default_rng(0)
    asked, is_own = cloze(slots=4).question(0, rng)
    assert len(asked) == 4 and is_own.sum() == 2 and not np.isin(asked[~is_own], [1, 2, 3]).any()
    assert sorted(cloze(slots=50).question(0, rng)[0]) == list(range(8))
