"""The model `icd10cm`, which ships with the package. README.md beside this is its card."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file, save_file

from nclib.data.sequences import SPECIALS
from nclib.errors import UserError
from nclib.pretrained import cache, compact

if TYPE_CHECKING:
    from nclib.workbook.stage import Stage

NAME = "icd10cm"
SHIPPED = Path(__file__).parent
WEIGHTS, MAPS, CARD = SHIPPED / "weights.xz", SHIPPED / "maps.xz", SHIPPED / "README.md"
TITLES = "titles.json"  # of the codes, in the order of their tokens
NAME_VECTORS = "codes.lm.name_vectors"
NOTICE = "It trained on model-labelled names and pairs, and on simulated visits."


def is_named(model: str | Path) -> bool:
    """Say whether a model's folder is given as this name. A checkpoint's folder of that name comes first."""
    return str(model) == NAME and not Path(model, "checkpoint.json").exists()


def resolve(model: str | Path) -> Path:
    """Return a model's folder."""
    return folder() if is_named(model) else Path(model).expanduser()


def folder() -> Path:
    """Return the model as an ordinary checkpoint."""
    return cache.folder("model", [WEIGHTS, CARD], _unpack)


def _unpack(into: Path) -> None:
    arrays = compact.read(WEIGHTS)
    compact.write_files(arrays, into)
    vectors = compact.name_vectors(json.loads((into / TITLES).read_bytes()), arrays)
    names = np.pad(vectors.astype(np.float16), ((len(SPECIALS), 0), (0, 0)))
    save_file(compact.weights(arrays) | {NAME_VECTORS: names}, into / "model.safetensors")
    shutil.copyfile(CARD, into / CARD.name)


def backbone() -> Path:
    """Return its note encoder as a folder for stock transformers, from which a profile can start."""
    return cache.folder("backbone", [WEIGHTS], _write_backbone)


def _write_backbone(into: Path) -> None:
    model, prefix = folder(), "notes.lm."
    weights = load_file(model / "model.safetensors")
    body = {
        name.removeprefix(prefix): one for name, one in weights.items() if name.startswith(f"{prefix}bert.")
    }
    save_file(body, into / "model.safetensors", {"format": "pt"})
    config = json.loads((model / "checkpoint.json").read_bytes())["model"]["notes"]["config"]
    (into / "config.json").write_text(json.dumps(config), encoding="utf-8")
    shutil.copytree(model / "tokenizer", into, dirs_exist_ok=True)


def require_or_suggest(stage: "Stage") -> Path:
    """Return a stage's folder, or tell a notebook's reader what works before any run has finished."""
    try:
        return stage.require()
    except UserError as error:
        raise UserError(f'{error}. With no run, set params_path = "{NAME}"') from None
