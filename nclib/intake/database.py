"""The database tables that every format fills, and the steps that the formats share."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from nclib.code_systems import CodeSystem
from nclib.errors import UserError
from nclib.intake.files import reader
from nclib.intake.files.archive import Member
from nclib.intake.files.reader import Column

log = logging.getLogger(__name__)

# `file` and `row` say where a code was written, for the message if it is malformed.
# `published` stays empty unless the source comes with a split, and `given_titles` unless it has a dictionary.
# `written_notes` is a view, so that the text is stored once. Its text is `LINED`, and the summaries of one
# encounter are still apart, to be joined in the order of `place`.
TABLES = """
CREATE TABLE encounters (patient_id TEXT, encounter_id TEXT, date DATE);
CREATE TABLE billed (patient_id TEXT, encounter_id TEXT, system TEXT, written TEXT, file TEXT, row BIGINT);
CREATE TABLE given_titles (label TEXT, code TEXT, title TEXT);
CREATE TABLE published (patient_id TEXT, split TEXT);
CREATE VIEW written_notes AS
SELECT '' AS note_id, '' AS patient_id, '' AS encounter_id, '' AS category, false AS summary, 0 AS place,
       '' AS text WHERE false;
"""

NOTHING = r"('', 'NA', 'N/A', '#N/A', 'NAN', 'NAT', 'NULL', 'NONE', '<NA>', '\N')"  # as programs write it


def trimmed(value: str) -> str:
    return rf"regexp_replace({value}, '^[\s\pZ]+|[\s\pZ]+$', '', 'g')"


def or_null(value: str) -> str:
    return f"CASE WHEN upper({trimmed(value)}) NOT IN {NOTHING} THEN {trimmed(value)} END"


def says_nothing(text: str) -> str:
    """Return SQL that tells whether a note's whole text is a word such as NULL."""
    return f"CASE WHEN strlen({text}) < 20 THEN upper({trimmed(text)}) IN {NOTHING} ELSE false END"


def id_in_digits(value: str) -> str:
    """Return SQL that spells an id in digits: pandas' 142345.0 in a column with gaps, and R's 1e+05.

    An id of 4 to 15 digits may have an exponent if every digit is written, or if it is R's, which is used
    only where it is exact and shorter. Programs that round keep six digits, or write a capital E.
    """
    digits = f"try_cast(try_cast({value} AS DOUBLE) AS BIGINT)::TEXT"
    is_rs = rf"regexp_matches({value}, '^\d(\.\d{{0,3}}[1-9])?e') AND length({value}) < length({digits})"
    return rf"""CASE WHEN NOT regexp_full_match({value}, '\d(\.\d+)?[Ee]\+(0[3-9]|1[0-4])')
                     THEN regexp_replace({value}, '^(\d+)\.0+$', '\1')
                     WHEN length({value}) - length('.E+00') >= length({digits}) OR ({is_rs}) THEN {digits}
                     ELSE {value} END"""


def bare(code: str) -> str:
    """Return SQL that spells a code in upper case and without its dot, to join two spellings of it."""
    return f"upper(replace({code}, '.', ''))"


@dataclass
class Intake:
    db: DuckDBPyConnection
    folder: Path  # for simulated files and scratch folders
    warnings: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    as_of: str = ""  # in words, the day after which no code is taken; `as_of.load` sets it
    code_system: CodeSystem | None = None  # None stands for the US editions

    def load(self, table: str, files: Sequence[Member], columns: Sequence[Column], only: str = "true") -> int:
        """Read files into one table, and return how many rows they have, less the empty ones."""
        reader.create_table(self.db, table, columns)
        rows = 0
        for number, file in enumerate(files):
            if number % max(1, len(files) // 10) == 0:
                log.info(f"reading {file.name}")
            rows += reader.load_table(self.db, table, file, columns, only)
        values = [f"list_any_value({c.name})" if c.many else c.name for c in columns]
        values.sort(key=lambda value: value == "text")  # so that it is seldom looked at
        empty = " AND ".join(f"coalesce({value}, '') = ''" for value in values)
        empty_rows = self.number(f"DELETE FROM {table} WHERE {empty}")
        self.counts["dropped_empty_rows"] += empty_rows
        for column in columns:
            if column.holds == "ids":
                self.refuse_rounded(table, column.name)
        return rows - empty_rows

    def load_titles(self, files: Sequence[Member], code: Column, title: Column, label: Column) -> None:
        """Add a dictionary to `given_titles`. It is optional, so one that cannot be read is passed over."""
        counts = self.counts.copy()
        try:
            self.load("dictionary", files, [code, title, label])
            self.db.execute(
                "INSERT INTO given_titles SELECT coalesce(label, ''), code, title FROM dictionary"
            )
        except UserError as error:
            self.warn(f"{error}; its titles are not used")
        self.db.execute("DROP TABLE dictionary")
        self.counts = counts  # they are of codes and notes

    def register(self, view: str, names: Sequence[str], rows: Sequence[Sequence], **types: Any) -> None:
        """Show Python's rows to SQL as a view. A column is text unless `types` gives its Arrow type."""
        columns = {
            n: pa.array([row[at] for row in rows], types.get(n, "string")) for at, n in enumerate(names)
        }
        self.db.register(view, pa.table(columns))

    def rows(self, query: str, *values: object) -> list[tuple]:
        return self.db.execute(query, values).fetchall()

    def number(self, query: str) -> int:
        return self.rows(query)[0][0]

    def count(self, rows: str, condition: str = "true") -> int:
        return self.number(f"SELECT count(*) FROM {rows} WHERE {condition}")

    def tally(self, query: str) -> None:
        """Add a query's one row to the counts, by column name."""
        result = self.db.execute(query)
        names = [column[0] for column in result.description]
        self.counts.update(dict(zip(names, result.fetchall()[0], strict=True)))

    def refuse(self, rows: str, condition: str, cause: str) -> None:
        reader.refuse(self.db, rows, condition, cause)

    def refuse_rounded(self, rows: str, ids: str) -> None:
        """Refuse an id such as 1.23457E+11, which stands for many. `id_in_digits` restores exact ones."""
        cause = f"{ids.upper()} was rounded, as a spreadsheet does to long numbers; export it as text"
        self.refuse(rows, rf"regexp_full_match({ids}, '\d([.,]\d+)?[Ee]\+\d+')", cause)

    def remark(self, key: str, rows: str, condition: str, cause: str) -> None:
        """Count the rows that meet a condition, and warn of them with the place of the first."""
        count = self.count(rows, condition)
        self.counts[key] += count
        if count:
            self.warn(f"{reader.first_place(self.db, rows, condition)}: {cause} ({count:,} in all)")

    def warn(self, line: str) -> None:
        self.warnings.append(line)
        log.warning(line)
