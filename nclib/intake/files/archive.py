"""The files of a folder or a zip, and a line for the user when one cannot be read."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from nclib.errors import UserError

Member = Path | zipfile.Path  # a file on disk or in a zip


def members(path: Path) -> dict[str, Member]:
    """Return every file of a folder or a zip, keyed and sorted by its relative path.

    Hidden files and Excel's lock files are left out. So is a run's data folder, whose tables are named as
    the user's are.
    """
    found: dict[str, Member]
    if path.is_dir():
        found = {file.relative_to(path).as_posix(): file for file in _files_below(path)}
    elif zipfile.is_zipfile(path):
        with readable(path):
            root = zipfile.Path(path)
        found = {name: root / name for name in root.root.namelist() if not name.endswith("/")}
    else:
        raise UserError(f"{path} is neither a folder nor a complete zip file")
    log = "logs/progress.log"
    ours = tuple(f"{name.removesuffix(log)}data/" for name in found if name.endswith(f"/{log}"))
    shown = (name for name in sorted(found) if not re.search(r"(^|/)(\.|~\$)", name))
    return {name: found[name] for name in shown if not name.startswith(ours)}


def _files_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a folder's files. Unlike `rglob`, follow links, but never back into a folder above."""
    above = (*above, folder.resolve())
    for path in folder.glob("*"):
        if path.is_file():
            yield path
        elif path.is_dir() and not any(seen.is_relative_to(path.resolve()) for seen in above):
            yield from _files_below(path, above)


def nearest(path: Path, names: list[str]) -> str:
    """Choose the least deep of several files that could be meant. NAME.csv comes before NAME.csv.gz."""
    first = min(names, key=lambda name: name.count("/"))
    for name in names:
        if name.count("/") == first.count("/") and PurePosixPath(name).parent != PurePosixPath(first).parent:
            raise UserError(f"{path} has both {first} and {name}; give the folder of one")
    return first


def holder(file: Member) -> Path:
    """Return the file itself, or the zip that it is in."""
    return file if isinstance(file, Path) else Path(str(file.root.filename))


def gzipped(file: Member) -> bool:
    return file.name.lower().endswith(".gz")


@contextmanager
def opened(file: Member) -> Iterator[IO[bytes] | gzip.GzipFile]:
    with readable(file), file.open("rb") as stream:
        yield gzip.GzipFile(fileobj=stream) if gzipped(file) else stream


@contextmanager
def readable(file: Member) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise UserError(f"{file} cannot be read: {cause}") from None
