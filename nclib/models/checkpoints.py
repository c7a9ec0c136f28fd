"""Models on disk: safetensors weights, the tokenizer, and a JSON file that says what they are."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_model, save_file
from torch import nn
from transformers import AutoConfig, AutoTokenizer

from nclib.data.sequences import Vocabulary
from nclib.errors import UserError
from nclib.models import heads
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder, NoteEncoder
from nclib.system import files

FORMAT = 1


def save(
    model: nn.Module,
    folder: Path,
    stage: str,
    labels: list[str] | None = None,
    threshold: float | None = None,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Save tied weights once. `save_model` lists them in random order, so equal models would hash differently.
    with files.replacing(folder / "model.safetensors") as draft:
        save_file(dict(model.named_parameters()), draft)
    for module in model.modules():
        if isinstance(module, NoteEncoder):
            module.tokenizer.save_pretrained(folder / "tokenizer")
    record = {"format": FORMAT, "stage": stage, "labels": labels, "threshold": threshold}
    record["model"] = _describe(model)
    (folder / "checkpoint.json").write_text(json.dumps(record, indent=1), encoding="utf-8")


def read_record(folder: Path, stage: str | None) -> dict[str, Any]:
    """Return the checkpoint's stage, labels, threshold and shape. One from another stage is refused."""
    try:
        record = json.loads((folder / "checkpoint.json").read_bytes())
    except (OSError, ValueError):
        raise UserError(f"{folder} holds no readable checkpoint{f' of {stage}' if stage else ''}") from None
    if record["format"] > FORMAT:
        raise UserError(f"{folder} is in checkpoint format {record['format']}: upgrade notecontrast-workbook")
    if stage and record["stage"] != stage:
        raise UserError(f"{folder} holds a checkpoint of {record['stage']}, not of {stage}")
    return record


def load(folder: Path, stage: str) -> Any:
    """Return the model, on the CPU, in eval mode.

    It is built by its constructor and then filled: `from_pretrained` leaves some buffers uninitialised.
    """
    model = _build(read_record(folder, stage)["model"], folder)
    weights = folder / "model.safetensors"
    try:
        load_model(model, weights, strict=True)
    except (OSError, RuntimeError, SafetensorError):
        raise UserError(f"{weights} is missing or is not the weights of {stage}") from None
    return model.eval()


def note_encoder(model: Any) -> NoteEncoder:
    if isinstance(model, heads.Head):
        return model.encoder
    return model.notes if isinstance(model, DualEncoder) else model


def _describe(model: nn.Module) -> dict[str, Any]:
    match model:
        case CodeEncoder():
            config = model.lm.config.to_dict()
            return {"kind": "codes", "config": config, "vocabulary": model.vocabulary.codes}
        case NoteEncoder():
            return {"kind": "notes", "config": model.lm.config.to_dict(), "attention": model.pattern}
        case DualEncoder():
            return {"kind": "dual", "notes": _describe(model.notes), "codes": _describe(model.codes)}
        case heads.Head():
            modules = (each.__module__ for each in type(model).__mro__)
            kind = next(module for module in modules if module.startswith(heads.__name__))
            options = {"options": arguments} if (arguments := model.arguments()) else {}
            return {"kind": kind.rpartition(".")[2], "notes": _describe(model.encoder), **options}
    raise TypeError(type(model).__name__)


def _build(description: dict[str, Any], folder: Path) -> Any:
    config = AutoConfig.for_model(**description["config"]) if "config" in description else None
    match description["kind"]:
        case "codes":
            return CodeEncoder(config, Vocabulary(description["vocabulary"]))
        case "notes":
            if not (folder / "tokenizer" / "tokenizer.json").exists():
                raise UserError(f"{folder / 'tokenizer'} is missing from the checkpoint")
            tokenizer = AutoTokenizer.from_pretrained(folder / "tokenizer")
            return NoteEncoder(config, tokenizer, description["attention"])
        case "dual":
            return DualEncoder(_build(description["notes"], folder), _build(description["codes"], folder))
        case kind:
            return heads.find(kind)(_build(description["notes"], folder), **description.get("options", {}))
