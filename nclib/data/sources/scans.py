"""A CSV, Parquet or JSON Lines file's columns, and its rows as a stream of Arrow batches.

Python's csv module reads the CSV, as it is strict and follows every quote from the start of the file.
DuckDB 2.0 in parallel takes a line within a note for a row, and alone it passes over a quote left open.
"""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING

from nclib.data.sources import archive
from nclib.data.sources.archive import Member
from nclib.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa

SEPARATORS = "\t,;|"
NOTE_LIMIT = 8_000_000  # characters. MIMIC-III's longest note has 56,000.
HEAD_BYTES = 65_536  # the header is looked for in these
_TOO_LONG = f"a value is longer than {NOTE_LIMIT:,} characters, the limit for a note"
_NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"
_SUFFIX = re.compile(r"\.(?:(csv|tsv|txt|psv|jsonl|ndjson|json)(?:\.gz)?|(parquet|pq))$", re.IGNORECASE)
_KEYED_LINES = 1000  # a JSON Lines file's keys are those of its first lines
_BATCH_ROWS, _BATCH_CHARACTERS = 16_384, 8_000_000

Row = tuple[int, Sequence[str | None]]  # its number, and a value for each name
Fit = Callable[[list[str]], int]  # scores the values of a line


@dataclass(frozen=True)
class Scan:
    names: list[str]  # of the columns, as the file has them
    batches: Callable[[list[int]], Iterator[pa.RecordBatch]]  # of the columns at these places, then `row`
    has_rows: bool
    header_line: int | None = None  # from 1, in a delimited file
    numeric: set[str] = field(default_factory=set)  # names of the columns that are stored as numbers


def stem(name: str) -> str | None:
    """Return a table file's name without its endings, or None for any other file."""
    return name[: match.start()] if (match := _SUFFIX.search(name)) else None


def kind(name: str) -> str:
    match = _SUFFIX.search(name)
    if match and match[2]:
        return "Parquet"
    return "JSON Lines" if match and "json" in match[1].lower() else "CSV"


def place(file: Member | str, row: int) -> str:
    """Name a row for a message. A negative number counts the lines of a file that needs no header."""
    return f"{file}, row {abs(row)}" + (" below the header" if kind(str(file)) == "CSV" and row > 0 else "")


def describe(file: Member, fit: Fit) -> Scan:
    """Find a file's columns from its start alone. `fit` counts the wanted columns among a line's names."""
    if kind(file.name) == "CSV":
        return _delimited(file, fit)
    return _parquet(file) if kind(file.name) == "Parquet" else _json_lines(file)


def refuse_long_values(file: Member, batch: pa.RecordBatch) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc

    for column in batch.columns:
        if column.nbytes > NOTE_LIMIT:
            long = pc.greater(pc.utf8_length(column.cast(pa.large_string())), NOTE_LIMIT)
            if rows := batch["row"].filter(long).to_pylist():
                raise UserError(f"{place(file, rows[0])}: {_TOO_LONG}")


@contextmanager
def _lines(file: Member) -> Iterator[Iterator[str]]:
    """Open a file's lines. Bytes that are not UTF-8 are kept, so that a later message can name their row."""
    with archive.opened(file) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
        yield iter(partial(text.readline, 8 * NOTE_LIMIT), "")  # JSON takes six for a character at times


def _batches(file: Member, rows: Callable[[], Iterable[Row]], places: list[int]) -> Iterator[pa.RecordBatch]:
    import pyarrow as pa

    def batch(held: list[Row]) -> pa.RecordBatch:
        try:
            columns = [pa.array([values[at] for _, values in held], pa.string()) for at in places]
        except UnicodeEncodeError:
            texts = ((n, "".join(values[at] or "" for at in places)) for n, values in held)
            bad = next(n for n, text in texts if re.search("[\ud800-\udfff]", text))
            raise UserError(f"{place(file, bad)}: {_NOT_UTF8}") from None
        return pa.record_batch([*columns, pa.array([n for n, _ in held])], [*map(str, places), "row"])

    held: list[Row] = []
    size = 0
    for row in rows():
        held.append(row)
        size += sum(map(len, filter(None, row[1])))
        if len(held) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch(held)
            held, size = [], 0
    if held:
        yield batch(held)


def cells(line: str, separator: str, is_header: bool = False) -> list[str]:
    """Split a line into values, without the padding and the empty last columns that spreadsheets leave."""
    if '"' in line and len(line) <= HEAD_BYTES:
        values = next(csv.reader([line], delimiter=separator, skipinitialspace=not is_header))
    else:
        values = line.split(None if separator == " " else separator)
    values = [value.strip(' "' if is_header else None) for value in values]
    while values and not values[-1]:
        values.pop()
    return values


def find_header(lines: list[str], fit: Fit, is_row: Fit | None = None) -> tuple[str, int]:
    """Return a file's separator, and how many lines of titles and header stand above its first row.

    The header is the line that `fit` scores highest, under the separator that makes it so. A file that needs
    no header gives `is_row`: the scores of its lines then add up, and it begins at the first that is a row.
    """
    if is_row is None:
        choices = product(range(1, len(lines[:20]) + 1), SEPARATORS)
        number, separator = max(choices, key=lambda at: fit(cells(lines[at[0] - 1], at[1], is_header=True)))
        return separator, number
    separator = max(SEPARATORS + " ", key=lambda each: sum(fit(cells(line, each)) for line in lines[:100]))
    return separator, next((n for n, line in enumerate(lines) if is_row(cells(line, separator))), len(lines))


def head(file: Member) -> list[str]:
    """Return a text file's first lines."""
    with archive.opened(file) as stream:
        return re.split(r"\r\n|\r|\n", stream.read(HEAD_BYTES).decode("utf-8-sig", errors="replace"))


def _delimited(file: Member, fit: Fit) -> Scan:
    lines = head(file)
    if "\0" in lines[0]:  # UTF-16, as Excel's "Unicode text" is
        raise UserError(f"{file}: {_NOT_UTF8}")
    if not "".join(lines).strip():
        raise UserError(f"{file} is empty")
    separator, header_line = find_header(lines, fit)
    names = cells(lines[header_line - 1], separator, is_header=True)
    # OMOP's vocabulary comes from Athena with tabs, no quoting, and names that begin with a quote.
    quote = None if lines[header_line - 1].lower().startswith("concept_id\t") else '"'
    rows = partial(_delimited_rows, file, header_line, separator, quote, len(names))
    has_rows = any(line.strip(f' "{separator}') for line in lines[header_line:])
    return Scan(names, partial(_batches, file, rows), has_rows, header_line)


def _delimited_rows(
    file: Member, header_line: int, separator: str, quote: str | None, width: int
) -> Iterator[Row]:
    csv.field_size_limit(NOTE_LIMIT)
    number, widths = 0, set()
    with _lines(file) as lines:
        body = islice(lines, header_line, None)
        rows = csv.reader(body, delimiter=separator, quotechar=quote, strict=True, skipinitialspace=True)
        try:
            for number, values in enumerate(rows, 1):
                if len(values) != width and not "".join(values).strip():
                    if len(values) > 1:
                        yield number, [None] * width
                    continue
                widths.add(len(values))  # empty columns at the end are harmless if every row has them
                if len(values) < width or len(widths) > 1 or "".join(values[width:]).strip():
                    cause = "the row has more or fewer values than the header"
                    raise UserError(f"{place(file, number)}: {cause}")
                yield number, values
        except csv.Error as error:
            cause = "a quote is left open, or is not doubled inside a quoted value"
            cause = f"{_TOO_LONG}, or a quote is left open" if "field limit" in str(error) else cause
            raise UserError(f"{place(file, number + 1)}: {cause}") from None


def _parquet(file: Member) -> Scan:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    @contextmanager
    def opened() -> Iterator[pq.ParquetFile]:
        with archive.opened(file) as stream:
            try:
                yield pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
            except pa.ArrowException:
                raise UserError(f"{file} is not a Parquet file, or is damaged or cut short") from None

    def batches(places: list[int]) -> Iterator[pa.RecordBatch]:
        names, done = [schema.names[at] for at in places], 0
        with opened() as parquet:
            for batch in parquet.iter_batches(1024, columns=names):
                columns = [_as_text(file, batch[name], done + 1) for name in names]
                rows = pa.array(np.arange(done, done := done + len(batch)) + 1)
                yield pa.record_batch([*columns, rows], [*map(str, places), "row"])

    with opened() as parquet:
        schema, has_rows = parquet.schema_arrow, parquet.metadata.num_rows > 0
    numeric = {c.name for c in schema if pa.types.is_integer(c.type) or pa.types.is_floating(c.type)}
    return Scan(schema.names, batches, has_rows, numeric=numeric)


def _as_text(file: Member, column: pa.Array, first_row: int) -> pa.Array:
    """Read a column of bytes as text, which is how Hive and Impala write it, and check that text is UTF-8."""
    import pyarrow as pa

    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if not re.fullmatch(r"(large_)?(binary|string)(_view)?", str(column.type)):
        return column
    raw = column.cast(pa.large_binary())
    try:
        return raw.cast(pa.large_string())
    except pa.ArrowInvalid:
        values = enumerate((value or b"" for value in raw.to_pylist()), first_row)
        bad = next(row for row, value in values if value.decode(errors="ignore").encode() != value)
        raise UserError(f"{place(file, bad)}: {_NOT_UTF8}") from None


def _records(file: Member, number: Callable[[str], object] = str) -> Iterator[tuple[int, dict]]:
    decoder = json.JSONDecoder(parse_int=number, parse_float=number, parse_constant=lambda name: None)
    with _lines(file) as lines:
        for row, line in enumerate(lines, 1):
            if len(line) == 8 * NOTE_LIMIT:
                raise UserError(f"{place(file, row)}: {_TOO_LONG}")
            try:
                record = decoder.decode(line) if line.strip() else {}
            except json.JSONDecodeError:
                record = None
            if not isinstance(record, dict):
                raise UserError(f"{place(file, row)}: expected JSON Lines in UTF-8, one whole object a line")
            if record:
                yield row, {key.lower(): value for key, value in record.items()}


def _json_lines(file: Member) -> Scan:
    def rows() -> Iterator[Row]:
        for number, record in _records(file):
            values = map(record.get, names)
            yield number, [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]

    first = islice(_records(file, float), _KEYED_LINES)
    kinds = [(key, type(value)) for _, record in first for key, value in record.items()]
    names = list(dict.fromkeys(key for key, _ in kinds))
    numeric = {key for key, each in kinds if each is float}
    return Scan(names, partial(_batches, file, rows), bool(names), numeric=numeric)
