"""Which files are a stage's result, and their hashes."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePath

MANIFEST = "manifest.json"
# What is drawn or written for people may be drawn again, edited or deleted.
_DRAWN_FOLDERS, _DRAWN_SUFFIXES = {"figures", "tables"}, {".png", ".pdf", ".svg", ".tex", ".md", ".html"}


@cache
def _hash(path: Path, size: int, changed: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def file_digest(path: Path) -> bytes:
    status = path.stat()
    return _hash(path, status.st_size, status.st_ctime_ns)


def digest(paths: Iterable[Path]) -> str:
    """Hash the files' contents alone, so that copying or moving them reruns nothing."""
    return hashlib.sha256(b"".join(map(file_digest, sorted(paths)))).hexdigest()


def contents(folder: Path) -> list[Path]:
    """Return the files of a stage's result. Nothing hidden is part of it."""
    found = (path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return [path for path in found if not path.relative_to(folder).parts[0].startswith(".")]


def is_drawn(name: PurePath) -> bool:
    return name.parts[0] in _DRAWN_FOLDERS or name.suffix in _DRAWN_SUFFIXES
