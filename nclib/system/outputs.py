"""The file that a command writes for a user: never an input, nobody else's, and one writer's at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from nclib.errors import UserError


def require_outside(out: Path, model: Path) -> None:
    """Refuse a place in a model's folder, which a run checks and replaces as a whole."""
    if out.resolve().is_relative_to(model.resolve()):
        raise UserError(f"{out} is in the model's own folder; give a place outside {model}")


def require_own(out: Path, inputs: Iterable[Path], is_own: Callable[[Path], bool]) -> None:
    """Refuse an `out` that exists, unless it is empty or `is_own` knows it as this command's output."""
    if not out.exists():
        return
    if not out.is_file() or any(path.exists() and out.samefile(path) for path in inputs):
        raise UserError(f"--out {out}: that is a folder or one of the inputs; give another name")
    if out.stat().st_size and not is_own(out):
        raise UserError(
            f"--out {out}: that file exists, and this command did not write it; give another name"
        )


def has_schema(path: Path, schema: pa.Schema) -> bool:
    """Tell whether a file is Parquet with the columns and the metadata of this schema."""
    try:
        found = pq.read_schema(path)
    except pa.ArrowInvalid:
        return False
    return found.names == schema.names and found.metadata == schema.metadata


@contextmanager
def alone(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a lock, or refuse at once if another process does. The lock of a killed process ends with it."""
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(refusal) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Be the only writer of `out`, under any of its names."""
    target = out.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.parent / f".{target.name}.lock"
    with alone(path, f"another command is writing {out}; wait for it, or give another name"):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
