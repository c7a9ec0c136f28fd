"""What a CSV, Parquet or JSON Lines file's columns are, and the SQL that reads them as text."""

import csv
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from nclib.errors import UserError
from nclib.sources import archive
from nclib.sources.archive import Member

SEPARATORS = "\t,;|"
NOTE_BYTES = 8_000_000  # MIMIC-III's longest note has 56,000 characters
HEAD_BYTES = 65_536  # the header is looked for in these
_SUFFIX = re.compile(r"\.(?:(csv|tsv|txt|psv|jsonl|ndjson|json)(?:\.gz)?|(parquet|pq))$", re.IGNORECASE)
_KEYED_LINES = 1000  # a JSON Lines file's keys are those of its first lines


@dataclass(frozen=True)
class Scan:
    names: list[str]  # of the columns, as the file has them
    values: list[str]  # SQL for each
    source: str  # SQL for the rows of the file at $path
    has_rows: bool
    header_line: int | None = None  # from 1, in a delimited file
    row: str = "NULL"  # SQL for the row's number, where the reader knows it
    numeric: set[str] = field(default_factory=set)  # names of the columns that are stored as numbers


def stem(name: str) -> str | None:
    """A table file's name without its endings; None for any other file."""
    return name[: match.start()] if (match := _SUFFIX.search(name)) else None


def kind(name: str) -> str:
    match = _SUFFIX.search(name)
    if match and match[2]:
        return "Parquet"
    return "JSON Lines" if match and "json" in match[1].lower() else "CSV"


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def describe(file: Member, fit: Callable[[list[str]], int]) -> Scan:
    """Reads only the start of the file. `fit` counts the wanted columns among a line's names."""
    if kind(file.name) == "CSV":
        return _delimited(file, fit)
    return _parquet(file) if kind(file.name) == "Parquet" else _json_lines(file)


def _compression(file: Member) -> str:
    return f"compression = '{'gzip' if archive.gzipped(file) else 'none'}', hive_partitioning = false"


def _delimited(file: Member, fit: Callable[[list[str]], int]) -> Scan:
    """The header is the line that names the most columns, under the separator that makes it so."""
    with archive.opened(file) as stream:
        lines = re.split(r"\r\n|\r|\n", stream.read(HEAD_BYTES).decode("utf-8-sig", errors="replace"))
    candidates = [
        (number, separator, [name.strip(' "') for name in next(csv.reader([line], delimiter=separator), [])])
        for number, line in enumerate(lines[:20])
        for separator in SEPARATORS
    ]
    skip, separator, names = max(candidates, key=lambda found: fit(found[2]))
    values = [f"c{index}" for index in range(len(names))]
    source = f"""read_csv(
        $path, columns = {{{", ".join(f"{value}: 'VARCHAR'" for value in values)}}}, auto_detect = false,
        header = true, skip = {skip}, delim = '{separator}', quote = '"', escape = '"',
        max_line_size = {NOTE_BYTES}, buffer_size = {4 * NOTE_BYTES}, {_compression(file)})"""
    has_rows = any(line.strip(f' "{separator}') for line in lines[skip + 1 :])
    return Scan(names, values, source, has_rows, header_line=skip + 1)


def _parquet(file: Member) -> Scan:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with archive.opened(file) as stream:
        try:
            metadata = pq.read_metadata(stream)
        except pa.ArrowException:
            raise UserError(f"{file} is not a Parquet file, or is cut short") from None
    schema = metadata.schema.to_arrow_schema()
    return Scan(
        schema.names,
        [f"{_identifier(name)}::VARCHAR" for name in schema.names],
        "read_parquet($path, file_row_number = true, hive_partitioning = false)",
        metadata.num_rows > 0,
        row="file_row_number + 1",
        numeric={c.name for c in schema if pa.types.is_integer(c.type) or pa.types.is_floating(c.type)},
    )


def _json_lines(file: Member) -> Scan:
    names: dict[str, str] = {}  # lower case -> as written
    numeric = set()
    with archive.opened(file) as stream:
        for number in range(1, _KEYED_LINES + 1):
            line = stream.readline(NOTE_BYTES + 1)
            if len(line) > NOTE_BYTES:
                raise UserError(f"{file}, row {number}: the row is longer than {NOTE_BYTES:,} bytes")
            try:
                record = json.loads(line.decode("utf-8-sig").strip() or "{}")
            except json.JSONDecodeError:
                record = None
            if not isinstance(record, dict):
                raise UserError(f"{file}, row {number}: expected JSON Lines, one whole object on each line")
            names |= {name.lower(): name for name in record if name}
            numeric |= {name for name, value in record.items() if type(value) in (int, float)}
    types = ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names.values())
    source = f"read_json($path, format = 'newline_delimited', columns = {{{types}}}, {_compression(file)})"
    values = [_identifier(name) for name in names.values()]
    return Scan(list(names.values()), values, source, bool(names), numeric=numeric)
