"""Users' files as DuckDB tables, with every value kept as text.

No message quotes a row, since a row can hold a note. DuckDB's own messages do, so they stop here.
"""

import logging
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Literal

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from nclib.errors import UserError
from nclib.intake.files import archive, encoding, excel, scans
from nclib.intake.files.archive import Member
from nclib.system import logs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Column:
    name: str
    aliases: Sequence[str] = ()  # what the file may call it instead, with * for any characters
    required: bool = True  # else a file without it gives nulls
    many: bool = False  # a list, of every column that matches
    sql: str = "{}"  # applied as the rows stream in
    advice: str = ""  # for when it is missing
    holds: Literal["ids", "codes", None] = None  # either is refused if it has lost digits as a number

    def among(self, names: list[str]) -> list[int]:
        """Return this column's places in a header. Case is ignored, and a space equals an underscore."""
        # A list takes the columns of all its aliases, and a single column those of the first that matches.
        attempts = [self.aliases] if self.many else [[alias] for alias in self.aliases]
        for patterns in attempts:
            if found := [place for place, name in enumerate(names) if matches(name, patterns)]:
                return found
        return [place for place, name in enumerate(names) if matches(name, [self.name])]


def matches(name: str, patterns: Sequence[str]) -> bool:
    def plain(text: str) -> str:
        return text.strip().lower().replace(" ", "_")

    return any(fnmatchcase(plain(name), plain(pattern).replace("[", "[[]")) for pattern in patterns)


def tables_among(members: dict[str, Member]) -> dict[str, Member]:
    """Keep the tables. NAME.csv stands for the NAME.csv.gz or the NAME.xlsx that it was made from."""
    names = [name for name in members if scans.stem(name)]
    converted = {scans.stem(name) for name in names if scans.kind(name) != "Excel"}
    originals = {name for name in names if scans.kind(name) == "Excel" and scans.stem(name) in converted}
    originals |= {name for name in names if name.endswith(".gz") and name[:-3] in members}
    return {name: members[name] for name in names if name not in originals}


def is_folder(path: Path) -> bool:
    """Tell a folder or a zip from a single file. An Excel file is a zip by its bytes, but not by its name."""
    return path.is_dir() or (path.suffix.lower() == ".zip" and zipfile.is_zipfile(path))


def parts(path: Path) -> list[Member]:
    """Return the files of one table: the file itself, or every table in a folder or a zip."""
    if not is_folder(path):
        return [path]
    if found := tables_among(archive.members(path)):
        return list(found.values())
    raise UserError(f"{path} holds no table that is {scans.KINDS}")


def read_text(file: Member) -> str:
    """Return a small file's text, with each line end as one line feed."""
    with encoding.decoded(file) as text:
        text.reconfigure(newline=None)
        return text.read()


def read_lines(file: Member) -> list[str]:
    """Return the lines of a small table that needs no header. Stored cells get tabs between them."""
    if scans.kind(file.name) == "CSV":
        scans.head(file)  # refuses what is no text
        return read_text(file).split("\n")
    if scans.kind(file.name) == "Excel":
        rows = excel.only(file, excel.sheets(file)).rows
    else:
        scan = describe(file, [], to_end=True)
        columns = (batch.to_pydict().values() for batch in scan.batches(list(range(len(scan.names)))))
        rows = [scan.names, *(list(row[:-1]) for each in columns for row in zip(*each, strict=True))]
    return ["\t".join(" ".join(excel.text(cell).split()) for cell in row) for row in rows]


def describe(file: Member, columns: Sequence[Column | str], to_end: bool = False) -> scans.Scan:
    """Check a file's header, which may be below a title. `scans.describe` explains `to_end`."""
    wanted = [Column(column) if isinstance(column, str) else column for column in columns]

    def fit(names: list[str]) -> int:
        return sum(bool(column.among(names)) for column in wanted)

    def lacking(names: list[str]) -> list[Column]:
        return [column for column in wanted if column.required and not column.among(names)]

    scan = scans.describe(file, fit, lambda names: not lacking(names), to_end)
    missing = lacking(scan.names)
    names = ", ".join(" or ".join(column.aliases or [column.name]).upper() for column in missing)
    advice = "".join(f"; {column.advice}" for column in missing[:1] if column.advice)
    if scan.header_line and not fit(scan.names):
        raise UserError(f"{file} is not a table with a header that names {names}{advice}")
    where = f"{file}, row {scan.header_line}: the header" if scan.header_line else file
    if missing and (scan.names or scan.has_rows):
        raise UserError(f"{where} has no column {names}{advice}")
    if twice := [c.name.upper() for c in wanted if not c.many and len(c.among(scan.names)) > 1]:
        raise UserError(f"{where} names {', '.join(twice)} twice")
    codes = {scan.names[at] for c in wanted if c.holds == "codes" for at in c.among(scan.names)}
    if numbers := codes & scan.numeric:
        cause = "holds numbers, and if the codes are numbers, 0389 becomes 389; export it as text"
        raise UserError(f"{file}: column {min(numbers)} {cause}")
    return scan


def create_table(db: DuckDBPyConnection, table: str, columns: Sequence[Column]) -> None:
    types = ", ".join(f"{column.name} TEXT{'[]' if column.many else ''}" for column in columns)
    db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({types}, file TEXT, row BIGINT)")


def load_table(
    db: DuckDBPyConnection,
    table: str,
    file: Member,
    columns: Sequence[Column | str],
    only: str = "true",
) -> int:
    """Add a file's rows that meet the SQL condition `only` to a table, with their `file` and `row`.

    Return the number of rows in the file. One thread reads, while DuckDB's others clean and store.
    """
    wanted = [Column(column) if isinstance(column, str) else column for column in columns]
    scan = describe(file, wanted, to_end=True)
    create_table(db, table, wanted)
    arriving = scan.batches(sorted({place for column in wanted for place in column.among(scan.names)}))
    first = next(arriving, None)
    if first is None:
        return 0
    rows = 0
    refusals: list[BaseException] = []  # DuckDB would pass one on as mere text

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        try:
            for batch in chain([first], arriving):
                scans.refuse_long_values(file, batch)
                rows += len(batch)
                log.log(logs.COUNT, f"reading {file.name}, {rows:,} rows so far")
                yield batch
        except (UserError, KeyboardInterrupt) as error:
            refusals.append(error)

    found = ", ".join(f"{_value(column, scan)} AS {column.name}" for column in wanted)
    kept = ", ".join(column.sql.replace("{}", column.name) for column in wanted)
    db.register("arriving", pa.RecordBatchReader.from_batches(first.schema, counted()).__arrow_c_stream__())
    try:
        query = f"""INSERT INTO {table} SELECT {kept}, ?, row
                    FROM (SELECT {found}, row FROM arriving) WHERE {only}"""
        db.execute(query, [str(file)]).unregister("arriving")
    except duckdb.Error as error:
        cause = "the disk is full" if "No space left" in str(error) else type(error).__name__
        refusals.append(UserError(f"{file} could not be loaded ({cause})"))
    if refusals:
        raise refusals[0]  # outside `except`, so that DuckDB's error is not its context
    return rows


def _value(column: Column, scan: scans.Scan) -> str:
    values = [f"""nullif("{place}"::TEXT, '')""" for place in column.among(scan.names)] or ["NULL::TEXT"]
    return f"[{', '.join(values)}]" if column.many else values[0]


def first_place(db: DuckDBPyConnection, rows: str, condition: str) -> str | None:
    """Name the file and row where an SQL condition is first met."""
    found = db.execute(
        f"SELECT file, row FROM {rows} WHERE {condition} ORDER BY file, abs(row) LIMIT 1"
    ).fetchall()
    return scans.place(*found[0]) if found else None


def refuse(db: DuckDBPyConnection, rows: str, condition: str, cause: str) -> None:
    if where := first_place(db, rows, condition):
        raise UserError(f"{where}: {cause}")


def batches(file: Member, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    """Yield a file's values as they are written, under the columns' names, and then `row`."""
    scan = describe(file, columns, to_end=True)
    found = [column for column in columns if column.among(scan.names)]
    for batch in scan.batches([column.among(scan.names)[0] for column in found]):
        scans.refuse_long_values(file, batch)
        yield batch.rename_columns([*(column.name for column in found), "row"])
