"""`notecontrast export`: a note encoder as a folder that needs no `nclib`."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import save_file

from nclib import pretrained, silver
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.models.attention import FULL_ATTENTION_UP_TO, Blocks
from nclib.models.dual_encoder import DualEncoder, Projection
from nclib.models.encoders import NoteEncoder
from nclib.store import integrity
from nclib.system import files, outputs, stops

_DRAFT = "notecontrast-export"  # in the folder, hidden, while it is being written

_SENTENCE_TRANSFORMERS = """\
```python
from sentence_transformers import SentenceTransformer

vectors = SentenceTransformer(FOLDER).encode(notes)
```

Or with transformers alone:

"""
_TOKENIZED = """\
from transformers import AutoModel, AutoTokenizer

tokens = AutoTokenizer.from_pretrained(FOLDER)(notes, padding=True, truncation=True, return_tensors="pt")
"""
_GLOBAL_CLS = """\
tokens["global_attention_mask"] = 0 * tokens.attention_mask
tokens["global_attention_mask"][:, 0] = 1
"""
_STATES = "states = AutoModel.from_pretrained(FOLDER)(**tokens).last_hidden_state\n"
_POOLED = {
    "cls": "states = states[:, 0]\n",
    "mean": "real = tokens.attention_mask[..., None]\nstates = (states * real).sum(1) / real.sum(1)\n",
}
_PROJECTED = """\

import torch.nn.functional as F
from safetensors.torch import load_file

norm, dense = (load_file(f"{FOLDER}/{part}/model.safetensors") for part in ("2_LayerNorm", "3_Dense"))
states = F.layer_norm(states, states.shape[1:], norm["norm.weight"], norm["norm.bias"])
vectors = F.normalize(states @ dense["linear.weight"].T)
"""


def write(checkpoint: str | Path, folder: str | Path) -> str:
    """Export the checkpoint's note encoder. Return a line on how far the stock libraries agree with us."""
    notice = (
        pretrained.NOTICE if pretrained.is_named(checkpoint) else silver.notice(Path(checkpoint).expanduser())
    )
    checkpoint = pretrained.resolve(checkpoint)
    folder = Path(folder).expanduser()
    stage = checkpoints.read_record(checkpoint, None)["stage"]
    outputs.require_outside(folder, checkpoint)
    integrity.verify(checkpoint)
    model = checkpoints.load(checkpoint, stage)
    if not isinstance(model, DualEncoder | NoteEncoder):
        advice = "give a pretrained note encoder, such as notecontrast_8k"
        raise UserError(f"{checkpoint} holds {stage}; {advice}")
    if (pooling := getattr(model, "choices", {}).get("pooling", "cls")) not in list(_POOLED):
        raise UserError(f"{checkpoint} has your own pooling, which the stock libraries cannot do")
    encoder = checkpoints.note_encoder(model)
    if encoder.own_code or getattr(model, "has_own_projection", False):
        raise UserError(f"{checkpoint} has your own encoder or projection, which the stock libraries lack")
    projection = getattr(model, "note_projection", None)
    is_cls_global = encoder.pattern == "longformer" and projection is not None and pooling == "cls"
    agreement = f"{_agreement(encoder, is_cls_global)} {notice}".strip()
    readme = _readme(stage, agreement, projection is not None, pooling, is_cls_global)
    with _filling(folder) as draft:
        _write_transformer(draft, encoder)
        _write_modules(draft, encoder, projection, pooling)
        (draft / "README.md").write_text(readme, encoding="utf-8")
        for weights in list(draft.rglob("*.safetensors")):
            files.follow_umask(weights)
    return f"Wrote {stage} to {folder}. {agreement}"


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Yield a draft whose files then move into a new or empty folder. A failure leaves that as it was.

    The draft lies inside, since the folder may be a mount, or the only place that the user may write.
    """
    draft = folder / f".{_DRAFT}.draft"
    is_new = not folder.exists()
    try:
        with outputs.locked(folder / _DRAFT):
            if any(not path.name.startswith(f".{_DRAFT}.") for path in folder.iterdir()):
                raise UserError(f"{folder} is not empty")
            shutil.rmtree(draft, ignore_errors=True)  # of an export that was killed
            try:
                draft.mkdir()
                yield draft
                with stops.uninterrupted():
                    for path in list(draft.iterdir()):
                        path.rename(folder / path.name)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    except (OSError, SafetensorError) as error:
        raise UserError(f"cannot write {folder} ({getattr(error, 'strerror', None) or error})") from None
    finally:
        if is_new and folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def _write_transformer(folder: Path, encoder: NoteEncoder) -> None:
    transformers.logging.disable_progress_bar()
    lm = encoder.lm
    if encoder.pattern == "big_bird":  # the stock model pads to whole blocks, and needs their positions
        lm = encoder.stretched(encoder.max_length + -encoder.max_length % lm.config.block_size).lm
    stock = transformers.AutoModel.from_config(lm.config, dtype=torch.float32)
    lacking = stock.load_state_dict(lm.base_model.state_dict(), strict=False).missing_keys
    for unused in lacking:  # a pooler. Ours has none; were it missing, every load would warn.
        stock.state_dict()[unused].zero_()
    stock.save_pretrained(folder)
    tokenizer = encoder.tokenizer
    tokenizer.model_max_length = encoder.max_length
    tokenizer.split_special_tokens = True
    tokenizer.init_kwargs["split_special_tokens"] = True  # "[MASK]" in a note is text
    checkpoints.save_tokenizer(tokenizer, folder)


def _agreement(encoder: NoteEncoder, is_cls_global: bool) -> str:
    config = encoder.lm.config
    if is_cls_global:
        return (
            "transformers gives our vectors if CLS has global attention, as in the export's README.md. "
            "sentence-transformers gives it none, so its vectors differ."
        )
    if encoder.pattern == "big_bird" and config.attention_type == "block_sparse":
        short = Blocks(config.block_size, config.num_random_blocks).dense_up_to
        return (
            "The stock libraries give our vectors for one note at a time (batch_size=1), the longest first. "
            f"Stock BigBird's blocks depend on padding, and a note of up to {short} tokens turns it dense."
        )
    if encoder.pattern != "bigbird" or encoder.max_length <= FULL_ATTENTION_UP_TO:
        return f"The stock libraries give our vectors for notes of up to {encoder.max_length:,} tokens."
    return (
        f"The stock libraries give our vectors only for notes of up to {FULL_ATTENTION_UP_TO} tokens. "
        "Longer ones were read with BigBird's sparse attention, which those libraries replace with dense "
        "attention, so their vectors differ."
    )


def _write_modules(folder: Path, encoder: NoteEncoder, projection: Projection | None, mode: str) -> None:
    """Write sentence-transformers' modules. Its defaults would average the tokens and add a tanh."""
    width = encoder.width
    modes = {"pooling_mode_cls_token": mode == "cls", "pooling_mode_mean_tokens": mode == "mean"}
    pooling = {"word_embedding_dimension": width, **modes}
    modules: list[tuple[str, dict[str, Any], dict[str, torch.Tensor]]] = [("Pooling", pooling, {})]
    if projection:
        dense = {"in_features": width, "out_features": width, "bias": False}
        dense_config = dense | {"activation_function": "torch.nn.modules.linear.Identity"}
        modules += [
            ("LayerNorm", {"dimension": width}, projection.norm.state_dict(prefix="norm.")),
            ("Dense", dense_config, projection.linear.state_dict(prefix="linear.")),
            ("Normalize", {}, {}),
        ]
    listed = [("Transformer", "")]
    for name, config, weights in modules:
        module_folder = folder / f"{len(listed)}_{name}"
        module_folder.mkdir()
        listed.append((name, module_folder.name))
        _write_json(module_folder / "config.json", config)
        if weights:
            save_file(weights, module_folder / "model.safetensors")
    rows = [
        {"idx": place, "name": str(place), "path": path, "type": f"sentence_transformers.models.{name}"}
        for place, (name, path) in enumerate(listed)
    ]
    _write_json(folder / "modules.json", rows)
    _write_json(folder / "sentence_bert_config.json", {"max_seq_length": encoder.max_length})


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")


def _readme(stage: str, agreement: str, is_projected: bool, pooling: str, is_cls_global: bool) -> str:
    vector = "its unit vector in the space shared with the codes" if is_projected else "its CLS state"
    code = _TOKENIZED + (_GLOBAL_CLS if is_cls_global else "") + _STATES + _POOLED[pooling]
    if is_projected:
        code += _PROJECTED
    return f"""# The note encoder of {stage}

A note becomes {vector}. {agreement}

{"" if is_cls_global else _SENTENCE_TRANSFORMERS}```python
{code}```

Training notes had their runs of white space joined, and MIMIC's placeholders removed. This is a research
tool, and its weights may carry the restrictions of its training data and of its backbone.
"""
