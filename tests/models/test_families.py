"""Each family of backbones against its stock model, through a stretch, a checkpoint and an export."""

import copy
import re
from functools import cache

import families
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import random_note, tiny_codes

from nclib import params
from nclib.embed import export
from nclib.models import backbones, checkpoints, devices
from nclib.models.dual_encoder import DualEncoder, cls_states
from nclib.models.fast import flash
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker

EACH = pytest.mark.parametrize("family", families.CONFIGS)
PACKED = ["modernbert", "longformer", "big_bird"]
LENGTHS = (5, 9, 10, 9, 72, 73, 200, 256)  # on both sides of where the windows and the blocks begin
CLOSE = {"atol": 2e-4, "rtol": 1e-3}


def both(folder, family, layers=None, **changes):
    stock = families.save(folder, family, **changes)
    backbone = params.Backbone(name=str(folder), layers=layers, dropout=0, attention_dropout=0)
    encoder, has_head = backbones.load(backbone)
    assert has_head and encoder.max_length == 256
    return encoder.eval(), stock


def ids_of(note):
    return torch.as_tensor(note.ids)[None]


def stock_logits(stock, notes):
    """The longest goes first, since stock BigBird keeps to dense attention once it has seen a short note."""
    found = {at: stock(ids_of(notes[at])).logits[0] for at in np.argsort([-len(note) for note in notes])}
    return torch.cat([found[at] for at in range(len(notes))])


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *((family, {}) for family in families.CONFIGS),
        ("modernbert", {"num_hidden_layers": 4, "local_attention": 200, "decoder_bias": False}),
        ("big_bird", {"attention_type": "original_full", "rescale_embeddings": True}),
        ("deberta-v2", {"position_biased_input": False, "position_buckets": -1}),
        ("electra", {"embedding_size": 8}),
        ("mpnet", {"max_position_embeddings": 258}),
        ("roformer", {}),
        ("convbert", {"embedding_size": 16}),
    ],
)
def test_a_stretched_encoder_has_the_stock_logits_and_gradients(tmp_path, family, changes):
    encoder, stock = both(tmp_path, family, **changes)
    encoder = encoder.stretched(400)
    notes = [random_note(encoder, length, seed) for seed, length in enumerate(LENGTHS)]
    batch, theirs = encoder.pack(notes), stock_logits(stock, notes)
    torch.testing.assert_close(encoder.vocabulary_logits(encoder(batch)), theirs, **CLOSE)

    rows = np.random.default_rng(0).permutation(len(batch))[:60]
    encoder.masked_token_loss(encoder(batch, rows), batch.ids[rows]).backward()
    F.cross_entropy(theirs[rows], torch.as_tensor(batch.ids[rows]).long(), reduction="sum").backward()
    ours = dict(encoder.lm.named_parameters())
    compared = [name for name, one in stock.named_parameters() if one.shape == ours[name].shape]
    for name in compared:
        expected = stock.get_parameter(name).grad
        torch.testing.assert_close(ours[name].grad, expected, atol=2e-3, rtol=2e-3, msg=name)
    assert len(compared) > 20
    assert encoder(encoder.pack([random_note(encoder, 1000)])).shape == (400, 16)


@EACH
@torch.no_grad()
def test_the_first_layers_alone_give_the_stock_model_s_inner_states(tmp_path, family):
    encoder, stock = both(tmp_path, family, layers=1)
    note = random_note(encoder, 96)
    inner = stock.base_model(ids_of(note), output_hidden_states=True).hidden_states[1][0]
    expected = stock.model.final_norm(inner) if family == "modernbert" else inner
    torch.testing.assert_close(encoder(encoder.pack([note])), expected, **CLOSE)


@torch.no_grad()
def test_longformer_s_global_tokens_are_cls_for_a_vector_and_the_prompt_for_a_head(tmp_path):
    encoder, stock = both(tmp_path, "longformer")
    notes = [random_note(encoder, length, length) for length in (200, 4, 30)]

    def stock_states(note, count):
        is_global = (torch.arange(len(note)) < count).long()[None]
        return stock.base_model(ids_of(note), global_attention_mask=is_global)[0][0]

    expected = torch.stack([stock_states(note, 1)[0] for note in notes])
    torch.testing.assert_close(cls_states(encoder, notes, 1000), expected, **CLOSE)
    head = PromptHead(encoder, ["Fever", "Cough of any kind"], "linear")
    slots, count = head.prompt.slots, 1 + len(head.prompt.ids)
    states = torch.stack([stock_states(head.prompt.before(note), count)[slots] for note in notes])
    torch.testing.assert_close(head(notes), head.linear(states)[..., 0], **CLOSE)
    reranker = Reranker(encoder, "linear")
    prompted, slots = reranker.prompt(reranker.names(["Fever", "Cough"]), notes[0])
    expected = stock_states(prompted, slots[-1] + 2)  # with the full stop that ends the prompt
    torch.testing.assert_close(encoder(encoder.pack([prompted])), expected, **CLOSE)


@torch.no_grad()
def test_bigbird_draws_its_random_blocks_only_in_training(tmp_path):
    encoder = both(tmp_path, "big_bird")[0]
    short, long = (encoder.pack([random_note(encoder, length)]) for length in (72, 200))
    assert torch.equal(encoder.train()(short), encoder.eval()(short))
    assert not torch.allclose(encoder.train()(long), encoder.eval()(long), atol=1e-3)


@EACH
def test_the_params_set_every_dropout(tmp_path, family):
    encoder = both(tmp_path, family)[0]
    batch = encoder.pack([random_note(encoder, 40)])
    assert torch.equal(encoder.train()(batch), encoder.eval()(batch))
    dropping = backbones.load(params.Backbone(name=str(tmp_path), attention_dropout=0))[0]
    assert not torch.equal(dropping(batch), dropping(batch))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["modernbert", "longformer"])
@torch.no_grad()
def test_a_family_s_own_steps_compile_as_one_graph_and_once_for_all_lengths(tmp_path, monkeypatch, family):
    traced = cache(lambda step: torch.compile(step, dynamic=True, fullgraph=True, backend="eager"))
    monkeypatch.setattr(devices, "compiled", traced)
    encoder = both(tmp_path, family)[0]
    first, second = (encoder.pack([random_note(encoder, length)]) for length in (50, 91))
    expected = encoder(second)
    devices.place(encoder, params.Compute(device="cpu", compile=True))
    encoder(first)
    assert traced.cache_info().currsize
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(encoder(second), expected)


@pytest.mark.parametrize("family", PACKED)
@pytest.mark.parametrize("has_flash", [True, False])
def test_the_packed_path_never_reads_from_the_device(tmp_path, monkeypatch, family, has_flash):
    encoder = both(tmp_path, family)[0].train().to("meta")
    monkeypatch.setattr(flash, "can_attend", lambda query: has_flash)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())  # meta has none
    batch = encoder.pack([random_note(encoder, length) for length in LENGTHS])
    for each in (batch, batch.with_global_cls()):
        encoder(each, batch.starts).sum().backward()
    assert encoder.lm.get_input_embeddings().weight.grad.is_meta


@pytest.mark.parametrize("family", [*PACKED, "distilbert"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@torch.no_grad()
def test_bf16_is_close_to_fp32(tmp_path, family, device):
    encoder = both(tmp_path, family)[0]
    batch = encoder.pack([random_note(encoder, length) for length in LENGTHS])
    rounding = copy.deepcopy(encoder).to(device)
    rounding.compute = params.Compute(precision="bf16")
    for each in (batch, batch.with_global_cls()):
        exact = encoder(each)
        assert 0 < (rounding(each).cpu() - exact).norm() < 0.05 * exact.norm()


@EACH
@torch.no_grad()
def test_a_checkpoint_and_an_export_give_the_same_vectors(tmp_path, family):
    model = DualEncoder(both(tmp_path / "backbone", family)[0].stretched(300), tiny_codes()).eval()
    texts = ["Low back pain since May. " * 40, "Fever [MASK] and a cough."]
    expected = model.note_vectors(list(map(model.notes.tokenize, texts)), 1000)
    checkpoints.save(model, str(tmp_path / "stage"), "stage")
    for is_bare in (False, True):
        again = checkpoints.load(str(tmp_path / "stage"), "stage", is_bare)
        assert torch.equal(again.note_vectors(list(map(again.notes.tokenize, texts)), 1000), expected)

    export.write(str(tmp_path / "stage"), str(tmp_path / "export"))
    recipes = re.findall("```python(.*?)```", (tmp_path / "export" / "README.md").read_text(), re.S)
    assert len(recipes) == (1 if family == "longformer" else 2)
    for code in recipes:
        for text, vector in zip(texts, expected, strict=True):
            exec(code, names := {"FOLDER": str(tmp_path / "export"), "notes": [text]})
            torch.testing.assert_close(torch.as_tensor(names["vectors"])[0].cpu(), vector, **CLOSE)
