import math
import weakref
from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from conftest import CODES, gradients, random_note, tiny_dual

from nclib.models.packing import pack
from nclib.objectives import contrastive, masked_lm
from nclib.objectives.contrastive import Contrastive
from nclib.train.steps import Batch


def pairs(model, count):
    notes = [random_note(model.notes, 10 + seed, seed) for seed in range(count)]
    return notes, [model.codes.vocabulary.encounter(CODES[i : i + 1 + i % 3]) for i in range(count)]


def test_info_nce_is_the_mean_of_both_directions():
    torch.manual_seed(0)
    texts, codes = F.normalize(torch.randn(2, 5, 8), dim=-1)
    odds = (3 * texts @ codes.T).exp()
    expected = -((odds.diag() / odds.sum(0)).log() + (odds.diag() / odds.sum(1)).log()).mean() / 2
    torch.testing.assert_close(contrastive.info_nce(texts, codes, 3, torch.zeros(5, 5, dtype=bool)), expected)


@pytest.mark.parametrize("mask_rate", [None, 0.2])
def test_notes_with_one_code_set_are_left_out_as_false_negatives(mask_rate):
    model = tiny_dual()
    notes, _ = pairs(model, 2)

    def contrastive_loss(*code_sets):
        encounters = [model.codes.vocabulary.encounter(codes) for codes in code_sets]
        objective = Contrastive(model, notes, encounters, 2, 1000, mask_rate)
        [loss] = objective.losses(objective.prepare(Batch([0, 1], seed=0)))
        return loss.parts.get("contrastive_loss", loss.value).item()

    assert contrastive_loss(["A01", "A02"], ["A02", "A01"]) == 0
    assert contrastive_loss(["A01", "A02"], ["A01"]) > 0.5


def plain_gradients(objective, batch):
    """The paper's loss, written out: one pair at a time, every position's logits, one graph."""
    model, states, logits, labels = objective.model, [], [], []
    model.zero_grad()
    for index in batch.indices:
        text = objective.texts[index]
        if objective.mask_rate:
            masked = masked_lm.mask(text, model.notes, objective.mask_rate, batch.rng(index))
            text, labels = masked.tokens, [*labels, torch.as_tensor(masked.labels)]
        hidden = model.notes(pack([text]))
        states.append(torch.stack([hidden[0], model.codes(pack([objective.code_sets[index]]))[0]]))
        logits.append(model.notes.vocabulary_logits(hidden))
    texts, codes = torch.stack(states, 1)
    vectors = model.note_projection(texts), model.code_projection(codes)
    loss = contrastive.info_nce(*vectors, model.scale, torch.tensor(False))
    if objective.mask_rate:
        word_loss = F.cross_entropy(torch.cat(logits), torch.cat(labels))
        loss = contrastive.uncertainty_weighted(torch.stack([loss, word_loss]), model.log_variances)
    loss.backward()
    return loss.item(), {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("mask_rate", [None, 0.2])
@pytest.mark.parametrize(
    "token_budget", [1000, 110, 33, 1], ids=["whole", "codes cached", "four of two", "singly"]
)
def test_a_batch_in_chunks_has_the_gradients_of_the_whole(mask_rate, token_budget):
    model = tiny_dual()
    model.log_variances.data = torch.tensor([0.3, -0.2])
    objective, batch = (
        Contrastive(model, *pairs(model, 8), 8, token_budget, mask_rate),
        Batch([5, 2, 7, 0, 1, 6, 3, 4], 0),
    )
    plain = plain_gradients(objective, batch)
    assert "log_scale" in plain[1]
    torch.testing.assert_close(gradients(objective, batch), plain, atol=1e-5, rtol=1e-3)


def test_chunks_that_are_read_again_replay_their_dropout(monkeypatch):
    model = tiny_dual(dropout=0.3).train()
    objective, batch = Contrastive(model, *pairs(model, 6), 6, 25, 0.2), Batch(list(range(6)), seed=0)

    def under(seed):
        torch.manual_seed(seed)
        return gradients(objective, batch)

    cached = under(1)
    monkeypatch.setattr(contrastive, "cached_chunks", lambda *_: 0)
    torch.testing.assert_close(cached, under(1), atol=1e-5, rtol=1e-3)
    assert cached[0] != pytest.approx(under(2)[0])


@pytest.mark.parametrize(("token_budget", "passes"), [(139, 2), (138, 3), (40, 9)])
def test_only_what_is_past_the_budget_is_read_twice(token_budget, passes):
    model, read = tiny_dual(), []
    notes, code_sets = pairs(model, 8)
    assert sum(map(len, notes + code_sets)) == 139
    for encoder in (model.notes, model.codes):
        encoder.register_forward_hook(lambda *_: read.append(1))
    gradients(Contrastive(model, notes, code_sets, 8, token_budget, 0.2), Batch(list(range(8)), 0))
    assert len(read) == passes


@pytest.mark.slow
def test_4096_pairs_have_the_gradients_of_the_whole_in_the_memory_of_one_chunk():
    model = tiny_dual()
    notes = [random_note(model.notes, 16, seed) for seed in range(4096)]
    code_sets = [model.codes.vocabulary.encounter(codes) for codes in list(combinations(CODES, 4))[:4096]]
    held = {"now": 0, "most": 0}

    class Saved:
        """Counts the activations that the encoders' graphs hold, for as long as they do."""

        def __init__(self, tensor):
            self.tensor = tensor.detach()
            size = 0 if tensor.grad_fn is None else tensor.nbytes
            held.update(now=held["now"] + size, most=max(held["most"], held["now"] + size))
            weakref.finalize(self, lambda: held.update(now=held["now"] - size))

    counting = torch.autograd.graph.saved_tensors_hooks(Saved, lambda saved: saved.tensor)
    for encoder in (model.notes, model.codes):
        encoder.register_forward_pre_hook(lambda *_: counting.__enter__())
        encoder.register_forward_hook(lambda *_: counting.__exit__())

    def step(count, token_budget):
        held["most"] = 0
        objective = Contrastive(model, notes, code_sets, count, token_budget, 0.2)
        return gradients(objective, Batch(list(range(count)), 0)), held["most"]

    (whole, for_whole), (cached, for_cached) = step(4096, 10**6), step(4096, 256 * 16)
    torch.testing.assert_close(cached, whole, atol=1e-5, rtol=1e-3)
    assert for_cached <= step(256, 10**6)[1] < for_whole / 10


@torch.no_grad()
def test_centred_heads_spread_the_vectors_out():
    model = tiny_dual()
    notes, code_sets = pairs(model, 20)

    def mean_cosines():
        sides = model.note_vectors(notes, 1000), model.code_vectors(code_sets, 1000)
        return [(vectors @ vectors.T).mean() for vectors in sides]

    assert min(mean_cosines()) > 0.99
    Contrastive(model, notes, code_sets, 4, 1000).centre_projections(seed=0)
    assert max(mean_cosines()) < 0.1


def test_the_scale_is_capped_and_can_still_come_back():
    model = tiny_dual()
    assert model.scale.item() == pytest.approx(1 / 0.07)
    model.log_scale.data.fill_(9)
    model.scale.backward()
    assert model.scale.item() == pytest.approx(100) and model.log_scale.grad > 0


def test_uncertainty_weights_settle_at_the_losses():
    losses = torch.tensor([0.5, 4.0])
    log_variances = losses.log().requires_grad_()
    total = contrastive.uncertainty_weighted(losses, log_variances)
    total.backward()
    assert total.item() == pytest.approx(2 + math.log(2)) and log_variances.grad.abs().max() < 1e-6


def test_collapsed_vectors_rank_last_not_first():
    same = torch.ones(4, 3)
    assert contrastive.retrieval_ranks(same, same, torch.arange(4)).tolist() == [4, 4, 4, 4]
    own = torch.arange(2500) % 3
    assert torch.equal(
        contrastive.retrieval_ranks(torch.tensor([[3.0, 2, 1]] * 2500), torch.eye(3), own), own + 1
    )


def test_extra_pairs_join_the_others_of_a_batch_in_one_softmax():
    model = tiny_dual()
    notes, code_sets = pairs(model, 7)
    mixed = Contrastive(model, notes, code_sets, 2, 1000, extra=4, extra_per_batch=4)
    ours, plain = gradients(mixed, Batch([0, 2], seed=0)), Contrastive(model, notes, code_sets, 6, 1000)
    assert len(mixed) == 3
    torch.testing.assert_close(
        ours, gradients(plain, Batch([0, 2, 3, 4, 5, 6], seed=0)), atol=1e-4, rtol=1e-3
    )
