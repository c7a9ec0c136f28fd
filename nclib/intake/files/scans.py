"""A CSV, Parquet, JSON Lines or Excel file's columns, and its rows as a stream of Arrow batches.

Python's csv module reads the CSV, as it is strict and follows every quote from the start of the file.
DuckDB 2.0 in parallel takes a line within a note for a row, and alone it passes over a quote left open.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nclib.errors import UserError
from nclib.intake.files import archive, encoding, excel
from nclib.intake.files.archive import Member

KINDS = "CSV, TSV, Parquet, JSON Lines or .xlsx"
SEPARATORS = "\t,;|"
NOTE_LIMIT = 8_000_000  # characters. MIMIC-III's longest note has 56,000.
HEAD_BYTES = 65_536  # the header is looked for in these
_TOO_LONG = f"a value is longer than {NOTE_LIMIT:,} characters, the limit for a note"
_SUFFIX = re.compile(r"(?i)\.(?:(?:csv|tsv|txt|psv|(jsonl|ndjson|json))(?:\.gz)?|(parquet|pq)|(xlsx|xlsm))$")
_TITLE_LINES = 20  # the header is among these
_KEYED_LINES = 1000  # of JSON Lines are read to check its keys, if they have those that are needed
_BATCH_ROWS = 16_384
_BATCH_CHARACTERS = 8_000_000

Row = tuple[int, Sequence[str | None]]  # its number, and a value for each name
Fit = Callable[[list[str]], int]  # scores the values of a line
Suits = Callable[[list[str]], bool]  # tells whether a header has every column that is needed


@dataclass(frozen=True)
class Scan:
    names: list[str]  # of the columns, as the file has them
    batches: Callable[[list[int]], Iterator[pa.RecordBatch]]  # of the columns at these places, then `row`
    has_rows: bool
    header_line: int | None = None  # from 1, in a delimited file or a sheet
    numeric: set[str] = field(default_factory=set)  # names of the columns that are stored as numbers


def stem(name: str) -> str | None:
    """Return a table file's name without its endings, or None for any other file."""
    return name[: match.start()] if (match := _SUFFIX.search(name)) else None


def kind(name: str) -> str:
    match = _SUFFIX.search(name)
    if match is None or match.lastindex is None:
        return "CSV"
    return ("JSON Lines", "Parquet", "Excel")[match.lastindex - 1]


def place(file: Member | str, row: int) -> str:
    """Name a row for a message. A negative number counts the lines of a file that needs no header."""
    is_below = row > 0 and stem(str(file)) and kind(str(file)) == "CSV"
    return f"{file}, row {abs(row)}" + (" below the header" if is_below else "")


def describe(file: Member, fit: Fit, suits: Suits, to_end: bool = False) -> Scan:
    """Find a file's columns. `fit` counts the wanted columns among a line's names.

    Any line of JSON Lines may bring a new key, so its names are sure to be complete only with `to_end`.
    """
    match kind(file.name):
        case "Parquet":
            return _parquet(file)
        case "JSON Lines":
            return _json_lines(file, suits, to_end)
        case "Excel":
            return _sheet(file, fit, suits)
    return _delimited(file, fit)


def refuse_long_values(file: Member, batch: pa.RecordBatch) -> None:
    for column in batch.columns:
        if column.nbytes > NOTE_LIMIT:
            long = pc.greater(pc.utf8_length(column.cast(pa.large_string())), NOTE_LIMIT)
            if rows := batch["row"].filter(long).to_pylist():
                raise UserError(f"{place(file, rows[0])}: {_TOO_LONG}")


@contextmanager
def _lines(file: Member) -> Iterator[Iterator[str]]:
    """Open a file's lines. Bytes of another encoding are kept, so that a later message can name their row."""
    with encoding.decoded(file, "surrogateescape") as text:
        yield iter(partial(text.readline, 8 * NOTE_LIMIT), "")  # JSON takes six for a character at times


def _batches(file: Member, rows: Callable[[], Iterable[Row]], places: list[int]) -> Iterator[pa.RecordBatch]:
    def batch(held: list[Row]) -> pa.RecordBatch:
        try:
            columns = [pa.array([values[at] for _, values in held], pa.string()) for at in places]
        except UnicodeEncodeError:
            texts = ((n, "".join(values[at] or "" for at in places)) for n, values in held)
            bad = next(n for n, text in texts if re.search("[\ud800-\udfff]", text))
            raise UserError(f"{place(file, bad)}: {encoding.NOT_TEXT}") from None
        return pa.record_batch([*columns, pa.array([n for n, _ in held])], [*map(str, places), "row"])

    held: list[Row] = []
    size = 0
    for row in rows():
        held.append(row)
        size += sum(map(len, filter(None, row[1])))
        if len(held) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch(held)
            held = []
            size = 0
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
        choices = product(range(1, len(lines[:_TITLE_LINES]) + 1), SEPARATORS)
        number, separator = max(choices, key=lambda at: fit(cells(lines[at[0] - 1], at[1], is_header=True)))
        return separator, number
    separator = max(SEPARATORS + " ", key=lambda each: sum(fit(cells(line, each)) for line in lines[:100]))
    return separator, next((n for n, line in enumerate(lines) if is_row(cells(line, separator))), len(lines))


def head(file: Member) -> list[str]:
    """Return a text file's first lines."""
    with encoding.decoded(file, "replace", HEAD_BYTES) as text:
        lines = re.split(r"\r\n|\r|\n", text.read())
    if "\0" in lines[0]:
        raise UserError(f"{file} is not {KINDS}; save it as one of these, with any text in UTF-8")
    return lines


def headers(file: Member) -> list[list[str]]:
    """List every way to read one of the first lines of a delimited file or of a sheet as names."""
    if kind(file.name) == "Excel":
        return [_names(row) for sheet in excel.sheets(file) for row in sheet.rows[:_TITLE_LINES]]
    return [cells(line, each, is_header=True) for line in head(file)[:_TITLE_LINES] for each in SEPARATORS]


def _delimited(file: Member, fit: Fit) -> Scan:
    lines = head(file)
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
    number = 0
    widths = set()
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
    @contextmanager
    def opened() -> Iterator[pq.ParquetFile]:
        with archive.opened(file) as stream:
            try:
                # In nanoseconds, Spark's 9999-12-31 would overflow into another day.
                options = {"buffer_size": 2**20, "coerce_int96_timestamp_unit": "ms"}
                yield pq.ParquetFile(stream, pre_buffer=False, **options)
            except pa.ArrowException:
                raise UserError(f"{file} is not a Parquet file, or is damaged or cut short") from None

    def batches(places: list[int]) -> Iterator[pa.RecordBatch]:
        names = [schema.names[at] for at in places]
        done = 0
        with opened() as parquet:
            for batch in parquet.iter_batches(1024, columns=names):
                columns = [_as_text(file, batch[name], done + 1) for name in names]
                rows = pa.array(np.arange(done, done := done + len(batch)) + 1)
                yield pa.record_batch([*columns, rows], [*map(str, places), "row"])

    with opened() as parquet:
        schema = parquet.schema_arrow
        has_rows = parquet.metadata.num_rows > 0
    numeric = {c.name for c in schema if re.match(r"u?int|float|double|decimal", str(c.type))}
    return Scan(schema.names, batches, has_rows, numeric=numeric)


def _as_text(file: Member, column: pa.Array, first_row: int) -> pa.Array:
    """Read bytes as text, which is how Hive and Impala write it, and a time as its zone's clocks show it."""
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_timestamp(column.type):
        return pc.local_timestamp(column)
    if not re.fullmatch(r"(large_)?(binary|string)(_view)?", str(column.type)):
        return column
    raw = column.cast(pa.large_binary())
    try:
        return raw.cast(pa.large_string())
    except pa.ArrowInvalid:
        values = enumerate((value or b"" for value in raw.to_pylist()), first_row)
        bad = next(row for row, value in values if value.decode(errors="ignore").encode() != value)
        raise UserError(f"{place(file, bad)}: the text is not UTF-8, as Parquet's must be") from None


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
                raise UserError(f"{place(file, row)}: expected JSON Lines, one whole object a line")
            if record:
                yield row, {key.lower(): value for key, value in record.items()}


def _json_lines(file: Member, suits: Suits, to_end: bool) -> Scan:
    def rows() -> Iterator[Row]:
        for number, record in _records(file):
            values = map(record.get, names)
            yield number, [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]

    keys: dict[str, None] = {}  # a set that keeps its order
    numeric = set()
    for count, (_, record) in enumerate(_records(file, float), 1):
        keys |= dict.fromkeys(record)
        numeric |= {key for key, value in record.items() if isinstance(value, float)}
        if count % _KEYED_LINES == 0 and not to_end and suits(list(keys)):
            break
    names = list(keys)
    return Scan(names, partial(_batches, file, rows), bool(names), numeric=numeric)


def _names(row: list) -> list[str]:
    names = [excel.text(cell).strip() for cell in row]
    while names and not names[-1]:
        names.pop()
    return names


def _sheet(file: Member, fit: Fit, suits: Suits) -> Scan:
    """Read the one sheet that has the columns. If none has, the nearest shows what is missing."""

    def header(sheet: excel.Sheet) -> list[str]:
        return max(map(_names, sheet.rows[:_TITLE_LINES]), key=fit)

    def batches(places: list[int]) -> Iterator[pa.RecordBatch]:
        rows = [(number, list(map(excel.text, row))) for number, row in body]
        for number, values in rows:
            if any(len(values[at]) == excel.CELL_LIMIT for at in places):
                cause = f"Excel has cut a cell at {excel.CELL_LIMIT:,} characters"
                raise UserError(f"{place(file, number)}: {cause}; export the table as CSV from its source")
        return _batches(file, lambda: rows, places)

    sheets = excel.sheets(file)
    if not sheets:
        raise UserError(f"{file} is empty")
    suitable = [sheet for sheet in sheets if suits(header(sheet))]
    sheet = excel.only(file, suitable or [max(sheets, key=lambda sheet: fit(header(sheet)))])
    names = header(sheet)
    header_line = [_names(row) for row in sheet.rows[:_TITLE_LINES]].index(names) + 1
    body = [(n, row) for n, row in enumerate(sheet.rows, 1) if n > header_line and row.count("") < len(row)]
    numeric = {name for at, name in enumerate(names) if any(excel.is_number(r[at]) for _, r in body)}
    return Scan(names, batches, bool(body), header_line, numeric)
