"""Gigabytes of notes, regrouped through the disk. DuckDB runs out of memory when it sorts long texts."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from nclib.intake.database import Intake

BYTES = 100_000_000  # of text in a bucket


def each(intake: Intake, query: str) -> Iterator[pa.Table]:
    """Yield a query's rows as a table for each value of its column `bucket`, in the order of the values."""
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=intake.folder) as scratch:
        writers = {}
        with ExitStack() as stack:
            for batch in intake.db.sql(query).to_arrow_reader(4096):
                rows = batch.drop_columns("bucket")
                for bucket in batch["bucket"].unique().to_pylist():
                    if bucket not in writers:
                        file = stack.enter_context(pa.OSFile(f"{scratch}/{bucket}", "w"))
                        writer = pa.ipc.new_stream(file, rows.schema, options=options)
                        writers[bucket] = stack.enter_context(writer)
                    writers[bucket].write_batch(rows.filter(pc.equal(batch["bucket"], bucket)))
        for bucket in sorted(writers):
            with pa.OSFile(f"{scratch}/{bucket}") as file:
                table = pa.ipc.open_stream(file).read_all()
            Path(scratch, str(bucket)).unlink()
            yield table
