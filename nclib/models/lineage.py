"""How a code encoder's histories were prepared, read from its run if its checkpoint does not say."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from nclib.data.sequences import Icd9Mapping
from nclib.errors import UserError
from nclib.system import integrity

_PARAMS = "params.yaml"
Manifests = dict[Path, dict[str, Any]]  # by folder


def history_settings(folder: Path) -> tuple[int | None, Icd9Mapping]:
    """Return the `max_length` and the mapping of the code encoder that a stage grew from, where they show."""
    folder = folder.resolve()
    manifests = _manifests_around(folder)
    own = manifests.get(folder, {})
    code_encoder = _ancestor(own, "code_encoder", manifests)
    max_length = code_encoder["params"].get("max_length") if code_encoder else None
    data = _ancestor(own, "data", manifests)
    if not data:
        return max_length, Icd9Mapping(is_guess=True)
    seed = (data["params"].get("histories") or data["params"])["seed"]
    # A manifest names no path, but its source's digest covers the mapping file. So any present `data` with
    # that digest was made with the same file, which the params beside it name.
    for other, manifest in manifests.items():
        if manifest["stage"] == "data" and manifest["inputs"] == data["inputs"]:
            with suppress(OSError, KeyError, TypeError, yaml.YAMLError):
                return max_length, Icd9Mapping(seed, _gem_path(other.parent))
    return max_length, Icd9Mapping(seed, is_guess=True)


def _manifests_around(folder: Path) -> Manifests:
    """Read the manifests of a stage and of the run that it lies in, the nearest first."""
    folders = [folder]
    for run in folder.parents:
        if (run / "data" / integrity.MANIFEST).exists():
            found = (path.parent for path in run.rglob(integrity.MANIFEST))
            folders += sorted(found, key=lambda path: (len(path.parts), path))
    manifests = {}
    for each in folders:
        with suppress(OSError, UserError):  # another stage's damage is no reason to refuse this one
            manifests[each] = integrity.read_manifest(each, "")
    return {each: manifest for each, manifest in manifests.items() if manifest}


def _ancestor(manifest: dict[str, Any], stage: str, manifests: Manifests) -> dict[str, Any] | None:
    """Follow the digests of a result's inputs, since a stage of the run may have been replaced."""
    if manifest.get("stage") == stage:
        return manifest
    for parent in manifests.values():
        is_input = manifest.get("inputs", {}).get(parent["stage"]) == parent["digest"]
        if is_input and (found := _ancestor(parent, stage, manifests)):
            return found
    return None


def _gem_path(run: Path) -> Path | None:
    """Read `data.gem_path` of a run or a variant as plain YAML: a profile would allow the code it names."""
    saved = yaml.safe_load((run / _PARAMS).read_bytes())
    if "extends" in saved:  # a variant's file, two folders below the run's
        base = yaml.safe_load((run.parent.parent / _PARAMS).read_bytes())
        changes = base["variants"][saved["variant"].partition("+")[0]]
        saved = {"data": base["data"] | changes.get("data", {})}
    path = saved["data"]["gem_path"]
    return None if path is None else Path(path)  # a sweep's list of paths is a TypeError
