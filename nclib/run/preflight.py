"""What would stop a later stage is tried at the start, before days of pretraining."""

import tempfile
import traceback
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nclib import params
from nclib.data.sequences import Vocabulary
from nclib.errors import UserError
from nclib.models import backbones, checkpoints, heads
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder, NoteEncoder
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker
from nclib.objectives import multilabel
from nclib.objectives.contrastive import Contrastive
from nclib.params import OPEN
from nclib.params.own_code import KEYS, is_own
from nclib.train.steps import batch_loss
from nclib.workbook import Workbook


class Preflight:
    def __init__(self, workbook: Workbook) -> None:
        self.workbook = workbook

    @cached_property
    def _backbone(self) -> NoteEncoder:
        return backbones.load(self.workbook.params.backbone)[0]

    def heads(self) -> None:
        """Check that the backbone loads, and its tokenizer suits each head. This needs no data."""
        for stage in self.workbook.labels.values():
            for head in [] if stage.done else set(stage.settings["heads"]):
                if not is_own(head):
                    heads.build(head, self._backbone, ["a label"])

    def prompts(self, task: str, descriptions: Sequence[str]) -> None:
        """Check that the task's longest prompt leaves room for a note."""
        settings = self.workbook.labels[task].settings
        encoder = self._backbone.stretched(settings["max_length"])
        if task == OPEN:
            Reranker(encoder, "linear", settings["slots"], settings["name_words"]).names(descriptions)
        else:
            PromptHead(encoder, descriptions, "linear")


def own_code(workbook: Workbook) -> None:
    """Try each loss, pooling and head of the user's on a tiny model: it must train, and reload as it was."""
    for name, section in workbook.params:
        for key in (key for key in KEYS if is_own(getattr(section, key, None))):
            file, _, title = getattr(section, key).rpartition(":")
            where = f"variants.{workbook.variant}." * bool(workbook.variant) + f"{name}.{key}"
            try:
                _try_head(section) if key == "head" else _try_alignment(key, section.choices()[key])
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                lines = [frame.lineno for frame in frames if frame.filename == f"{file}.py"]
                place = f"{file}.py" + (f", line {lines[-1]}" if lines else "")
                cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
                raise UserError(f"{where}: {title} failed on a tiny example ({place}): {cause}") from None


def _tiny() -> tuple[NoteEncoder, list]:
    encoder = backbones.load(params.Backbone(name=params.TINY))[0]
    return encoder, [encoder.tokenize(text) for text in ("fever", "a cough and a rash", "no pain at all")]


def _try_alignment(key: str, spec: dict) -> None:
    (encoder, notes), codes = _tiny(), Vocabulary(["A00", "B00", "C00"])
    model = DualEncoder(encoder, CodeEncoder.fresh(codes, params.CodeEncoder(layers=1, width=16, heads=2)))
    model.choose({key: spec})
    objective = Contrastive(model, notes, [codes.encounter([code]) for code in codes.codes], 3, 1000)
    _rehearse(objective, lambda: np.array(objective.evaluate()["contrastive_loss"]))


def _try_head(schedule: params.Finetune) -> None:
    (encoder, notes), gold = _tiny(), np.eye(3, 50, dtype=bool)
    model = heads.build(schedule.head, encoder, [f"label {n}" for n in range(50)], **schedule.head_params)
    objective = multilabel.MultiLabel(model, notes, gold, 10_000)
    _rehearse(objective, objective.predict)


def _rehearse(objective: Any, answer: Any) -> None:
    """Take a step's gradient, move every weight, and check that a checkpoint gives the same answer."""
    if not batch_loss(objective).isfinite():
        raise UserError("its loss is not finite on a tiny example")
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        for weight in objective.model.parameters():
            weight.add_(torch.randn_like(weight), alpha=0.01)
        before = answer()
        checkpoints.save(objective.model, Path(folder), "example")
        objective.model = checkpoints.load(Path(folder), "example")
        if not np.allclose(before, answer(), rtol=1e-4, atol=1e-5):
            raise UserError(
                "it answers differently once saved and reloaded; keep what it learns or draws at random "
                "in an nn.Parameter or a registered buffer"
            )
