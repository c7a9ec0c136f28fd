"""The user's tables of notes or of billed codes, read for embedding or coding. They need no splits."""

import datetime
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
from nclib.code_systems import CodeSystem, Edition
from nclib.data.cleaning import CLEAN
from nclib.data.sequences import Icd9Mapping
from nclib.errors import UserError
from nclib.intake import preparation, split_notes
from nclib.intake.database import TABLES, Intake, says_nothing
from nclib.intake.files import archive, reader, scans
from nclib.intake.files.archive import Member
from nclib.intake.preparation import codes
from nclib.intake.sources import tables
from nclib.system import logs

_ID = reader.Column("id", ["note_id", "id", "encounter_id"], sql=tables.ID, holds="ids")
_TEXT = reader.Column("text")
_LINE = reader.Column("line", split_notes.LINES, required=False, sql=tables.VALUE)
_ROWS_AT_ONCE = 2048


def notes(given: Path | pd.DataFrame | Iterable[str], as_written: bool = False) -> Iterator[pd.DataFrame]:
    """Yield batches of `id`, `row` and `text`, cleaned unless `as_written`. A bare text's id is its index.

    A text such as NULL is empty. Different notes under one id are all yielded, and warned of at the end.
    """
    text = "text" if as_written else CLEAN.replace("{}", "text")
    query = f"""CREATE OR REPLACE TABLE notes AS
                SELECT {_ID.sql.replace("{}", "id")} AS id, ? AS file, row,
                       if({says_nothing("text")}, '', {text}) AS text
                FROM (SELECT id::TEXT AS id, coalesce(text::TEXT, '') AS text, row FROM batch)"""
    hashes: dict[str, int] = {}  # of each id's first text
    repeats = []
    with duckdb.connect() as db:
        intake = Intake(db, Path())
        batches = _file_batches(given) if isinstance(given, Path) else _batches(given)
        for file, batch in batches:
            db.register("batch", batch).execute(query, [file])
            if nameless := intake.number("SELECT min(row) FROM notes WHERE id IS NULL AND trim(text) != ''"):
                raise UserError(f"{file}, row {nameless}: the note has no id")
            intake.refuse_rounded("notes", "id")
            rows = db.sql("SELECT id, text, row FROM notes WHERE id IS NOT NULL").df()
            for name, text, row in rows.itertuples(index=False):
                if text and hashes.setdefault(name, hash(text)) != hash(text):
                    repeats.append(scans.place(file, row))
            yield rows
        if repeats:
            cause = "an earlier row has this id with another text, so the id names several notes"
            intake.warn(f"{repeats[0]}: {cause} ({len(repeats):,} in all)")


def _file_batches(path: Path) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Yield a table's notes as it is read or, if it numbers the lines of its notes, once they are joined."""
    files = _files(path, "notes")
    if not any(_LINE.among(reader.describe(file, [_ID, _TEXT, _LINE], to_end=True).names) for file in files):
        for file in files:
            yield from ((str(file), batch) for batch in reader.batches(file, [_ID, _TEXT]))
        return
    with duckdb.connect() as db:
        intake = Intake(db, path.parent)
        with logs.only_warnings():
            intake.load("loaded", files, [replace(_ID, name="note_id"), _TEXT, _LINE])
            split_notes.join(intake, "loaded", "note_id", "note_id IS NOT NULL")
        for name in map(str, files):
            query = "SELECT note_id AS id, text, row FROM loaded WHERE file = ? ORDER BY row"
            for batch in db.sql(query, params=[name]).to_arrow_reader(_ROWS_AT_ONCE):
                yield name, batch


def _batches(given: pd.DataFrame | Iterable[str]) -> Iterator[tuple[str, pa.RecordBatch]]:
    if not isinstance(given, pd.DataFrame):
        given = pd.DataFrame({"text": list(given)}).reset_index(names="id")
    places = [column.among(list(map(str, given.columns))) for column in (_ID, _TEXT)]
    if not all(places):
        raise UserError("a table of notes needs the column text, and note_id, id or encounter_id")
    columns = [pa.array(given.iloc[:, found[0]].astype("string")) for found in places]
    table = pa.table([*columns, pa.array(range(1, len(given) + 1), pa.int64())], ["id", "text", "row"])
    yield from (("notes", batch) for batch in table.to_batches(_ROWS_AT_ONCE))


def histories(
    given: Path | pd.DataFrame,
    as_of: Any,
    source_keys: dict[str, Any],
    mapping: Icd9Mapping,
    system: CodeSystem,
) -> pd.DataFrame:
    """Return a dated row for each patient, encounter and code of `system`. ICD-9 is mapped as in a run.

    Patients come in the table's order. Under `as_of`, a row with a later date or with none is left out.
    `source_keys` are keys of `params.Source`: system, date_order and day_numbers.
    """
    with (
        tempfile.TemporaryDirectory() as scratch,
        logs.only_warnings(),
        preparation.workspace(Path(scratch)) as intake,
    ):
        if isinstance(given, pd.DataFrame):
            given.astype("string").to_parquet(Path(scratch, "codes.parquet"))
            given = Path(scratch, "codes.parquet")
        files = _files(given, "codes")
        source = _source(given, source_keys)
        intake.as_of = None if as_of is None else _day(as_of)
        intake.code_system = None if isinstance(system, Edition) else system
        intake.db.execute(TABLES)
        tables.load_billed(intake, source, files)
        codes.parse(intake, mapping)
        return intake.db.sql("""
            SELECT patient_id, encounter_id, date, system, codes.code AS billed,
                   unnest(if(icd10 = [], [NULL], icd10)) AS code
            FROM codes JOIN (SELECT patient_id, min(row) AS first FROM billed GROUP BY ALL) USING (patient_id)
            ORDER BY first, date, encounter_id, 6""").df()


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
    return "\n" not in text and (scans.stem(text) is not None or text.lower().endswith(".zip"))


def _files(path: Path, table: str) -> list[Member]:
    """Find a table: a file, the one of that name in an export's folder or zip, or else all of its files."""
    if reader.is_folder(path):
        return tables.locate(path, archive.members(path), table) or reader.parts(path)
    if not path.is_file():
        raise UserError(f"{path} is not a file")
    if scans.stem(path.name) is None:
        raise UserError(f"{path} is not a {scans.KINDS} table; save it as one of these")
    return [path]
