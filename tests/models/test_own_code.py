"""A loss, a pooling or a head of the user's, and the paper's own choices as params."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import CODE_SIZE, CODES, gradients, random_note, schedule, tiny_dual, tiny_notes
from lone_stage import lone_stage, started_stage

from nclib import params
from nclib.data.sequences import Vocabulary, framed
from nclib.embed import export
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.models.heads.prompt import PromptHead
from nclib.objectives.contrastive import Contrastive
from nclib.params import profiles
from nclib.run import preflight
from nclib.system import named_code
from nclib.train import loop
from nclib.train.steps import Batch, batch_loss
from nclib.workbook import Workbook
from nclib.workbook.stage import Training
from nclib.workbook.tracking import Tracker

IDEAS = """
import pathlib, torch
from torch import nn
from nclib.models.encoders import CodeEncoder, NoteEncoder
from nclib.models.heads import Head

pathlib.Path(__file__).with_suffix(".imported").touch()

class Counting(nn.Module):
    def __init__(self, margin=0.0):
        super().__init__()
        self.margin = nn.Parameter(torch.tensor(margin))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, texts, codes, scale, ignored):
        self.calls += self.training
        return ((texts - codes).square().sum(1) - self.margin).square().mean() + self.calls / 100

class Attentive(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.query = nn.Parameter(torch.randn(width) / 10)

    def forward(self, states):
        return (states @ self.query).softmax(0) @ states

def first(states, place=0):
    return states[place]

def unreduced(texts, codes, scale, ignored):
    return texts @ codes.T

def broken(states):
    return states.nothing

class Forgetful(Head):
    def __init__(self, encoder, descriptions):
        super().__init__(encoder, descriptions)
        self.directions = torch.randn(encoder.width, len(descriptions))

    def forward(self, pack):
        return self.encoder(pack, pack.starts) @ self.directions

class Deep(nn.Sequential):
    def __init__(self, width, shared_width, hidden=8):
        super().__init__(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, shared_width))

class Scaled(NoteEncoder):
    def __init__(self, *given, start=2.0):
        super().__init__(*given)
        self.gain = nn.Parameter(torch.full((self.width,), start))

    def forward(self, pack, rows=None):
        return super().forward(pack, rows) * self.gain

class Shifted(CodeEncoder):
    def __init__(self, *given):
        super().__init__(*given)
        self.shift = nn.Parameter(torch.randn(self.width))

    def forward(self, pack, rows=None):
        return super().forward(pack, rows) + self.shift

class Headless(nn.Linear):
    def __init__(self, encoder, descriptions):
        super().__init__(1, 1)
"""


@pytest.fixture
def ideas(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ideas.py").write_text(IDEAS + f"# {tmp_path}")
    return tmp_path / "ideas.py"


def aligning(budget=1000, dropout=0.0, mask_rate=0.2, **choices):
    model = tiny_dual(dropout=dropout)
    notes = [random_note(model.notes, 20 + 3 * i, i) for i in range(6)]
    objective = Contrastive(
        model,
        notes,
        [model.codes.vocabulary.encounter(CODES[i : i + 2]) for i in range(6)],
        6,
        budget,
        mask_rate,
    )
    objective.model.choose(params.Contrastive4k(**choices).choices())
    return objective


@pytest.mark.parametrize(
    "choices",
    [
        {"pooling": "mean", "masked_word_weight": 0.3},
        {"pooling": "ideas:Attentive", "loss": "ideas:Counting"},
    ],
)
def test_chunks_give_the_whole_batchs_gradients_under_any_choice(ideas, choices):
    (whole, plain), (loss, cached) = (
        gradients(aligning(budget, **choices), Batch(list(range(6)), 0)) for budget in (1000, 40)
    )
    assert loss == pytest.approx(whole, rel=1e-5)
    torch.testing.assert_close(cached, plain, rtol=1e-3, atol=1e-5)


def test_poolings_take_the_states_that_they_say(ideas):
    mean, cls, own = (aligning(pooling=name) for name in ("mean", "cls", "ideas:first"))
    model, notes = mean.model.eval(), mean.texts
    by_hand = torch.stack([model.notes(model.notes.pack([note])).mean(0) for note in notes])
    torch.testing.assert_close(model.note_vectors(notes, 50), model.note_projection(by_hand))
    torch.testing.assert_close(batch_loss(own), batch_loss(cls))


def test_a_fixed_weight_scales_the_masked_word_loss_and_zero_masks_nothing():
    once, thrice, off = (batch_loss(aligning(masked_word_weight=weight)) for weight in (1, 3, 0))
    masked_words = (thrice - once) / 2
    assert masked_words > 5 and once == pytest.approx(batch_loss(aligning()))  # learned weights start at 1
    assert off == batch_loss(aligning(mask_rate=None))


def test_choices_carry_on_to_the_next_stage_until_it_makes_its_own(ideas, tmp_path):
    objective = aligning(loss="ideas:Counting", temperature=0.2, learn_temperature=False)
    loop.fit(objective, schedule(3, 6), 0)
    checkpoints.save(objective.model, tmp_path / "4k", "4k")
    following = replace(objective, model=checkpoints.load(tmp_path / "4k", "4k"))
    following.model.choose(params.Contrastive8k(loss="ideas:Counting").choices())
    assert following.model.loss.calls == 3 and following.model.loss.margin == objective.model.loss.margin != 0
    assert following.evaluate() == objective.evaluate()
    loop.fit(following, schedule(2, 6), 0)
    assert following.model.scale.item() == pytest.approx(5) and following.model.loss.calls == 5
    following.model.choose(params.Descriptions(loss="info_nce").choices())
    assert following.model.loss is None and not following.model.lacks_its_loss


def test_a_resumed_run_ends_with_the_buffers_of_an_unbroken_one(ideas, tmp_path):
    def stop():
        raise KeyboardInterrupt

    unbroken, first, second = (aligning(loss="ideas:Counting") for _ in range(3))
    stage, steps = started_stage(tmp_path / "run"), schedule(4, 6, evaluations=2)
    loop.fit(unbroken, steps, 0)
    with pytest.raises(KeyboardInterrupt):
        loop.fit(first, steps, 0, stop, callbacks=Tracker(stage))
    loop.fit(second, steps, 0, callbacks=Tracker(stage))
    torch.testing.assert_close(
        checkpoints.weights(second.model), checkpoints.weights(unbroken.model), rtol=0, atol=0
    )


def test_a_checkpoint_never_imports_code_that_no_profile_has_named(ideas, tmp_path, monkeypatch):
    for key, name in {"pooling": "ideas:Attentive", "loss": "ideas:Counting"}.items():
        checkpoints.save((objective := aligning(**{key: name})).model, tmp_path / key, key)
    assert str(tmp_path) not in (tmp_path / "loss" / "checkpoint.json").read_text()
    ideas.with_suffix(".imported").unlink()
    named_code.NAMED.clear()
    ideas.write_text(IDEAS + "# edited since")
    params.Contrastive4k(pooling="ideas:Attentive").settings()
    with pytest.raises(UserError, match="your own code in it, ideas:Attentive"):
        checkpoints.load(tmp_path / "pooling", "pooling")
    lossless = checkpoints.load(tmp_path / "loss", "loss")
    assert lossless.note_vectors(objective.texts, 50).equal(
        objective.model.eval().note_vectors(objective.texts, 50)
    )
    with pytest.raises(UserError, match="ideas:Counting"):
        batch_loss(replace(objective, model=lossless))
    assert not ideas.with_suffix(".imported").exists()


def test_a_stages_record_has_the_sources_hash_and_not_its_folder(ideas, tmp_path):
    def settings(folder):
        return params.Contrastive4k(loss=f"{folder / 'ideas'}:Counting").settings()

    before = settings(tmp_path)
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved" / "ideas.py").write_bytes(ideas.read_bytes())
    ideas.write_text(IDEAS)
    assert settings(tmp_path / "moved") == before != settings(tmp_path)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            "contrastive_4k.loss=ideas:Absent",
            "contrastive_4k.loss: .*defines no function or nn.Module class named Absent",
        ),
        ("descriptions.loss=ideas:unreduced", "descriptions.loss: unreduced failed .*scalar"),
        ("contrastive_8k.pooling=ideas:broken", r"ideas.py, line 34\): AttributeError"),
        ("finetune.head=ideas:Forgetful", "finetune.head: it answers differently once saved and reloaded"),
        ("rare_finetune.head=ideas:Headless", "must be a subclass of nclib.models.heads.Head"),
    ],
)
def test_code_that_would_fail_later_is_refused_at_the_start(ideas, tmp_path, setting, message):
    with pytest.raises(UserError, match=message):
        preflight.own_code(Workbook(profiles.load("smoke", [setting], tmp_path)))


def test_a_model_that_would_reload_as_something_else_is_refused_before_it_trains(tmp_path):
    class Dual(DualEncoder): ...

    class Prompted(PromptHead): ...

    grown, patched, objective = tiny_dual(), tiny_dual(), aligning()
    grown.extra, patched.notes.adapter = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    stage = lone_stage(tmp_path, training=Training(None, "pairs"))
    for model in (
        Dual(grown.notes, grown.codes),
        Prompted(tiny_notes(), ["a"], "linear"),
        torch.nn.Linear(1, 1),
        grown,
        patched,
    ):
        with pytest.raises(UserError, match="a checkpoint could not rebuild"):
            checkpoints.require_storable(model)
    with pytest.raises(UserError, match="could not rebuild a Dual"):
        loop.fit(
            replace(objective, model=Dual(grown.notes, grown.codes)),
            schedule(1, 2),
            0,
            callbacks=Tracker(stage),
        )


@pytest.mark.parametrize("knows_time", [True, False])
def test_without_the_time_embedding_a_reloaded_code_encoder_ignores_the_days(tmp_path, knows_time):
    size = CODE_SIZE.model_copy(update={"time_embedding": knows_time})
    checkpoints.save(CodeEncoder.fresh(Vocabulary(CODES), size), tmp_path, "codes")
    encoder, ids = checkpoints.load(tmp_path, "codes"), np.array([5, 6])
    near, far = (encoder(encoder.pack([framed(ids, np.array([0, day]), ids == 5)])) for day in (1, 300))
    assert near.equal(far) != knows_time


def test_a_stage_of_no_steps_changes_nothing_and_still_scores_dev():
    objective = aligning()
    before = {name: weight.clone() for name, weight in checkpoints.weights(objective.model).items()}
    fit = loop.fit(objective, params.Contrastive4k(steps=0), 0, objective.evaluate, lowest="contrastive_loss")
    torch.testing.assert_close(checkpoints.weights(objective.model), before, rtol=0, atol=0)
    assert fit.facts["dev_contrastive_loss"] == objective.evaluate()["contrastive_loss"]


@pytest.mark.slow
def test_an_export_pools_as_the_model_does_or_is_refused(ideas, tmp_path):
    from sentence_transformers import SentenceTransformer  # it takes seconds

    model, texts = aligning(pooling="mean").model.eval(), ["fever", "a cough and a rash"]
    checkpoints.save(model, tmp_path / "mean", "mean")
    export.write(tmp_path / "mean", folder := tmp_path / "exported")
    ours = model.note_vectors(list(map(model.notes.tokenize, texts)), 100).detach()
    np.testing.assert_allclose(SentenceTransformer(str(folder), device="cpu").encode(texts), ours, atol=1e-5)
    names = {"FOLDER": str(folder), "notes": texts}
    exec((folder / "README.md").read_text().split("```python")[2].split("```")[0], names)
    torch.testing.assert_close(names["vectors"].detach(), ours, atol=1e-5, rtol=0)
    checkpoints.save(aligning(pooling="ideas:Attentive").model, tmp_path / "own", "own")
    with pytest.raises(UserError, match="your own pooling"):
        export.write(tmp_path / "own", tmp_path / "refused")


def test_own_encoders_and_projections_train_stretch_and_come_back_as_what_they_are(ideas, tmp_path):
    own_notes = params.NoteLM(encoder="ideas:Scaled", encoder_params={"start": 3.0}).own("encoder")
    size = params.CodeEncoder(**CODE_SIZE.model_dump() | {"encoder": "ideas:Shifted"})
    stock = tiny_notes()
    model = DualEncoder(stock.as_own(own_notes), CodeEncoder.fresh(Vocabulary(CODES), size))
    model.choose(params.Contrastive4k(projection="ideas:Deep").choices())
    objective = replace(aligning(), model=model)
    pack = stock.pack(objective.texts)
    torch.testing.assert_close(model.notes(pack), 3 * stock(pack))
    loop.fit(objective, schedule(3, 6), 0)
    model.notes = model.notes.stretched(1024)
    checkpoints.require_storable(model)
    checkpoints.save(model, tmp_path / "saved", "stage")
    loaded = checkpoints.load(tmp_path / "saved", is_bare=True)
    assert [type(each).__name__ for each in (loaded.notes, loaded.codes)] == ["Scaled", "Shifted"]
    assert (loaded.notes.gain != 3).any() and replace(
        objective, model=loaded
    ).evaluate() == objective.evaluate()
    with pytest.raises(UserError, match="your own encoder or projection"):
        export.write(tmp_path / "saved", tmp_path / "exported")


def test_an_encoder_of_the_wrong_kind_is_named_before_anything_trains(ideas):
    with pytest.raises(UserError, match=r"code_encoder\.encoder: Scaled failed"):
        preflight.own_code(Workbook(profiles.load("smoke", ["code_encoder.encoder=ideas:Scaled"])))
