"""What a user should know of the results that a run's folder already holds, each in a line."""

import difflib
import hashlib
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from nclib.errors import UserError
from nclib.params import Params, key_of, own_code, profiles, trees
from nclib.stages import Stage

if TYPE_CHECKING:
    from nclib.workbook import Workbook

_NO_RESULT = {"parameters", "injected-parameters", "drawing"}  # the tags of cells that decide no result
_OWN = tuple(f"{key}_" for key in own_code.KEYS)  # the params and the hash of the user's own code


def _path(notebook: str) -> Path:
    path = profiles.notebook_file(notebook, profiles.notebooks())
    if path.is_relative_to(profiles.BUNDLE) and (here := Path(path.name)).is_file():
        return here.resolve()  # a kernel starts in its notebook's folder, whatever that is called
    return path


def require_reads(notebook: str, code: str, key: str, what: str) -> None:
    """Refuse a copy of a notebook that lacks some code. It is older than a key, and would ignore that."""
    if (cells := _code(path := _path(notebook))) is not None and not any(code in cell for cell in cells):
        raise UserError(f"{key}: {path} does not read {what}; take it from `notecontrast init` again")


def notebook_digest(notebook: str) -> str | None:
    """Hash a notebook's code as it is saved. Prose, outputs, parameters and drawing cells do not count."""
    code = _code(_path(notebook))
    return None if code is None else hashlib.sha256(json.dumps(code).encode()).hexdigest()[:16]


def _code(path: Path) -> list[str] | None:
    return _deciding_cells(path, path.stat().st_mtime_ns)


@cache
def _deciding_cells(path: Path, modified: int) -> list[str] | None:
    try:
        cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    except (ValueError, KeyError):  # JupyterLab may be saving it just now
        return None
    cells = [cell for cell in cells if _NO_RESULT.isdisjoint(cell["metadata"].get("tags", []))]
    return [code for cell in cells if (code := "".join(cell["source"]).strip())]


def edited(workbook: "Workbook") -> Iterator[str]:
    """Yield a line for each notebook whose code has changed since it finished a stage."""
    stale: dict[str, list[Stage]] = {}
    for stage in workbook.stages():
        if stage.is_notebook_edited and stage.done:
            stale.setdefault(stage.notebook, []).append(stage)
    for notebook, stages in stale.items():
        yield (
            f"{notebook} has been edited since it made {few([stage.label for stage in stages])}, which "
            f"stays as it was made. To make it again: notecontrast run {workbook.params.out / 'params.yaml'} "
            f"--again {notebook}, or call .redo() on the stage and run the notebook."
        )


def unlisted_seeds(workbook: "Workbook") -> Iterator[str]:
    """Yield a line if the folder holds fine-tunings of seeds that the results leave out."""
    models = {
        stage.home.parent for task in workbook.tasks for stage in workbook.scorers(task) if stage.trains
    }
    names = {path.parent.name for model in models for path in model.glob("seed_*/manifest.json")}
    found = {int(name[5:]) for name in names if name[5:].isdigit()}
    if others := sorted(found - set(workbook.params.seeds)):
        seeds = ",".join(map(str, [*workbook.params.seeds, *others]))
        yield (
            f"Seed {', '.join(map(str, others))} was trained in this folder but is not in `seeds`, so "
            f"the results leave it out. To count it, run with --set seeds={seeds}."
        )


def unknown_rows(workbook: "Workbook") -> Iterator[str]:
    """Yield a line for each key of `style.names` that renames nothing, as a mistyped one would."""
    known = {"backbone", "chance", *(stage.model for stage in workbook.stages())}
    known |= {f"{stage.model}@{name}" for name in workbook.variants for stage in workbook.rows(name)}
    for name in sorted(workbook.params.style.names.keys() - known):
        nearest = "".join(f"; did you mean {one}?" for one in difflib.get_close_matches(name, known, n=1))
        yield f"style.names.{name}: no row has this name{nearest}"


def replacements(stages: list[Stage]) -> Iterator[str]:
    """Yield a line for each reason for which finished stages are about to be replaced, with those stages."""
    reasons: dict[str, list[str]] = {}
    for stage in stages:
        if not stage.done and stage.manifest:
            reasons.setdefault(_reason(stage), []).append(stage.label)
    for reason, labels in reasons.items():
        yield f"{few(labels, 8)} ({reason})"


def few(names: list[str], most: int = 4) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names if len(names) <= most else names[: most - 1]) + (
        f" and {len(names) - most + 1} more" if len(names) > most else ""
    )


def _reason(stage: Stage) -> str:
    old = stage.manifest
    section = (
        key_of(stage.training.schedule, "") if stage.training else f"{stage.section}." * bool(stage.section)
    )
    defaults = trees.flattened(Params(out=Path()).model_dump(mode="json"))

    def keyed(settings: dict) -> dict:
        """Give each setting its key. A manifest leaves out a key at its default."""
        flat = trees.flattened(trees.without_folders(settings))
        flat = {key: value for key, value in flat.items() if not key.startswith("variants.")}
        is_of_section = {key: section + key in defaults or key.startswith(_OWN) for key in flat}
        return {section * is_of_section[key] + key: value for key, value in flat.items()}

    was, now = keyed(old["params"]), keyed(stage.settings)
    unset = {key: defaults.get(key) for key in was | now}
    reasons = trees.differences(unset | was, unset | now)
    reasons += trees.differences({"seed": old["seed"]}, {"seed": stage.seed})
    if old["inputs"].get("source") != stage.source_digest:
        reasons.append("the source files have changed")
    if not reasons and (damage := stage.damage):
        reasons.append(f"{damage}; putting it back would keep the stage")
    return "; ".join(reasons) or ("asked for again" if stage.is_to_redo else "an input changes")
