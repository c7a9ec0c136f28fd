"""One command at a time changes a run's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from nclib.errors import UserError


@contextmanager
def holding(out: Path) -> Iterator[None]:
    (out / "logs").mkdir(exist_ok=True)
    lock = FileLock(out / "logs" / "run.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"another run is writing to {out}") from None
    try:
        yield
    finally:
        lock.release()
