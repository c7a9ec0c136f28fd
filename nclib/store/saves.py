"""The resume saves of an unfinished stage. Those of other params are put by, since they may hold days."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from nclib.store import migrate
from nclib.store.runs import REPLACED

SAVES = ".resume"  # in a stage's folder, from its first start until it has finished
PUT_BY = f"{REPLACED}/saves"  # in a run's folder


def records(folder: Path) -> dict[Path, dict[str, Any]]:
    """Return what each save in a stage's folder says of itself. Training reports one that is damaged."""
    found = {}
    for path in sorted((folder / SAVES).glob("*.safetensors")):
        try:
            with safe_open(path, "np") as file:
                found[path] = migrate.save(json.loads(file.metadata()["record"]))
        except (SafetensorError, KeyError):
            continue
    return found


def _place(out: Path, stage: str, recipe: Mapping[str, Any]) -> Path:
    return out / PUT_BY / stage / hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()[:16]


def put_by(folder: Path, out: Path, stage: str, unless: Mapping[str, Any] | None = None) -> None:
    """Move the saves out of a stage's folder, but for those whose recipe is `unless`."""
    for path, record in records(folder).items():
        if record["recipe"] != unless:
            place = _place(out, stage, record["recipe"])
            place.mkdir(parents=True, exist_ok=True)
            path.replace(place / path.name)


def bring_back(folder: Path, out: Path, stage: str, recipe: Mapping[str, Any]) -> None:
    for path in _place(out, stage, recipe).glob("*.safetensors"):
        if not (folder / SAVES / path.name).exists():
            path.replace(folder / SAVES / path.name)
