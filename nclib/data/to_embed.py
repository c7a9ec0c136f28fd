"""The user's tables of notes or of billed codes, read for embedding or coding. They need no splits."""

import datetime
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from nclib import params
from nclib.data import preparation
from nclib.data.preparation import codes
from nclib.data.sources import reader, scans, split_notes, tables
from nclib.data.sources.intake import CLEAN, TABLES, Intake
from nclib.errors import UserError
from nclib.system.reporting import Report, only_warnings

_ID = reader.Column("id", ["note_id", "id", "encounter_id"], sql=tables.ID)
_TEXT = reader.Column("text", sql=CLEAN)
_LINE = reader.Column("line", split_notes.LINES, required=False, sql=tables.VALUE)
_ROWS_AT_ONCE = 2048


def notes(given: Path | pd.DataFrame | Iterable[str], as_written: bool = False) -> Iterator[pd.DataFrame]:
    """Yield batches of `id`, `row` and `text`, cleaned unless `as_written`. A bare text's id is its index."""
    where, batches = (given, _file_batches(given)) if isinstance(given, Path) else ("notes", _batches(given))
    text = "text::TEXT" if as_written else CLEAN.replace("{}", "text::TEXT")
    values = f"{_ID.sql.replace('{}', 'id::TEXT')} AS id, {text} AS text"
    with duckdb.connect() as db:
        for batch in batches:
            rows = (
                db.register("batch", batch).sql(f"SELECT {values}, row FROM batch").df().fillna({"text": ""})
            )
            for row in rows.loc[rows["id"].isna() & (rows["text"].str.strip() != ""), "row"][:1]:
                raise UserError(f"{where}, row {row}: the note has no id")
            yield rows.dropna(subset="id")


def _file_batches(path: Path) -> Iterator[pa.RecordBatch]:
    """Yield a table's notes as it is read or, if it numbers the lines of its notes, once they are joined."""
    if not _LINE.among(reader.describe(_existing(path), [_ID, _TEXT, _LINE]).names):
        yield from reader.batches(path, [_ID, _TEXT])
        return
    with duckdb.connect() as db:
        intake = Intake(db, path.parent, only_warnings(lambda line: print(line, file=sys.stderr)))
        intake.load("loaded", [path], [replace(_ID, name="note_id"), reader.Column("text"), _LINE])
        split_notes.join(intake, "loaded", "note_id", "note_id IS NOT NULL")
        yield from db.sql("SELECT note_id AS id, text, row FROM loaded ORDER BY row").to_arrow_reader(
            _ROWS_AT_ONCE
        )


def _batches(given: pd.DataFrame | Iterable[str]) -> Iterator[pa.RecordBatch]:
    if not isinstance(given, pd.DataFrame):
        given = pd.DataFrame({"text": list(given)}).reset_index(names="id")
    places = [column.among(list(map(str, given.columns))) for column in (_ID, _TEXT)]
    if not all(places):
        raise UserError("a table of notes needs the column text, and note_id, id or encounter_id")
    columns = [pa.array(given.iloc[:, found[0]].astype("string")) for found in places]
    table = pa.table([*columns, pa.array(range(1, len(given) + 1), pa.int64())], ["id", "text", "row"])
    yield from table.to_batches(_ROWS_AT_ONCE)


def histories(
    given: Path | pd.DataFrame, as_of: Any, source_keys: dict[str, Any], gem_path: Path | None, report: Report
) -> pd.DataFrame:
    """Return a dated row for each patient, encounter and ICD-10-CM code. ICD-9 is mapped as in a run.

    Patients come in the table's order. Under `as_of`, a row with a later date or with none is left out.
    `source_keys` are keys of `params.Source`: system, seed, date_order and day_numbers.
    """
    with (
        tempfile.TemporaryDirectory() as scratch,
        preparation.workspace(Path(scratch), only_warnings(report)) as intake,
    ):
        if isinstance(given, pd.DataFrame):
            given.astype("string").to_parquet(Path(scratch, "codes.parquet"))
            given = Path(scratch, "codes.parquet")
        source = _source(_existing(given), source_keys)
        intake.as_of = None if as_of is None else _day(as_of)
        intake.db.execute(TABLES)
        tables.load_codes(intake, source)
        codes.parse(intake, source.seed, gem_path)
        return intake.db.sql("""
            SELECT patient_id, encounter_id, date, unnest(if(icd10 = [], [NULL], icd10)) AS code
            FROM codes JOIN (SELECT patient_id, min(row) AS first FROM billed GROUP BY ALL) USING (patient_id)
            ORDER BY first, date, encounter_id, code""").df()


def _source(path: Path, keys: dict[str, Any]) -> params.Source:
    try:
        return params.Source.model_validate({**keys, "format": "tables", "path": path})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{first['loc'][0]}: {first['msg'].lower()}, got {first['input']!r}") from None


def _day(value: Any) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise UserError(f"as-of: {value!r} is not a date; write it as 2019-04-23") from None


def names_a_table(text: str) -> bool:
    """Tell a table's path from a note, by its ending."""
    return "\n" not in text and scans.stem(text) is not None


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{path} is not a file")
    if scans.stem(path.name) is None:
        raise UserError(f"{path} is not a CSV, TSV, Parquet or JSON Lines table")
    return path
