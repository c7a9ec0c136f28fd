"""Hashes of files' contents."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path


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


def short(path: Path) -> str:
    return file_digest(path).hex()[:16]
