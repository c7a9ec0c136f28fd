"""A temporary database on disk, so that a query may exceed the memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from nclib.system import parallel

_MEGABYTES = 2000  # past these DuckDB spills to disk. By default it would first fill the machine.
_THREADS = 8  # each needs memory that cannot be spilled


@contextmanager
def database(folder: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open it in a hidden folder inside `folder`."""
    config: dict = {"memory_limit": f"{_MEGABYTES}MB", "threads": min(parallel.cores(), _THREADS)}
    with (
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder) as scratch,
        duckdb.connect(Path(scratch).absolute() / "cohort.duckdb", config=config) as db,
    ):
        db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        db.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
        try:
            yield db
        except RuntimeError as error:  # DuckDB's answer to Ctrl-C
            db.interrupt()
            if "interrupted" in str(error):
                raise KeyboardInterrupt from None
            raise


def in_memory() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": parallel.cores()})
