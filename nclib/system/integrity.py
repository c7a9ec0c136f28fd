"""Whether a folder's files are still those that its manifest lists."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from nclib.errors import UserError

MANIFEST = "manifest.json"
CURE = "copy the folder again, or have `notecontrast run` make it again"
# What is drawn or written for people may be drawn again, edited or deleted.
_DRAWN_FOLDERS, _DRAWN_SUFFIXES = {"figures", "tables"}, {".png", ".pdf", ".svg", ".tex", ".md", ".html"}
_KEYS = {"format", "stage", "params", "seed", "inputs", "digest", "facts"}
UNLISTED: list[Callable[[Path, dict], str]] = []  # checks a manifest that lists no files; compat.py adds it


@cache
def _hash(path: Path, size: int, changed: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _file_digest(path: Path) -> bytes:
    return _hash(path, (status := path.stat()).st_size, status.st_ctime_ns)


def digest(paths: Iterable[Path]) -> str:
    """Hash the files' contents alone, so that copying or moving them reruns nothing."""
    return hashlib.sha256(b"".join(map(_file_digest, sorted(paths)))).hexdigest()


def contents(folder: Path) -> list[Path]:
    """Return the files of a stage's result. Nothing hidden is part of it."""
    found = (path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return [path for path in found if not path.relative_to(folder).parts[0].startswith(".")]


def is_drawn(name: PurePath) -> bool:
    return name.parts[0] in _DRAWN_FOLDERS or name.suffix in _DRAWN_SUFFIXES


def listing(folder: Path) -> dict[str, dict[str, Any]]:
    """Return what a manifest records of each file that later stages may read."""
    return {
        path.relative_to(folder).as_posix(): {
            "bytes": path.stat().st_size,
            "sha256": _file_digest(path).hex(),
            "changed_ns": path.stat().st_ctime_ns,
        }
        for path in sorted(contents(folder))
        if not is_drawn(path.relative_to(folder))
    }


def read_manifest(folder: Path, cure: str) -> dict[str, Any]:
    """Return a folder's manifest, which is empty if there is none."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        manifest = None
    if not isinstance(manifest, dict) or not manifest.keys() >= _KEYS:
        raise UserError(f"{path} is damaged; {cure}")
    return manifest


def damage(folder: Path, manifest: dict[str, Any], reads_all: bool = False) -> str:
    """Say which file is missing or changed, if any is. Unless `reads_all`, an untouched file is not read."""
    if "files" not in manifest:
        return next(filter(None, (check(folder, manifest) for check in UNLISTED)), "")
    for name, listed in manifest["files"].items():
        try:
            status = (path := folder / name).stat()
        except (FileNotFoundError, NotADirectoryError):
            return f"{path} is missing"
        if status.st_size != listed["bytes"]:
            return f"{path} has {status.st_size:,} bytes, and was written with {listed['bytes']:,}"
        is_touched = status.st_ctime_ns != listed["changed_ns"]
        if (is_touched or reads_all) and _file_digest(path).hex() != listed["sha256"]:
            return f"{path} has changed since it was written"
    return ""


def verify(folder: Path) -> None:
    """Refuse a folder whose files differ from its manifest. A folder without a manifest passes."""
    if (manifest := read_manifest(folder, CURE)) and (found := damage(folder, manifest, reads_all=True)):
        raise UserError(f"{found}; {CURE}")
