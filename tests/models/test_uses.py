"""Each family of backbones in every use: a few steps of each objective, a resume, `embed` and the coder."""

import families
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import CODES, random_note, schedule, tiny_codes
from lone_stage import progress_log, started_stage

from nclib import params
from nclib.coder.calibration import Calibrator
from nclib.coder.catalogue import Catalogue
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher
from nclib.coder.note_coder import NoteCoder, Settings
from nclib.coder.signals import Signals
from nclib.embed.embedding import NoteContrast
from nclib.models import backbones, checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.models.heads.label_attention import LabelAttender
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker
from nclib.objectives import masked_lm
from nclib.objectives.contrastive import Contrastive
from nclib.objectives.multilabel import MultiLabel
from nclib.train.loop import fit
from nclib.workbook.tracking import Tracker

pytestmark = pytest.mark.slow

NAMES = {"icd10cm:R50.9": "fever", "icd10cm:R05.9": "cough", "icd10cm:I10": "hypertension"}
NOTE = "Fever and a cough since Monday. No rash. " * 6


@pytest.fixture(scope="module", params=families.CONFIGS)
def backbone(request, tmp_path_factory):
    families.save(folder := tmp_path_factory.mktemp("backbone"), request.param, request.param == "bert")
    return params.Backbone(name=str(folder))


def encoder_of(backbone):
    torch.manual_seed(0)
    return backbones.load(backbone)[0].stretched(320)


def notes_for(encoder):
    return [random_note(encoder, length, length) for length in (300, 12, 90, 40)]


def test_a_resumed_contrastive_stage_equals_an_unbroken_one_and_embeds(backbone, tmp_path):
    def train(out, stops_at=None):
        model = DualEncoder(encoder_of(backbone), tiny_codes())
        code_sets = [model.codes.vocabulary.encounter([code]) for code in CODES[:4]]
        objective, calls = Contrastive(model, notes_for(model.notes), code_sets, 4, 310, 0.2), []

        def evaluate():
            calls.append(1)
            if len(calls) == stops_at:
                raise KeyboardInterrupt
            return objective.evaluate()

        stage = started_stage(out, compute=params.Compute(save_minutes=0))
        fit(objective, schedule(3, 4, evaluations=3), 0, evaluate, callbacks=Tracker(stage))
        checkpoints.save(model, stage.folder, "pairs")
        stage.finish()
        return np.stack(NoteContrast.load(stage.folder).embed_notes([NOTE, "Fever"])["vector"])

    unbroken = train(tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", stops_at=2)
    assert np.array_equal(train(tmp_path / "broken"), unbroken) and np.isfinite(unbroken).all()
    assert "resumed at step" in progress_log(tmp_path / "broken")


def test_a_warmed_head_lowers_the_loss_and_leaves_the_encoder_as_it_was(backbone):
    encoder = encoder_of(backbone)
    objective = masked_lm.MaskedLM(encoder, notes_for(encoder), 0.2, 1000)
    body = {name: weight.clone() for name, weight in encoder.lm.base_model.state_dict().items()}
    before = objective.evaluate()["loss"]
    masked_lm.warm_head(objective, params.NoteLM(head_steps=2, batch_size=4).head_schedule(), 0)
    assert objective.evaluate()["loss"] < before
    torch.testing.assert_close(encoder.lm.base_model.state_dict(), body, atol=0, rtol=0)


@pytest.mark.parametrize("head", ["linear", "verbaliser", "label_attention"])
def test_a_head_learns_and_reloads(backbone, tmp_path, head):
    encoder = encoder_of(backbone)
    notes, gold = notes_for(encoder), np.eye(4, 3, dtype=bool)
    if head == "label_attention":
        model, notes = LabelAttender(encoder, 3, 128), [note.ids[1:-1] for note in notes]
    else:
        model = PromptHead(encoder, list(NAMES.values()), head, span_window=2)
    objective, words = MultiLabel(model, notes, gold, 1000), encoder.lm.get_input_embeddings().weight.clone()
    fit(objective, schedule(2, 4, weight_decay=0), 0)
    assert not torch.equal(encoder.lm.get_input_embeddings().weight, words)
    checkpoints.save(model, tmp_path, "head")
    again = MultiLabel(checkpoints.load(tmp_path, "head"), notes, gold, 1000)
    assert np.array_equal(again.predict(), objective.predict())


def test_a_saved_coder_gives_the_same_codes(backbone, tmp_path):
    rows = {"description": NAMES, "names": {label: [name] for label, name in NAMES.items()}}
    catalogue = Catalogue(pd.DataFrame(rows).assign(training_notes=1, form_rate=0.0))
    index = Index.build(SpanMatcher(encoder_of(backbone)), catalogue)
    settings = Settings(0.5, 3, True, reranker="reranker", mix={"reranker": 1.0})
    reranker = Reranker(encoder_of(backbone), "verbaliser").eval()
    coder = NoteCoder(Signals(index), Calibrator(), settings, reranker)
    coder.save(str(tmp_path))
    NoteCoder.load(str(tmp_path)).save(tmp_path)
    assert NoteCoder.load(tmp_path).code(NOTE, top=3) == coder.code(NOTE, top=3) != []
