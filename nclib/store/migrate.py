"""What the stored folders of releases 0.3 and 0.4 need in order to be read as today's.

Everything is migrated as it is read, so that a folder that may not be written to opens too.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from nclib.store import contents
from nclib.store.contents import MANIFEST
from nclib.system import digests

SHIPPED = "shipped"  # stands for the hash of a notebook that its user has not edited, of whichever release
_NOTEBOOKS_OF_0_4 = {  # the hashes that its manifests have for them, from 01_data to 16_aligned_space
    "34f2f1944809adc4",
    "c2ca95f9ec353a4a",
    "aa9249024a4ee4e9",
    "90993ab72d391484",
    "4d2ffe2dde1f9c04",
    "a3e8fd41ba126f92",
    "15a492053c993d5e",
    "5eb035902105d361",
    "3bfced9d710b7361",
    "30d5bd947cce4a8d",
    "a45de83473d0cc53",
    "05910dbe7adb1288",
    "96f781caf33167fb",
    "29726e48638d0fff",
}
RENAMED = {  # notebooks, and the ones that had their stages in 0.4
    "01b_silver_pairs": "14_silver_pairs",
    "06b_cloze": "15_cloze",
    "07a_other_heads": "07_finetune",
    "07b_aligned_space": "16_aligned_space",
}
GONE = ("11_speed", "12_your_idea", "14_silver_pairs", "15_cloze", "16_aligned_space")  # by those names
UNNAMED_INPUT = {"labels": "data", "full/tfidf": "tokens"}  # which 0.3, or 0.4, read without recording it


def record(stored: dict[str, Any]) -> dict[str, Any]:
    """Bring up what a manifest or a resume save says of its code. 0.3 said nothing of it."""
    notebook = stored.get("notebook")
    if notebook is None or notebook in _NOTEBOOKS_OF_0_4:
        notebook = SHIPPED
    return {"code": {}} | stored | {"notebook": notebook}


def save(stored: dict[str, Any]) -> dict[str, Any]:
    """Bring up the record of a resume save. 0.3 counted only the seconds of training."""
    return {"stage_seconds": stored["progress"]["seconds"]} | record(stored)


def with_input(manifest: dict[str, Any], name: str, theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Name an input in a manifest that lacks it, if the input that is there is the one that was read."""
    if name in manifest["inputs"] or not theirs or theirs["finished"] > manifest["finished"]:
        return manifest
    return manifest | {"inputs": manifest["inputs"] | {name: theirs["digest"]}}


def blend(manifest: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Keep a blend that is the retriever alone. Any other of 0.3 or 0.4 could lift a negated code."""
    mix = manifest["facts"].get("mix")
    if "demotes" in settings and mix and not mix["reranker"]:
        return manifest | {"params": manifest["params"] | {"demotes": True}}
    return manifest


def keeps_retired_codes(facts: Mapping[str, Any]) -> bool:
    """Tell the tables of 0.3 and 0.4, in which ICD-9 could map to a retired code, by the count they lack."""
    return "codes_mapped_to_successors" not in facts


def calibrator(weights: dict[str, Any], signals: int) -> dict[str, Any]:
    """Widen a calibrator of 0.3, so that the signals that came later count for nothing."""
    widened = {}
    for name in ("centre", "factor", "hidden.weight", "direct.weight"):
        *rows, known = weights[name].shape
        widened[name] = weights[name].new_zeros(*rows, signals)
        widened[name][..., :known] = weights[name]
    return weights | widened


def _added_or_changed(folder: Path) -> list[Path]:
    finished = (folder / MANIFEST).stat().st_mtime_ns
    return sorted(path for path in contents.of(folder) if path.stat().st_mtime_ns > finished)


def unlisted_files(folder: Path, manifest: Mapping[str, Any]) -> list[Path]:
    """Return the files of a result of 0.3, whose manifest has only one digest of them all.

    The list is empty if neither all the files nor those that are older than the manifest have that digest.
    """
    present = set(contents.of(folder))
    for files in (present, present.difference(_added_or_changed(folder))):
        if digests.digest(files) == manifest["digest"]:
            return sorted(files)
    return []


def unlisted_damage(folder: Path, manifest: Mapping[str, Any]) -> str:
    """Say what is wrong with a result of 0.3. Once a drawn file has changed, its digest can tell nothing."""
    newer = _added_or_changed(folder)
    if any(contents.is_drawn(path.relative_to(folder)) for path in newer):
        return ""
    if unlisted_files(folder, manifest) or manifest["digest"] == digests.digest([]):
        return ""
    if len(newer) == 1:
        return f"{newer[0]} has changed since it was written"
    return f"a file in {folder} is missing or has changed since it was written"


def _manifest(folder: Path) -> dict[str, Any]:
    """Return a folder's manifest, which is empty if it is missing, damaged or someone else's."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return {}
    is_ours = isinstance(manifest, dict) and manifest.keys() >= {"stage", "params", "inputs", "digest"}
    return manifest if is_ours else {}


def is_unmarked_run(folder: Path, has_params: bool) -> bool:
    """Tell a run of 0.3 or 0.4 by two of its three signs. One that only notebooks made has no params."""
    signs = [has_params, (folder / "logs" / "progress.log").is_file(), bool(_manifest(folder / "data"))]
    return sum(signs) >= 2


def params(values: dict[str, Any], run: Path) -> dict[str, Any]:
    """Tie a run's `data.open` to the files that its tables were made from."""
    data = values.get("data")
    if not isinstance(data, dict) or data.get("open") != "true" or "open_digest" in data:
        return values
    source = _manifest(run / "data").get("inputs", {}).get("source")
    return values | {"data": data | {"open_digest": source}}


def inputs(run: Path) -> dict[str, Any]:
    """Return what a run's description would remember of the user's files. 0.3 and 0.4 stored none."""
    data, results = _manifest(run / "data"), _manifest(run / "results")
    if not (data and results and (run / "params.yaml").is_file()):
        return {}
    saved = yaml.safe_load((run / "params.yaml").read_bytes())
    found = {}

    def remember(values: Any, **facts: Any) -> None:
        if paths := sorted(_paths(values)):
            found["\n".join(paths)] = {"files": paths, "facts": facts}

    name = results["params"]["data"].removesuffix(", with model-labelled pairs")
    source = {"name": name, "is_simulated": name.startswith("simulated")}
    if saved["data"]["histories"]:
        source["histories_name"] = "simulated data" if "simulated" in name else "the source data.histories"
    remember(saved["data"], digest=data["inputs"]["source"], **source)
    for section, stage in (("matching", "full/matcher"), ("teacher", "silver/teacher")):
        if digest := _manifest(run / stage).get("params", {}).get("names_digest"):
            remember(saved[section], digest=digest)
    if digest := _manifest(run / "full/first_stage").get("inputs", {}).get("source"):
        remember(saved["retriever"], digest=digest)
    return found


def _paths(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [
            path for each in (value.values() if isinstance(value, dict) else value) for path in _paths(each)
        ]
    return [value] if isinstance(value, str) and Path(value).is_absolute() else []


def executed_as(name: str) -> str:
    """Return the name that 0.4 gave a job's executed notebook."""
    for now, then in RENAMED.items():
        if name.startswith(now):
            return then + name.removeprefix(now)
    return name


def quoting(notebooks: Path) -> set[str]:
    """Return "" if the base's executed notebooks quote notes, and the name of each variant whose do."""
    found = set()
    for path in notebooks.glob("01_data*.ipynb"):
        if b'"A note (' in path.read_bytes().replace(b'\\"A note (', b""):  # in an output, not in the code
            found.add(path.stem.partition("@")[2])
    return found


def comparison_files(folder: Path) -> list[str]:
    """Return the files that 0.4's `compare` wrote in a folder, of which it kept no list."""
    always = ["comparison.md", "metrics.csv", "differences.csv", "tables.md", "tables.tex", "tables.html"]
    if not all((folder / name).is_file() for name in always):
        return []
    names = [*always, "models.png", "models.pdf", "differences.png", "differences.pdf"]
    for table in ("params", "variants", "over_pretraining", "retrieval"):
        names += [f"tables/{table}.{kind}" for kind in ("md", "html", "tex")]
        names.append(f"tables/tabular/{table}.tex")
    return names


def history_settings(folder: Path) -> tuple[int | None, dict[str, Any]]:
    """Return the `max_length` and the `Icd9Mapping` fields of the code encoder that a stage grew from.

    Checkpoints of 0.3 and 0.4 lack them, so they are read from the run that the stage lies in.
    """
    folder = folder.resolve()
    manifests = _manifests_around(folder)
    own = manifests.get(folder, {})
    code_encoder, data = (_ancestor(own, stage, manifests) for stage in ("code_encoder", "data"))
    max_length = code_encoder["params"].get("max_length") if code_encoder else None
    if not data:
        return max_length, {"is_guess": True}
    seed = (data["params"].get("histories") or data["params"])["seed"]
    drawn = {"seed": seed, "keeps_retired": keeps_retired_codes(data["facts"])}
    # A manifest names no path, but its source's digest covers the mapping file. So any present `data` with
    # that digest was made with the same file, which the params beside it name.
    for other, manifest in manifests.items():
        if manifest["stage"] == "data" and manifest["inputs"] == data["inputs"]:
            with suppress(OSError, KeyError, TypeError, yaml.YAMLError):
                return max_length, drawn | {"gem_path": _gem_path(other.parent)}
    return max_length, drawn | {"is_guess": True}


def _manifests_around(folder: Path) -> dict[Path, dict[str, Any]]:
    """Read the manifests of a stage and of the run that it lies in, the nearest first."""
    folders = [folder]
    for run in folder.parents:
        if _manifest(run / "data"):
            found = (path.parent for path in run.rglob(MANIFEST))
            folders += sorted(found, key=lambda path: (len(path.parts), path))
    return {each: manifest for each in folders if (manifest := _manifest(each))}


def _ancestor(manifest: dict[str, Any], stage: str, manifests: Mapping[Path, dict]) -> dict[str, Any] | None:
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
    saved = yaml.safe_load((run / "params.yaml").read_bytes())
    if "extends" in saved:  # a variant's file, two folders below the run's
        base = yaml.safe_load((run.parent.parent / "params.yaml").read_bytes())
        changes = base["variants"][saved["variant"].partition("+")[0]]
        saved = {"data": base["data"] | changes.get("data", {})}
    path = saved["data"]["gem_path"]
    return None if path is None else Path(path)  # a sweep's list of paths is a TypeError
