"""What would stop a later stage is tried at the start, before days of pretraining."""

import tempfile
import traceback
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from nclib import params
from nclib.coder.text.language import Language
from nclib.data.sequences import EXTRA, Vocabulary
from nclib.errors import UserError
from nclib.intake import terms
from nclib.models import backbones, checkpoints, devices, heads
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder, NoteEncoder
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker
from nclib.objectives import multilabel
from nclib.objectives.contrastive import Contrastive
from nclib.params import FULL
from nclib.params.own_code import KEYS
from nclib.system import cards, named_code
from nclib.train.steps import batch_loss
from nclib.workbook.description import Run


class Preflight:
    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def _backbone(self) -> NoteEncoder:
        return backbones.load(self.run.params.backbone)[0]

    def heads(self) -> None:
        """Check that the backbone loads, and its tokenizer suits each head. This needs no data."""
        left = [stage for stage in self.run.of_kind("labels") if not stage.done]
        for head in {head for stage in left for head in stage.settings["heads"]}:
            if not named_code.is_reference(head):
                heads.build(head, self._backbone, ["a label"])

    def prompts(self, task: str, descriptions: Sequence[str]) -> None:
        """Check that the task's longest prompt leaves room for a note."""
        settings = self.run.labels(task).settings
        encoder = self._backbone.stretched(settings["max_length"])
        if task == FULL:
            Reranker(encoder, "linear", settings["slots"], settings["name_words"]).names(descriptions)
        else:
            PromptHead(encoder, descriptions, "linear")


def device(compute: params.Compute, must_exist: bool = True) -> str:
    """Say what a run computes on and, if the machine has a card that torch cannot use, what to install."""
    try:
        found = devices.pick_device(compute, compute.processes)
    except UserError as error:
        if must_exist:
            raise
        return f"Device: none that would do. {error}"
    precision = "bf16" if devices.uses_bf16(compute, found) else "fp32"
    if found.type == "cuda":
        line = f"Device: {devices.gpus(compute)} × {devices.name(found)}, {precision}."
    else:
        threads = torch.get_num_threads()
        line = f"Device: the CPU, {threads} {'thread' if threads == 1 else 'threads'}, {precision}."
    advice = "" if compute.device == "cpu" else cards.advice()
    return f"{line}\nwarning: {advice}" if advice else line


def models(run: Run) -> None:
    """Check the backbone's name, and all that the user has added to the models."""
    backbones.load_config(run.params.backbone)
    _names(run)
    own_code(run)


def _names(run: Run) -> None:
    """Check the words and the files of terms that each span matcher is going to read."""
    for stage in run.own:
        if stage.training and stage.training.examples == "spans" and not stage.done:
            Language.of(run.params.data.language, run.params.wording)
            for path in stage.training.schedule.names_path:
                terms.check(path)


def own_code(run: Run) -> None:
    """Try each piece of the user's code on a tiny model: it must train, and reload as it was."""
    for name, section in run.params:
        for key in (key for key in KEYS if named_code.is_reference(getattr(section, key, None))):
            file, _, title = getattr(section, key).rpartition(":")
            where = f"variants.{run.variant}.{name}.{key}" if run.variant else f"{name}.{key}"
            try:
                if key == "head":
                    _try_head(section)
                else:
                    _try_alignment(section, key, run.params.data.extra_columns)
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


def _try_alignment(section: params.Schedule, key: str, extra_columns: Sequence[str]) -> None:
    (encoder, notes), codes = _tiny(), Vocabulary(["A00", "B00", "C00"])
    size = params.CodeEncoder(layers=1, width=16, heads=2)
    if isinstance(section, params.CodeEncoder):
        size = size.model_copy(update=section.model_dump(include={"encoder", "encoder_params"}))
    if isinstance(section, params.NoteLM):
        encoder = encoder.as_own(section.own("encoder")).stretched(1024)
    model = DualEncoder(encoder, CodeEncoder.fresh(codes, size))
    if key != "encoder":
        model.choose({key: section.own(key)})
    rows = pd.DataFrame({"icd10": codes.codes} | {EXTRA + name: [1, 50, np.nan] for name in extra_columns})
    objective = Contrastive(model, notes, codes.code_sets(rows.reset_index(), "index", 9)[1], 3, 1000)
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
