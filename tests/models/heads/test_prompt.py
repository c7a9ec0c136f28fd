import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import gradients, random_note, tiny_notes
from hypothesis import given
from hypothesis import strategies as st

from nclib.errors import UserError
from nclib.models.heads.prompt import Prompt, PromptHead, short_names
from nclib.objectives import multilabel
from nclib.objectives.multilabel import MultiLabel
from nclib.train.steps import Batch

DESCRIPTIONS = ["Fever, unspecified", "Cough", "Low back pain", "Edema [MASK]"]
HEADS = [("linear", None), ("verbaliser", None), ("linear", 3)]
ENCODER = tiny_notes(96).eval()


@given(descriptions=st.permutations(DESCRIPTIONS), length=st.integers(2, 400))
def test_each_slot_follows_its_own_label_however_long_the_note(descriptions, length):
    prompt = Prompt(descriptions, ENCODER)
    note = random_note(ENCODER, length)
    ids = prompt.before(note).ids
    assert len(ids) == min(96, len(prompt.ids) + length) and ids[-1] == ENCODER.tokenizer.sep_token_id
    assert np.flatnonzero(ids == ENCODER.mask_id).tolist() == prompt.slots
    for slot, description in zip(prompt.slots, descriptions, strict=True):
        name = ENCODER.token_ids(description.split(",")[0])
        assert ids[slot - len(name) : slot].tolist() == name


@torch.no_grad()
def test_logits_come_from_the_slots_of_their_own_note():
    model = PromptHead(ENCODER, DESCRIPTIONS, "linear").eval()
    notes = [random_note(ENCODER, length, length) for length in (90, 5, 20)]
    for note, logits in zip(notes, multilabel.predict(model, notes, 130), strict=True):
        batch = ENCODER.pack([model.prompt.before(note)])
        expected = model.linear(ENCODER(batch)[batch.ids == ENCODER.mask_id])[:, 0]
        np.testing.assert_allclose(logits, expected, atol=1e-5)


def test_span_scores_move_with_their_labels():
    notes = [random_note(ENCODER, 40)]
    forwards, backwards = (
        multilabel.predict(PromptHead(ENCODER, order, "linear", 3), notes, 1000)
        for order in (DESCRIPTIONS, DESCRIPTIONS[::-1])
    )
    assert len(np.unique(forwards)) == 4
    np.testing.assert_allclose(forwards, backwards[:, ::-1], atol=1e-4)


def test_a_prompt_that_leaves_no_room_is_refused():
    with pytest.raises(UserError, match=r"task\.labels"):
        Prompt(DESCRIPTIONS * 5, ENCODER)


def test_names_are_cut_at_a_comma_unless_they_would_collide():
    names = short_names(["Fever, unspecified", "Nicotine dependence, cigars", "Nicotine dependence, other"])
    assert names == ["fever", "nicotine dependence, cigars", "nicotine dependence, other"]


@pytest.mark.parametrize("words", [0, 1, 3, 64, 65, 126, 127, 200])
@torch.no_grad()
def test_every_span_of_the_note_is_tried(words, monkeypatch):
    encoder = tiny_notes().eval()
    table = encoder.lm.get_input_embeddings()
    monkeypatch.setattr(encoder, "forward", lambda batch: table(torch.as_tensor(batch.ids)))  # no context
    note = random_note(encoder, words + 2)
    states = table(torch.as_tensor(note.ids[1:-1] if words else note.ids))
    spans = torch.stack([states[at : at + 3].mean(0) for at in range(max(1, len(states) - 2))])
    texts = [*DESCRIPTIONS, encoder.tokenizer.decode(note.ids[-4:-1])]
    model = PromptHead(encoder, texts, "linear", 3)
    names = torch.stack([table(torch.tensor(encoder.token_ids(name))).mean(0) for name in model.prompt.names])
    expected = F.cosine_similarity(spans[:, None], names[None], dim=-1).amax(0)
    torch.testing.assert_close(model.best_span_cosines([note], 3)[0], expected)


@pytest.mark.parametrize(("head", "window"), HEADS)
def test_a_batch_in_chunks_has_the_gradients_of_the_whole(head, window):
    model = PromptHead(tiny_notes(), DESCRIPTIONS, head, window)
    notes = [random_note(model.encoder, length, length) for length in (80, 9, 30)]
    targets, batch = np.eye(3, 4, dtype=bool), Batch([2, 0, 1], seed=0)
    whole, chunked = (gradients(MultiLabel(model, notes, targets, budget), batch) for budget in (1000, 1))
    torch.testing.assert_close(whole, chunked, atol=1e-5, rtol=1e-3)


def test_a_head_carries_over_to_other_labels():
    first, second = (PromptHead(ENCODER, names, "linear") for names in (DESCRIPTIONS, ["Rash"]))
    assert not first.linear.weight.equal(second.linear.weight)
    second.take_head(first)
    assert first.linear.weight.equal(second.linear.weight)
