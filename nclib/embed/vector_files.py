"""The Parquet file that `notecontrast embed` writes."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from nclib.errors import UserError
from nclib.system import files, outputs

FORMAT = "2"  # format 1 had only id and vector
_TYPES = {
    "id": pa.string(),
    "vector": pa.list_(pa.float32()),
    "made_from": pa.string(),
    "codes_given": pa.int64(),
    "codes_used": pa.int64(),
}


def _has_vectors(path: Path) -> bool:
    """Tell a file that this command wrote, in any format, and to which nobody has added a column."""
    try:
        found = pq.read_schema(path)
    except pa.ArrowInvalid:
        return False
    is_marked = set(found.metadata or {}) == {b"notecontrast_format"}
    return is_marked and found.names[:2] == ["id", "vector"] and set(found.names) <= _TYPES.keys()


def require_writable(out: Path, inputs: Sequence[Path] = ()) -> None:
    outputs.require_own(out, inputs, _has_vectors)


def write(parts: Iterable[pd.DataFrame], out: Path) -> int:
    """Write vectors to a Parquet file, which appears only once it is complete. Return how many there were."""
    count, parts = 0, iter(parts)
    with outputs.locked(out), files.replacing(out.resolve()) as draft:
        first = next(parts, pd.DataFrame({"id": [], "vector": []}, dtype=object))
        schema = pa.schema({name: _TYPES[name] for name in first}, {"notecontrast_format": FORMAT})
        with pq.ParquetWriter(draft, schema) as writer:
            for part in chain([first], parts):
                writer.write_table(pa.Table.from_pandas(part, schema, False).replace_schema_metadata())
                count += int(part["vector"].notna().sum())
        if not count:
            raise UserError(f"nothing had a vector, so {out} was not written")
        require_writable(out)  # a file may have been put there meanwhile
    return count
