"""Each objective can learn, and learns nothing from shuffled labels. These tell a poor score from a bug."""

import numpy as np
import pytest
import torch
from conftest import CODES, random_note, schedule, tiny_codes, tiny_dual, tiny_notes

from nclib.data.tokens import Tokens
from nclib.evaluation import metrics
from nclib.models.heads.prompt import PromptHead
from nclib.objectives import multilabel
from nclib.objectives.contrastive import Contrastive
from nclib.objectives.masked_lm import MaskedLM
from nclib.objectives.multilabel import MultiLabel
from nclib.train.loop import fit

BUDGET = 10_000
NAMES = ["ab", "cd", "ef", "gh"]
HEADS = [("linear", None), ("verbaliser", None), ("linear", 1)]


def topical_sequences(encoder, count, shuffled, seed):
    """Six tokens of one topic out of eight. Shuffling spreads the same tokens at random."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(encoder.ordinary_ids[-8:][np.arange(count) % 8], 6)
    rows = (rng.permutation(ids) if shuffled else ids).reshape(count, 6)
    return [Tokens(np.r_[0, row, 2], np.zeros(8), np.ones(8)) for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("make", [tiny_codes, tiny_notes])
def test_masked_lm_overfits_a_handful(make):
    encoder = make()
    objective = MaskedLM(encoder, topical_sequences(encoder, 8, False, 0), 0.2, BUDGET)
    fit(objective, schedule(200, 8, 1e-2), 0)
    assert objective.evaluate()["perplexity"] < 1.2


@pytest.mark.slow
@pytest.mark.parametrize("make", [tiny_codes, tiny_notes])
@pytest.mark.parametrize("shuffled", [False, True])
def test_masked_lm_is_at_chance_only_when_shuffled(make, shuffled):
    encoder = make()
    train, dev = (
        MaskedLM(encoder, topical_sequences(encoder, 400, shuffled, s), 0.2, BUDGET) for s in (0, 1)
    )
    fit(train, schedule(150, 32, 1e-2), 0)
    perplexity = dev.evaluate()["perplexity"]
    # Eight tokens; a little under eight is to be had from the fifth that are not replaced by a mask.
    assert 5.5 < perplexity < 10 if shuffled else perplexity < 1.5


def topical_pairs(model, count, shuffled, seed, mask_rate):
    rng = np.random.default_rng(seed)
    topics, words = np.arange(count) % 16, model.notes.ordinary_ids
    notes = [model.notes.frame(np.r_[[words[topic]] * 4, rng.choice(words[16:40], 2)]) for topic in topics]
    labels = rng.permutation(topics) if shuffled else topics
    code_sets = [model.codes.vocabulary.encounter([CODES[label]]) for label in labels]
    return Contrastive(model, notes, code_sets, 16, BUDGET, mask_rate)


@pytest.mark.slow
@pytest.mark.parametrize("mask_rate", [0.2, None], ids=["notes", "descriptions"])
def test_contrastive_overfits_a_handful(mask_rate):
    objective = topical_pairs(tiny_dual(), 8, True, 0, mask_rate)
    fit(objective, schedule(120, 8), 0)
    assert objective.evaluate()["recall_at_1"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("mask_rate", [0.2, None], ids=["notes", "descriptions"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_contrastive_is_at_chance_only_when_shuffled(mask_rate, shuffled):
    model = tiny_dual()
    train = topical_pairs(model, 480, shuffled, 0, mask_rate)
    train.centre_projections(seed=0)
    fit(train, schedule(250, 16, 2e-3), 0)
    dev = topical_pairs(model, 320, False, 1, mask_rate)
    assert dev.chance(1) == 1 / 16
    recall = dev.evaluate()["recall_at_1"]
    assert recall < 0.2 if shuffled else recall > 0.9, recall


def mentions(model, count, shuffled, seed):
    """A note names each of its labels, among other words."""
    rng = np.random.default_rng(seed)
    targets = rng.random((count, len(NAMES))) < 0.5
    texts = [
        " ".join(rng.permutation(np.where(row, NAMES, rng.choice(["x", "y", "z"], 4)))) for row in targets
    ]
    notes = [model.encoder.tokenize(text) for text in texts]
    return MultiLabel(model, notes, rng.permutation(targets) if shuffled else targets, BUDGET)


@pytest.mark.slow
@pytest.mark.parametrize(("head", "window"), HEADS)
def test_prompt_heads_overfit_a_handful(head, window):
    model = PromptHead(tiny_notes(), NAMES, head, window)
    notes = [random_note(model.encoder, 12, seed) for seed in range(6)]
    targets = np.random.default_rng(0).random((6, 4)) < 0.5
    fit(MultiLabel(model, notes, targets, BUDGET), schedule(200, 6), 0)
    assert metrics.micro_f1(targets, multilabel.predict(model, notes, BUDGET) > 0) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("head", "window"), HEADS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_prompt_heads_find_the_true_labels_unless_trained_on_shuffled_ones(head, window, shuffled):
    model = PromptHead(tiny_notes(), NAMES, head, window)
    fit(mentions(model, 600, shuffled, 0), schedule(60 if window else 300, 16), 0)
    dev = mentions(model, 300, False, 1)
    auc = metrics.dev_metrics(dev.targets, dev.predict())["auc"]
    # With four labels, what a shuffle leaves by chance moves the AUC well away from a half.
    assert 0.2 < auc < 0.8 if shuffled else auc > 0.9, auc


def every_objective():
    codes, notes = tiny_codes(), tiny_notes()
    yield MaskedLM(codes, topical_sequences(codes, 8, False, 0), 0.2, BUDGET), ("position_embeddings",)
    yield MaskedLM(notes, topical_sequences(notes, 8, False, 0), 0.2, BUDGET), ()
    no_code_head = ("codes.lm.lm_head", "codes.lm.roberta.embeddings.position_embeddings")
    yield topical_pairs(tiny_dual(), 8, False, 0, 0.2), no_code_head
    yield topical_pairs(tiny_dual(), 8, False, 0, None), (*no_code_head, "notes.lm.cls", "log_variances")
    yield mentions(PromptHead(tiny_notes(), NAMES, "linear"), 8, False, 0), ("lm.cls",)
    yield mentions(PromptHead(tiny_notes(), NAMES, "linear", 3), 8, False, 0), ("lm.cls",)
    yield mentions(PromptHead(tiny_notes(), NAMES, "verbaliser"), 8, False, 0), ()


@pytest.mark.parametrize(("objective", "unused"), list(every_objective()))
def test_one_step_moves_every_parameter_that_should_learn(objective, unused):
    before = {name: parameter.detach().clone() for name, parameter in objective.model.named_parameters()}
    fit(objective, schedule(1, 8, weight_decay=0), 0)
    still = {
        name for name, parameter in objective.model.named_parameters() if torch.equal(parameter, before[name])
    }
    idle = {name for name in before if any(part in name for part in unused)}
    # A key's bias shifts all of a query's logits alike, so its gradient is zero but for rounding.
    assert {name for name in still if not name.endswith("key.bias")} == idle
