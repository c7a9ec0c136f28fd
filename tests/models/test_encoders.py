import math

import numpy as np
import pytest
import torch
import transformers
from conftest import random_note, tiny_codes, tiny_notes

from nclib import params
from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.models import backbones
from nclib.models.encoders import day_sinusoids


def saved_backbone(folder, family, head=True):
    tokenizer = backbones.load_tokenizer(params.Backbone(name="tiny"))
    config = getattr(transformers, f"{family}Config")(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=64 if family == "Bert" else 66,
    )
    torch.manual_seed(1)
    stock = getattr(transformers, family + ("ForMaskedLM" if head else "Model"))(config).eval()
    stock.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return stock


@pytest.mark.parametrize("family", ["Bert", "Roberta"])
@torch.no_grad()
def test_a_stretched_packed_encoder_equals_the_stock_model_on_short_notes(tmp_path, family):
    stock = saved_backbone(tmp_path, family)
    encoder, has_head = backbones.load(params.Backbone(name=str(tmp_path)))
    assert has_head and encoder.max_length == 64
    encoder = encoder.stretched(200).eval()
    notes = [random_note(encoder, length, length) for length in (64, 7, 7)]
    expected = torch.cat([stock(torch.as_tensor(note.ids)[None]).logits[0] for note in notes])
    torch.testing.assert_close(encoder.vocabulary_logits(encoder(encoder.pack(notes))), expected)


@pytest.mark.parametrize(("family", "reserved"), [("Bert", 0), ("Roberta", 2)])
def test_positions_are_tiled_from_the_first_real_row(tmp_path, family, reserved):
    original = saved_backbone(tmp_path, family).base_model.embeddings.position_embeddings.weight[reserved:]
    encoder = backbones.load(params.Backbone(name=str(tmp_path)))[0].stretched(128).stretched(256)
    assert torch.equal(
        encoder.lm.base_model.embeddings.position_embeddings.weight[reserved:], original.repeat(4, 1)
    )
    assert encoder(encoder.pack([random_note(encoder, 1000)])).shape == (256, 16)


def test_a_backbone_without_a_head_says_so_and_can_be_cut_short(tmp_path):
    stock = saved_backbone(tmp_path, "Bert", head=False)
    encoder, has_head = backbones.load(params.Backbone(name=str(tmp_path), layers=1))
    [layer] = encoder.lm.base_model.encoder.layer
    assert not has_head and torch.equal(layer.output.dense.weight, stock.encoder.layer[0].output.dense.weight)


def test_unusable_backbones_are_refused_by_name(tmp_path):
    saved_backbone(tmp_path, "Bert")
    with pytest.raises(UserError, match=r"backbone\.layers.*only 2"):
        backbones.load(params.Backbone(name=str(tmp_path), layers=3))
    for path in tmp_path.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(UserError, match="no tokenizer files"):
        backbones.load(params.Backbone(name=str(tmp_path)))
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(UserError, match=r"neither model\.safetensors nor pytorch_model\.bin"):
        backbones.load(params.Backbone(name=str(tmp_path)))
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="gpt2"):
        backbones.load(params.Backbone(name=str(tmp_path)))
    with pytest.raises(UserError, match=r"backbone\.name"):
        backbones.load(params.Backbone(name=str(tmp_path / "no" / "such")))


def test_a_special_token_typed_in_a_note_stays_text():
    encoder = tiny_notes()
    assert not {encoder.mask_id, encoder.tokenizer.sep_token_id} & set(encoder.token_ids("a [MASK] b [SEP]"))


def test_sinusoids_of_signed_days():
    expected = [[math.sin(d), math.cos(d), math.sin(d / 100), math.cos(d / 100)] for d in (-30, 0, 400)]
    torch.testing.assert_close(day_sinusoids(torch.tensor([-30, 0, 400]), 4), torch.tensor(expected))


@torch.no_grad()
def test_the_code_encoder_sees_days_and_types_but_not_order():
    encoder = tiny_codes().eval()
    ids, days, current = np.array([0, 5, 6, 7, 2]), np.array([0, -9, 0, 0, 0]), np.array([0, 0, 1, 1, 0])

    def cls(*columns):
        return encoder(encoder.pack([Tokens(*columns)]))[0]

    order = [0, 3, 1, 2, 4]
    torch.testing.assert_close(cls(ids[order], days[order], current[order]), cls(ids, days, current))
    assert not torch.allclose(cls(ids, -days, current), cls(ids, days, current), atol=1e-4)
    assert not torch.allclose(cls(ids, days, 0 * current), cls(ids, days, current), atol=1e-4)
