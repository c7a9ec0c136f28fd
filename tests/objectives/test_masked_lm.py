import numpy as np
import pytest
import torch
from conftest import gradients, random_note, tiny_notes

from nclib import params
from nclib.objectives import masked_lm
from nclib.objectives.masked_lm import UNMASKED, MaskedLM
from nclib.train.steps import Batch


def test_a_fifth_is_chosen_and_split_80_10_10():
    encoder = tiny_notes()
    note = random_note(encoder, 19)
    drawn = [masked_lm.mask(note, encoder, 0.2, np.random.default_rng(seed)) for seed in range(3000)]
    labels, ids = np.stack([one.labels for one in drawn]), np.stack([one.tokens.ids for one in drawn])
    chosen = labels != UNMASKED
    assert not chosen[:, [0, -1]].any()
    assert (np.where(chosen, labels, ids) == note.ids).all()
    assert chosen[:, 1:-1].mean() == pytest.approx(0.2, abs=0.005)
    assert (ids[chosen] == encoder.mask_id).mean() == pytest.approx(0.8, abs=0.015)
    assert (ids[chosen] == labels[chosen]).mean() == pytest.approx(0.1, abs=0.015)


def test_a_lone_token_is_always_predicted():
    encoder = tiny_notes()
    assert (
        masked_lm.mask(random_note(encoder, 3), encoder, 0.01, np.random.default_rng(0)).labels[1] != UNMASKED
    )


def test_loss_and_gradients_are_the_stock_ones_in_one_chunk_or_many():
    encoder = tiny_notes()
    notes = [random_note(encoder, 30, seed) for seed in range(4)]
    batch = Batch([0, 1, 2, 3], seed=5)
    whole, chunked = (gradients(MaskedLM(encoder, notes, 0.2, budget), batch) for budget in (1000, 30))
    torch.testing.assert_close(whole, chunked, atol=1e-6, rtol=1e-4)

    masked = [masked_lm.mask(note, encoder, 0.2, batch.rng(i)) for i, note in enumerate(notes)]
    ids, labels = np.stack([one.tokens.ids for one in masked]), np.stack([one.labels for one in masked])
    encoder.zero_grad()
    stock = encoder.lm(torch.as_tensor(ids), labels=torch.as_tensor(labels)).loss
    stock.backward()
    stock_gradients = {name: parameter.grad for name, parameter in encoder.named_parameters()}
    torch.testing.assert_close(whole, (stock.item(), stock_gradients), atol=1e-6, rtol=1e-4)


def test_warming_the_head_lowers_the_loss_and_leaves_the_encoder_alone():
    encoder = tiny_notes()
    objective = MaskedLM(encoder, [encoder.tokenize("no fever and no cough today")] * 8, 0.2, 1000)
    body = {name: tensor.clone() for name, tensor in encoder.lm.base_model.state_dict().items()}
    before = objective.evaluate()["loss"]
    masked_lm.warm_head(objective, params.NoteLM(head_steps=5, batch_size=4).head_schedule(), 0)
    assert objective.evaluate()["loss"] < before / 2
    torch.testing.assert_close(encoder.lm.base_model.state_dict(), body, atol=0, rtol=0)
    assert all(parameter.requires_grad for parameter in encoder.parameters())
