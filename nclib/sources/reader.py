"""Delimited files, in a folder or a zip, with every value kept as text.

No message quotes a row, since a row can hold a note. DuckDB's own messages do, so they stop here.
"""

from __future__ import annotations

import csv
import glob
import gzip
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from nclib.errors import UserError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Member = Path | zipfile.Path  # a file on disk or in a zip

_SEPARATORS = "\t,;|"
_HEAD_BYTES = 65_536  # the header is looked for in these
_ROW_BYTES = 8_000_000  # MIMIC-III's longest note has 56,000 characters
_CAUSES = {  # DuckDB's words, and ours
    "Expected Number of Columns": "the row has more or fewer values than the header",
    "unterminated quote": "a quote is left open, or is not doubled inside a quoted value",
    "Invalid unicode": "the text is not UTF-8; save the file as UTF-8",
    "Maximum line size": f"the row is longer than {_ROW_BYTES:,} bytes, or a quote is left open",
}


def members(path: Path) -> dict[str, Member]:
    """Every file of a folder or a zip, by its relative path in order. Hidden files are left out."""
    found: dict[str, Member]
    if path.is_dir():
        found = {file.relative_to(path).as_posix(): file for file in path.rglob("*") if file.is_file()}
    elif zipfile.is_zipfile(path):
        with _readable(path):
            root = zipfile.Path(path)
        found = {name: root / name for name in root.root.namelist() if not name.endswith("/")}
    else:
        raise UserError(f"{path} is neither a folder nor a complete zip file")
    return {name: found[name] for name in sorted(found) if "/." not in f"/{name}"}


def read_text(file: Member) -> str:
    with _readable(file):
        return file.read_text(encoding="utf-8-sig")


def load_table(db: DuckDBPyConnection, table: str, file: Member, columns: list[str], scratch: Path) -> None:
    """Copy the named columns into a new table, in file order: `rowid + 1` is the row below the header.

    The header may be in any case and below a title, the columns in any order, and the file gzipped.
    """
    import duckdb

    with _on_disk(file, scratch) as path:
        with _readable(file), gzip.open(path) if _gzipped(file) else path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
        skip, separator, header = _find_header(head, columns, file)
        chosen = ", ".join(f"c{header.index(column)} AS {column}" for column in columns)
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(header)))
        query = f"""
            CREATE TABLE {table} AS SELECT {chosen} FROM read_csv(
                $path, columns = {{{types}}}, all_varchar = true, auto_detect = false, header = true,
                skip = {skip}, delim = '{separator}', quote = '"', escape = '"', hive_partitioning = false,
                max_line_size = {_ROW_BYTES}, compression = '{"gzip" if _gzipped(file) else "none"}')"""
        try:
            db.execute(query, {"path": glob.escape(str(path))})
            return
        except (duckdb.Error, UnicodeDecodeError) as error:
            problem = _explain(error, skip)
    raise UserError(f"{file}{problem}")  # outside `except`, so that DuckDB's error is not its context


def refuse(db: DuckDBPyConnection, table: str, file: Member, condition: str, cause: str) -> None:
    """Stop at the first row of a loaded table that meets an SQL condition."""
    [(row,)] = db.execute(f"SELECT min(rowid) + 1 FROM {table} WHERE {condition}").fetchall()
    if row is not None:
        raise UserError(f"{file}, row {row} below the header: {cause}")


def read_pairs(path: Member) -> list[tuple[str, str]]:
    """The (id, code) rows of a two-column file, in order. It needs no header, but may have one."""
    return [(name, code) for _, name, code in read_numbered_pairs(path)]


def read_numbered_pairs(path: Member) -> list[tuple[int, str, str]]:
    """As `read_pairs`, with each row's line number first."""
    lines = read_text(path).split("\n")
    sample = [line for line in lines[:100] if line.strip()]
    separator = max(_SEPARATORS + " ", key=lambda s: sum(_is_pair(_cells(line, s)) for line in sample))
    pairs: list[tuple[int, str, str]] = []
    titles = []
    for number, line in enumerate(lines, 1):
        cells = _cells(line, separator)
        if not cells:
            continue
        if not pairs and _is_title(cells):
            titles.append(number)
        elif len(cells) == 2 and all(cells):
            pairs.append((number, cells[0], cells[1]))
        else:
            raise UserError(f"{path}, row {number}: expected two values, an id and a code")
    if titles and not pairs and not re.fullmatch(r'[\w "]+[\t,;|][\w "]+', sample[-1]):  # not a lone header
        raise UserError(f"{path}, row {titles[0]}: expected two values, an id and a code")
    if pairs and all(_is_pair([code, name]) and not _is_pair([name, code]) for _, name, code in pairs):
        raise UserError(f"{path}, row {pairs[0][0]}: the id must come first and the code second")
    return pairs


def _cells(line: str, separator: str) -> list[str]:
    """One line's values, without the spaces and the empty last columns that spreadsheets leave."""
    if '"' in line and len(line) < _HEAD_BYTES:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_pair(cells: list[str]) -> bool:
    """A code has a digit by its second character, or is one of the few that begin with more letters."""
    code = r"[A-Z]?(\d[\w.]*)?|QA\d[\w.]*|[BCDFGHX][0-9A-HJ-NP-Z]{3}([0-9A-HJ-NP-Z]{3})?"
    return len(cells) == 2 and re.fullmatch(code, cells[1].upper()) is not None


def _is_title(cells: list[str]) -> bool:
    """Words, such as a title or column names. A row with an id or a code is data, however broken."""
    has_code = _is_pair(cells[:2]) and cells[1] != ""
    return not has_code and not re.fullmatch(r"\S*\d\S*", cells[0])


def _find_header(head: str, columns: list[str], file: Member) -> tuple[int, str, list[str]]:
    """(lines above the header, separator, lower-case names), from the line that names the most columns."""
    candidates = [
        (number, separator, [name.strip(' "').lower() for name in line.split(separator)])
        for number, line in enumerate(re.split(r"\r\n|\r|\n", head)[:20])
        for separator in _SEPARATORS
    ]
    number, separator, header = max(candidates, key=lambda found: len(set(columns) & set(found[2])))
    missing = [column.upper() for column in columns if column not in header]
    if len(missing) == len(columns):
        raise UserError(f"{file} is not UTF-8 text with a header that names {', '.join(missing)}")
    if missing:
        raise UserError(f"{file}, row {number + 1}: the header has no column {', '.join(missing)}")
    if twice := [column.upper() for column in columns if header.count(column) > 1]:
        raise UserError(f"{file}, row {number + 1}: the header names {', '.join(twice)} twice")
    return number, separator, header


def _explain(error: Exception, skip: int) -> str:
    message = str(error)
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f", row {int(line[1]) - skip - 1} below the header" if line else ""
    causes = [ours for theirs, ours in _CAUSES.items() if theirs in message]
    unknown = f"cannot be read as CSV ({type(error).__name__}); is it cut short, or are its line ends mixed?"
    return f"{where}: {causes[0] if causes else unknown}"


def _gzipped(file: Member) -> bool:
    return file.name.lower().endswith(".gz")


@contextmanager
def _on_disk(file: Member, scratch: Path) -> Iterator[Path]:
    """DuckDB cannot see into a zip. The copy goes to `scratch`, as notes do not belong in a shared /tmp."""
    if isinstance(file, Path):
        yield file
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder) / file.name
        with _readable(file), file.open("rb") as packed, path.open("wb") as copy:
            shutil.copyfileobj(packed, copy)
        yield path


@contextmanager
def _readable(file: Member) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise UserError(f"{file} cannot be read: {cause}") from None
