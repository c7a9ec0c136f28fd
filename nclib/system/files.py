"""Writes that a kill, a power cut or a full disk cannot leave half done, and that follow the umask."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from nclib.errors import UserError


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def follow_umask(path: Path) -> None:
    """Give a file the mode that a new file gets beside it. Libraries that write through a draft give 0600."""
    probe = path.with_name(f".{path.name}.mode.draft")
    probe.touch()
    shutil.copymode(probe, path)
    probe.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which then replaces `path` atomically. On any failure `path` is untouched."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        follow_umask(draft)
        flush(draft)
        draft.replace(path)
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"cannot write {path} ({reason}); once it can be, the same command resumes") from None
    finally:
        draft.unlink(missing_ok=True)
