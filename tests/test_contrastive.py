import math

import pytest
import torch
import torch.nn.functional as F
from conftest import CODES, gradients, random_note, tiny_dual

from nclib import contrastive
from nclib.contrastive import Contrastive
from nclib.training import Batch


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
def test_pitfall_20_notes_with_one_code_set_are_not_each_others_negatives(mask_rate):
    model = tiny_dual()
    notes, _ = pairs(model, 2)

    def contrastive_loss(*code_sets):
        encounters = [model.codes.vocabulary.encounter(codes) for codes in code_sets]
        [loss] = Contrastive(model, notes, encounters, 2, 1000, mask_rate).losses(Batch([0, 1], seed=0))
        return loss.parts.get("contrastive_loss", loss.value).item()

    assert contrastive_loss(["A01", "A02"], ["A02", "A01"]) == 0
    assert contrastive_loss(["A01", "A02"], ["A01"]) > 0.5


@pytest.mark.parametrize("mask_rate", [None, 0.2])
def test_a_batch_in_chunks_has_the_gradients_of_the_whole(mask_rate):
    model = tiny_dual()
    batch = Batch([5, 2, 7, 0, 1, 6, 3, 4], seed=0)
    whole, chunked = (
        gradients(Contrastive(model, *pairs(model, 8), 8, b, mask_rate), batch) for b in (1000, 25)
    )
    assert "log_scale" in whole[1]
    torch.testing.assert_close(whole, chunked, atol=1e-5, rtol=1e-3)


def test_recomputed_chunks_replay_their_dropout(monkeypatch):
    model = tiny_dual(dropout=0.3).train()
    objective, batch = Contrastive(model, *pairs(model, 6), 6, 25, 0.2), Batch(list(range(6)), seed=0)
    torch.manual_seed(1)
    recomputed = gradients(objective, batch)
    monkeypatch.setattr(contrastive, "checkpoint", lambda function, *inputs, **_: function(*inputs))
    torch.manual_seed(1)
    torch.testing.assert_close(recomputed, gradients(objective, batch))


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
    assert contrastive.ranks(same, same, torch.arange(4)).tolist() == [4, 4, 4, 4]
    own = torch.arange(2500) % 3
    assert torch.equal(contrastive.ranks(torch.tensor([[3.0, 2, 1]] * 2500), torch.eye(3), own), own + 1)
