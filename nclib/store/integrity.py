"""Whether a folder's files are still those that its manifest lists."""

import json
from pathlib import Path
from typing import Any

from nclib.errors import COPY_AGAIN, UserError, forbidden
from nclib.store import contents, migrate
from nclib.store.contents import MANIFEST
from nclib.system.digests import file_digest

_KEYS = {"format", "stage", "params", "seed", "inputs", "digest", "facts"}


def listing(folder: Path) -> dict[str, dict[str, Any]]:
    """Return what a manifest records of each file that later stages may read."""
    return {
        path.relative_to(folder).as_posix(): {
            "bytes": path.stat().st_size,
            "sha256": file_digest(path).hex(),
            "changed_ns": path.stat().st_ctime_ns,
        }
        for path in sorted(contents.of(folder))
        if not contents.is_drawn(path.relative_to(folder))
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
        return migrate.unlisted_damage(folder, manifest)
    for name, listed in manifest["files"].items():
        try:
            status = (path := folder / name).stat()
        except (FileNotFoundError, NotADirectoryError):
            return f"{path} is missing"
        if status.st_size != listed["bytes"]:
            return f"{path} has {status.st_size:,} bytes, and was written with {listed['bytes']:,}"
        is_touched = status.st_ctime_ns != listed["changed_ns"]
        if (is_touched or reads_all) and file_digest(path).hex() != listed["sha256"]:
            return f"{path} has changed since it was written"
    return ""


def verify(folder: Path) -> None:
    """Refuse a folder whose files differ from its manifest. A folder without a manifest passes."""
    try:
        manifest = read_manifest(folder, COPY_AGAIN)
        found = damage(folder, manifest, reads_all=True) if manifest else ""
    except PermissionError as error:
        raise forbidden(error.filename) from None
    if found:
        raise UserError(f"{found}; {COPY_AGAIN}")
