"""`notecontrast share`: a copy of a run with no text, no id and nothing about one patient.

It takes only the files that are listed here, so a file that a later release adds stays behind.
"""

import json
import os
import shutil
import tempfile
from collections import Counter
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml

from nclib import code_systems
from nclib.errors import UserError
from nclib.params import Params, own_code, profiles, trees
from nclib.report import task_facts
from nclib.report.paper_tables import Results
from nclib.run import locks, pages
from nclib.store import contents, integrity, runs
from nclib.store.contents import MANIFEST
from nclib.store.runs import SAVED, SHARED
from nclib.system import spreadsheets, trust
from nclib.workbook import Workbook, run_json
from nclib.workbook.description import Run
from nclib.workbook.stage import Stage

FORMAT = 1
CODE = "code"  # the copy's folder of the user's own files
_OF_EVERY_STAGE = ["history.csv", "chosen.json"]
_BY_KIND = {
    "data": [code_systems.FILE],
    "candidates_by_spans": ["ablation.csv"],
    "results": ["metrics.csv", "differences.csv", "rare_differences.csv", "groups.csv"],
    "errors": ["causes.csv", "labels.csv", "swaps.csv"],
    "embeddings": ["coordinates.parquet", "alignment.csv"],
    "explorer": ["codes.parquet", "spaces.safetensors"],
    "probes": ["metrics.csv"],
    "next_visit": ["metrics.csv"],
}
_WEIGHTS = ["checkpoint.json", "model.safetensors", "tokenizer/*", code_systems.FILE, "gem_*.txt"]
_LEFT = {  # by a pattern of their paths. The first that fits counts.
    "the notes, codes, ids and splits": ["data/*", "tokens/*", "silver/*", "*/labels.csv"],
    "executed notebooks, logs and live curves": ["notebooks/*", "logs/*", "tensorboard/*"],
    "scores and rankings of single notes": ["*scores_*", "*ranking*"],
    "caches, which hold ids": ["*.cache/*"],
    "weights and vocabularies": ["*.safetensors", "*checkpoint.json", "*/tokenizer/*", "coder/*"],
}


def write(folder: Path, out: Path, with_weights: bool = False) -> str:
    """Make the copy, and return what it took and what it left."""
    folder, out = folder.expanduser().resolve(), out.expanduser().resolve()
    if not runs.is_run(folder) or (folder / SHARED).exists():
        raise UserError(f"{folder} is no run's folder, or is a shared copy already")
    if out.is_relative_to(folder):
        raise UserError(f"{out} is inside the run; give a folder outside {folder}")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} is not empty; give a new folder")
    run = _open(folder)
    stages = [stage for stage in run.stages() if stage.done]
    if not stages:
        raise UserError(f"{folder} has no finished stage")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as scratch:
        draft = Path(scratch, out.name)
        runs.claim(draft)
        copy = _Copy(run, draft)
        taken = [path for stage in stages for path in copy.stage(stage, with_weights)]
        copy.description()
        shared = run_json.read(draft)
        assert shared
        pages.write(shared)
        draft.replace(out)
    return _in_words(run, out, taken, copy.code, with_weights)


def _open(folder: Path) -> Run:
    if (run := run_json.read(folder)) is None:
        raise UserError(f"{folder} is of an earlier release; first: notecontrast run {folder / SAVED}")
    if (folder / SAVED).exists() and run.params.data.open != Workbook(
        profiles.load(folder / SAVED)
    ).params.data.open:
        raise UserError(f"data.open has changed since {folder} ran; first: notecontrast run {folder / SAVED}")
    return run


class _Copy:
    def __init__(self, run: Run, out: Path) -> None:
        self.run, self.out = run, out
        self._stand_ins: dict[str, str] = {}
        self.code = self._own_files()

    def _own_files(self) -> dict[Path, Path]:
        """Copy the files that the params name and those that they imported. Return where each went."""
        named = {trust.file_of(each) for each in own_code.references(self.run.params.model_dump(mode="json"))}
        manifests = [stage.manifest for stage in self.run.stages() if stage.done]
        imported = {Path(path) for manifest in manifests for path in manifest["code"].get("files", {})}
        copies = {}
        for number, folder in enumerate(sorted({path.parent for path in named})):
            for path in sorted(named | imported):
                if path.suffix == ".py" and path.is_relative_to(folder) and path.is_file():
                    copies[path] = Path(f"{CODE}{number or ''}", path.relative_to(folder))
                    (self.out / copies[path]).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, self.out / copies[path])
        return copies

    def _without_paths(self, value: Any) -> Any:
        """Point the user's code at its copy, and put a stand-in for any other path, which may have a name."""
        if isinstance(value, dict):
            return {key: self._without_paths(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._without_paths, value))
        if not (isinstance(value, str) and os.path.isabs(value)):
            return value
        if ":" in value and (copy := self.code.get(trust.file_of(value))):
            return f"{copy.with_suffix('').as_posix()}:{value.rpartition(':')[2]}"
        return self._stand_ins.setdefault(value, f"/not_shared/path_{len(self._stand_ins) + 1}")

    def stage(self, stage: Stage, with_weights: bool) -> list[Path]:
        """Copy a finished stage's files under a manifest that lists only those. Return the originals."""
        patterns = [*_OF_EVERY_STAGE, *_BY_KIND.get(stage.kind, [])]
        if with_weights and stage.kind == "coder":
            patterns = ["**/*"]
        elif with_weights and stage.kind not in ("teacher", "matcher", "ablation"):  # those keep phrases
            patterns += _WEIGHTS
        own = set(contents.of(stage.folder))
        taken = sorted({path for pattern in patterns for path in stage.folder.glob(pattern)} & own)
        folder = self.out / stage.home.relative_to(self.run.params.out)
        folder.mkdir(parents=True, exist_ok=True)
        for path in taken:
            (folder / path.relative_to(stage.folder)).parent.mkdir(exist_ok=True, parents=True)
            shutil.copyfile(path, folder / path.relative_to(stage.folder))
        if stage.kind == "results":  # less the chapters that few patients have
            spreadsheets.write(Results(self.run).groups(), folder / "groups.csv", index=False)
        manifest = stage.manifest | {"files": integrity.listing(folder), "code": {}}
        manifest["params"] = self._without_paths(manifest["params"])
        manifest["changed_code"] = stage.changed_code
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        return taken

    def description(self) -> None:
        run = self.run
        record = json.loads((run.params.out / run_json.NAME).read_bytes())
        record = self._without_paths(record | {"inputs": {}})
        for each in record["runs"]:  # it has the last part of each path
            each["decisive"] |= {
                key: "not shared" for key, _ in trees.paths(run.params) if key in each["decisive"]
            }
        (self.out / run_json.NAME).write_text(json.dumps(record, indent=1), encoding="utf-8")
        profiles.write(
            self._without_paths(run.params.model_dump(mode="json", exclude={"out"})), self.out / SAVED
        )
        tasks = {}
        for each in (run, *run.variants.values()):
            done = [name for name in each.tasks if each.labels(name).done]
            tasks[each.variant] = {name: asdict(task_facts.of(each, name)) for name in done}
        (self.out / SHARED).write_text(
            json.dumps({"format": FORMAT, "tasks": tasks}, indent=1), encoding="utf-8"
        )


def _in_words(run: Run, out: Path, taken: list[Path], code: dict[Path, Path], with_weights: bool) -> str:
    folder = run.params.out
    names = Counter(path.name for path in taken)
    lines = [f"Took into {out}:", "  the params without their paths, and each finished stage's manifest"]
    lines += [f"  {name}" + (f" ({count} of them)" if count > 1 else "") for name, count in names.items()]
    lines += [f"  your own code, {copy}" for copy in code.values()]
    lines += [
        "  the report, the explorer, and every table and figure, drawn again from those",
        "Left behind:",
    ]
    left: Counter[str] = Counter()
    for path in sorted(set(folder.rglob("*")) - set(taken)):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and not (out / name).exists():
            kinds = (
                kind for kind, patterns in _LEFT.items() if any(fnmatch(name, each) for each in patterns)
            )
            left[next(kinds, "all else")] += 1
    lines += [f"  {kind} ({left[kind]:,} files)" for kind in [*_LEFT, "all else"] if left[kind]]
    if with_weights:
        lines.append(
            "Weights can memorise notes, and a checkpoint lists its codes, however few patients have them."
        )
    else:
        lines.append("--weights also takes the trained models and the coder.")
    return "\n".join([*lines, f"To redraw it: notecontrast run {out / SAVED} --set style.KEY=VALUE"])


def redraw(params: Params, dry_run: bool) -> Run:
    """Draw a shared copy in the style of these params, which may differ from its own in nothing else."""
    if json.loads((params.out / SHARED).read_bytes())["format"] > FORMAT:
        raise UserError(f"{params.out / SHARED} is in a later format: upgrade notecontrast-workbook")
    saved = profiles.load(params.out / SAVED)
    if changes := trees.differences(trees.decisive(saved), trees.decisive(params)):
        raise UserError(
            f"{params.out} is a shared copy, which has no data: only style can change ({changes[0]})"
        )
    run = run_json.read(params.out)
    if run is None:
        raise UserError(f"{params.out / run_json.NAME} is missing; copy the folder again")
    for each in (run, *run.variants.values()):
        each.params = each.params.model_copy(update={"style": params.style})
    if not dry_run:
        with locks.holding(params.out):
            values = yaml.safe_load((params.out / SAVED).read_bytes())
            profiles.write(values | {"style": params.style.model_dump(mode="json")}, params.out / SAVED)
            pages.write(run)
    return run
