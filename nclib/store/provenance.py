"""Which of the user's code made a result, and whether that code has changed since.

Params and inputs decide whether a stage is done. Code does not, since an edit seldom changes a result and
training takes days. A result of older code is marked instead.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from nclib.store.migrate import SHIPPED
from nclib.system import digests, imports

STAMP = "notecontrast"  # in a notebook's metadata: the hash of its code as it was shipped
_NO_RESULT = {"parameters", "injected-parameters", "drawing", "exploring"}  # tags of cells that decide none
_PACKAGE = Path(__file__).parents[1]
_METHOD = ("intake", "data", "models", "objectives", "train", "evaluation", "coder", "silver", "pretrained")
_ONLY_SHOWN = {"coder/model_card.py", "coder/note_box.py", "coder/review.py"}


@dataclass(frozen=True)
class Notebook:
    code: str  # its hash. Prose, outputs and the cells that decide no result do not count.
    stamp: str | None

    @property
    def digest(self) -> str:
        return SHIPPED if self.code == self.stamp else self.code


def notebook(path: Path) -> Notebook | None:
    """Read a notebook as it is saved. Return None if it is not there, or JupyterLab is saving it just now."""
    try:
        return _notebook(path, path.stat().st_mtime_ns)
    except (OSError, ValueError, KeyError):
        return None


@cache
def _notebook(path: Path, modified: int) -> Notebook:
    saved = json.loads(path.read_bytes())
    cells = [cell for cell in saved["cells"] if cell["cell_type"] == "code"]
    cells = [cell for cell in cells if _NO_RESULT.isdisjoint(cell["metadata"].get("tags", []))]
    code = [source for cell in cells if (source := "".join(cell["source"]).strip())]
    return Notebook(hashlib.sha256(json.dumps(code).encode()).hexdigest()[:16], saved["metadata"].get(STAMP))


@cache
def _release() -> str:
    return version("notecontrast-workbook")


@cache
def library() -> dict[str, str]:
    """Return the hash of each file of the method as this process found it, if nclib is a checkout."""
    if imports.is_installed(str(_PACKAGE)):
        return {}
    paths = sorted(path for part in _METHOD for path in (_PACKAGE / part).rglob("*.py"))
    named = {path.relative_to(_PACKAGE).as_posix(): path for path in paths}
    return {name: digests.short(path) for name, path in named.items() if name not in _ONLY_SHOWN}


def record(run: Path, notebook_path: Path | None, others: Iterable[Path]) -> dict[str, Any]:
    """Return what a manifest or a resume save keeps of the code that is running, and of `others`."""
    saved = notebook(notebook_path) if notebook_path else None
    code = {
        "run": str(run),
        "notebook": str(notebook_path or ""),
        "files": imports.hashes() | {str(path): digests.short(path) for path in others},
        "release": _release(),
        "nclib": library(),
    }
    return {"notebook": saved.digest if saved else SHIPPED, "code": code}


def continued(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Join two records of one stage. Where they differ, the earlier code is what counts as older."""
    files = later["code"].get("files", {}) | earlier["code"].get("files", {})
    return {"notebook": earlier["notebook"], "code": later["code"] | earlier["code"] | {"files": files}}


def _found(path: str, then: str, run: Path) -> Path | None:
    """Find a recorded file: beside the run as it was then, if both were moved together, or in its place."""
    for place in (Path(os.path.normpath(run / os.path.relpath(path, then))), Path(path)):
        if os.path.isfile(place):
            return place
    return None


def changed(made: Mapping[str, Any], run: Path, notebook_path: Path | None, is_users: bool) -> list[str]:
    """Name the files that differ from those of a record. One that is not on this machine cannot tell.

    `notebook_path` is the notebook that would run now. Unless it is the user's own copy, the command was
    given elsewhere, and the notebook to look at is the one that ran.
    """
    code = made["code"]
    names = []
    if code.get("notebook") and not is_users:
        notebook_path = _found(code["notebook"], code["run"], run) or notebook_path
    if notebook_path and (saved := notebook(notebook_path)) and saved.digest != made["notebook"]:
        names.append(notebook_path.name)
    for path, digest in code.get("files", {}).items():
        if (place := _found(path, code["run"], run)) and digests.short(place) != digest:
            names.append(place.name)
    if code.get("release") == _release():  # an upgrade is no edit of the user's
        now = library()
        names += [
            f"nclib/{name}" for name, digest in code["nclib"].items() if now.get(name, digest) != digest
        ]
    return names
