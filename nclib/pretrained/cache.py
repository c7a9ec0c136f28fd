"""What ships compressed is unpacked on first use, into the user's cache."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from nclib.errors import UserError
from nclib.system.digests import digest


def folder(name: str, shipped: Sequence[Path], fill: Callable[[Path], None]) -> Path:
    """Return the folder that `fill` makes from these files. It appears whole or not at all."""
    path = user_cache_path("notecontrast") / f"{name}-{digest(shipped)[:12]}"
    if path.exists():
        return path
    draft = path.with_suffix(".draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                fill(draft)
                draft.rename(path)
    except OSError as error:
        raise UserError(f"cannot write {path} ({error.strerror}); set XDG_CACHE_HOME") from None
    return path
