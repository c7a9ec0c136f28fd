"""Models on disk: safetensors weights, the tokenizer, and a JSON file that says what they are."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_model, save_file
from torch import Tensor, nn

from nclib import code_systems
from nclib.data.sequences import Icd9Mapping, Vocabulary
from nclib.errors import COPY_AGAIN, UserError, forbidden
from nclib.models import heads
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder, Encoder, NoteEncoder
from nclib.models.fast import bare
from nclib.models.fast.stored_tokenizer import StoredTokenizer
from nclib.system import digests, files, named_code

FORMAT = 1
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_ADVICE = "put your own part in a file, and name it in the profile as FILE:NAME"


def weights(model: nn.Module) -> dict[str, Tensor]:
    """Return all that a model has learned: its parameters, with tied ones once, and its persistent buffers.

    safetensors' `save_model` names tied weights in random order, so equal models would hash differently.
    """
    persistent = model.state_dict().keys()
    return dict(model.named_parameters()) | {
        name: one for name, one in model.named_buffers() if name in persistent
    }


def save(
    model: nn.Module,
    folder: str | Path,
    stage: str,
    labels: list[str] | None = None,
    threshold: float | None = None,
) -> None:
    record = {"format": FORMAT, "stage": stage, "labels": labels, "threshold": threshold}
    record["model"] = _describe(model)
    (folder := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
    with files.replacing(folder / "model.safetensors") as draft:
        save_file({name: tensor.contiguous() for name, tensor in weights(model).items()}, draft)
    for module in model.modules():
        if isinstance(module, NoteEncoder):
            save_tokenizer(module.tokenizer, folder / "tokenizer")
        if isinstance(module, CodeEncoder) and module.vocabulary.system.titles:
            module.vocabulary.system.write(folder)
        if isinstance(module, CodeEncoder) and (name := _gem_name(module.icd9_mapping)):
            with files.replacing(folder / name) as draft:
                shutil.copyfile(str(module.icd9_mapping.gem_path), draft)
    (folder / "checkpoint.json").write_text(json.dumps(record, indent=1), encoding="utf-8")


def save_tokenizer(tokenizer: Any, folder: Path) -> None:
    try:
        tokenizer.save_pretrained(folder)
    except Exception as error:  # on a full disk, the tokenizers library raises no narrower kind
        raise OSError(f"the tokenizer could not be saved: {error}") from error


def read_record(folder: str | Path, stage: str | None) -> dict[str, Any]:
    """Return the checkpoint's stage, labels, threshold and shape. One from another stage is refused."""
    folder = Path(folder).expanduser()
    require_readable(folder / "checkpoint.json")
    try:
        record = json.loads((folder / "checkpoint.json").read_bytes())
        if record["format"] > FORMAT:
            raise UserError(
                f"{folder} is in checkpoint format {record['format']}: upgrade notecontrast-workbook"
            )
        found = record["stage"]
    except (OSError, ValueError, KeyError, TypeError):
        wanted = f"checkpoint of {stage}" if stage else "checkpoint"
        raise UserError(
            f"{folder} holds no readable {wanted}: checkpoint.json is missing or damaged"
        ) from None
    if stage and found != stage:
        raise UserError(f"{folder} holds a checkpoint of {found}, not of {stage}")
    return record


def require_readable(*paths: Path) -> None:
    """Name a file that the user may not read. safetensors would call it missing."""
    for path in paths:
        try:
            path.open("rb").close()
        except PermissionError:
            raise forbidden(path) from None
        except OSError:
            continue  # its reader says what is lacking


def load(folder: str | Path, stage: str | None = None, is_bare: bool = False) -> Any:
    """Return the model, on the CPU, in eval mode. With `stage`, a checkpoint of another name is refused.

    It is built by its constructor and then filled: `from_pretrained` leaves some buffers uninitialised.
    With `is_bare`, a BERT or RoBERTa opens seconds sooner, but its `lm` is no transformers model.
    """
    folder = Path(folder).expanduser()
    record, path = read_record(folder, stage), folder / "model.safetensors"
    require_readable(path, *(folder / "tokenizer" / name for name in _TOKENIZER_FILES))
    if (description := record.get("model")) is None:
        raise _damaged(folder / "checkpoint.json")
    is_bare = is_bare and '"own_code"' not in json.dumps(description)  # such code may use all of transformers
    try:
        model = _build(description, partial(_build_encoder, folder, is_bare))
    except (UserError, MemoryError):
        raise
    except Exception as error:  # transformers checks a config with exceptions of many kinds
        if isinstance(error, OSError) and error.errno:  # the tokenizer opens from a temporary copy
            raise UserError(f"cannot open {folder} ({error.strerror})") from None
        raise _damaged(folder / "checkpoint.json") from error
    try:
        missing, unexpected = load_model(model, path, strict=False)
    except (OSError, RuntimeError, SafetensorError):
        missing, unexpected = ["all"], []
    if isinstance(model, DualEncoder) and model.lacks_its_loss:
        unexpected = [name for name in unexpected if not name.startswith("loss.")]
    if missing or unexpected:
        raise UserError(f"{path} is missing, damaged or not the weights of {record['stage']}; {COPY_AGAIN}")
    return model.eval()


def _damaged(path: Path) -> UserError:
    return UserError(f"{path} is {'damaged' if path.exists() else 'missing'}; {COPY_AGAIN}")


def require_storable(model: nn.Module) -> None:
    """Refuse a model that a checkpoint would not bring back as what it is. Training asks before it starts."""
    description = _describe(model)
    if "own_code" in description:  # its constructor may change the encoder; a run has tried it on a tiny one
        return
    encoders = {"notes": note_encoder(model), "codes": getattr(model, "codes", model)}
    with torch.random.fork_rng(devices=[]):
        rebuilt = _build(description, lambda part: encoders[part["kind"]])
    ours, theirs = ({name: one.shape for name, one in weights(each).items()} for each in (model, rebuilt))
    lost = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    for encoder in (each for each in model.modules() if isinstance(each, Encoder) and not each.own_code):
        lost += [name for name in weights(encoder) if not name.startswith("lm.")]
    if lost:
        raise UserError(f"a checkpoint could not rebuild this model's {lost[0]}; {_ADVICE}")


def note_encoder(model: Any) -> NoteEncoder:
    if isinstance(model, heads.Head):
        return model.encoder
    return model.notes if isinstance(model, DualEncoder) else model


def _describe(model: Any) -> dict[str, Any]:
    """Return what `_build` needs. Only exact types count, since a subclass would come back as its parent."""
    kind = type(model)
    own = {"own_code": model.own_code} if isinstance(model, Encoder) and model.own_code else {}
    if kind is CodeEncoder or (own and isinstance(model, CodeEncoder)):
        return _describe_codes(model) | own
    if kind is NoteEncoder or own:
        return {"kind": "notes", "config": model.lm.config.to_dict(), "attention": model.pattern} | own
    if kind is DualEncoder:
        if model.lacks_its_loss:
            raise named_code.refusal(model.choices["loss"])
        choices = {"choices": model.choices} if model.choices else {}
        return {"kind": "dual", "notes": _describe(model.notes), "codes": _describe(model.codes), **choices}
    if isinstance(model, heads.Head) and model.own_code:
        about = {"own_code": model.own_code, "descriptions": model.descriptions}
        return {"kind": "own_head", "notes": _describe(model.encoder), **about}
    if name := heads.name_of(kind):
        options = {"options": arguments} if (arguments := model.arguments()) else {}
        return {"kind": name, "notes": _describe(model.encoder), **options}
    raise UserError(f"a checkpoint could not rebuild a {kind.__name__}; {_ADVICE}")


def _describe_codes(encoder: CodeEncoder) -> dict[str, Any]:
    found = {"kind": "codes", "config": encoder.lm.config.to_dict(), "vocabulary": encoder.vocabulary.codes}
    if encoder.vocabulary.system.titles:  # else it is plain ICD-10-CM
        found["code_system"] = encoder.vocabulary.system.name
    if encoder.vocabulary.others:
        found["named_codes"] = encoder.vocabulary.others
    if encoder.extra_columns:
        found["extra_columns"] = encoder.extra_columns
    if encoder.max_length:
        found["max_length"] = encoder.max_length
    if not (mapping := encoder.icd9_mapping).is_guess:
        found["icd9_mapping"] = {"seed": mapping.seed, "file": _gem_name(mapping)}
        found["icd9_mapping"]["keeps_retired"] = mapping.keeps_retired
    return found


def _gem_name(mapping: Icd9Mapping) -> str | None:
    """Name the checkpoint's copy of `data.gem_path` by its contents, since tables are cached by path."""
    return f"gem_{digests.digest([mapping.gem_path])[:12]}.txt" if mapping.gem_path else None


def _build(description: dict[str, Any], encoder: Callable[[dict], Any]) -> Any:
    match description["kind"]:
        case "codes" | "notes":
            return encoder(description)
        case "dual":
            model = DualEncoder(encoder(description["notes"]), encoder(description["codes"]))
            model.choose(description.get("choices", {}))
            return model
        case "own_head":
            notes = encoder(description["notes"])
            return heads.build_own(description["own_code"], notes, description["descriptions"])
        case kind:
            return heads.find(kind)(encoder(description["notes"]), **description.get("options", {}))


def _build_encoder(folder: Path, is_bare: bool, description: dict[str, Any]) -> Encoder:
    if is_bare and bare.can_build(description["config"]):
        config = bare.Config(**description["config"])
    else:
        from transformers import AutoConfig  # it takes seconds, which a bare model spares

        config = AutoConfig.for_model(**description["config"])
    if description["kind"] == "codes":
        return _build_code_encoder(folder, config, description)
    tokenizer = _read_tokenizer(folder / "tokenizer", is_bare)
    return NoteEncoder.build(description.get("own_code"), config, tokenizer, description["attention"])


def _build_code_encoder(folder: Path, config: Any, description: dict[str, Any]) -> CodeEncoder:
    system = code_systems.read(folder) if "code_system" in description else code_systems.ICD10CM
    vocabulary = Vocabulary(description["vocabulary"], system, description.get("named_codes", ()))
    encoder = CodeEncoder.build(description.get("own_code"), config, vocabulary)
    encoder.extra_columns = description.get("extra_columns", [])
    if mapping := description.get("icd9_mapping"):
        gem_path = folder.resolve() / Path(mapping["file"]).name if mapping["file"] else None
        if gem_path and not gem_path.exists():
            raise _damaged(gem_path)
        encoder.icd9_mapping = Icd9Mapping(
            mapping["seed"], gem_path, False, mapping.get("keeps_retired", True)
        )
    encoder.max_length = description.get("max_length")
    return encoder


def _read_tokenizer(folder: Path, is_bare: bool) -> Any:
    for path in (folder / name for name in _TOKENIZER_FILES):
        if not path.exists():  # transformers would make up a tokenizer
            raise _damaged(path)
    try:
        tokenizer = StoredTokenizer(folder)
    except Exception:  # the tokenizers library raises no narrower kind
        raise UserError(f"{folder} has a damaged {' or '.join(_TOKENIZER_FILES)}; {COPY_AGAIN}") from None
    return tokenizer if is_bare else tokenizer.stock
