"""The user's tables of notes or of billed codes, read for embedding or coding. They need no splits."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from nclib import params
from nclib.code_systems import CodeSystem, Edition
from nclib.data.cleaning import CLEAN
from nclib.data.sequences import Icd9Mapping
from nclib.errors import UserError
from nclib.intake import as_of, extras, preparation, sources, split_notes
from nclib.intake.database import TABLES, Intake, says_nothing
from nclib.intake.files import archive, reader, scans
from nclib.intake.files.archive import Member
from nclib.intake.preparation import codes
from nclib.intake.sources import tables
from nclib.system import logs
from nclib.system.scratch import in_memory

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
    with in_memory() as db:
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
    with in_memory() as db:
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
    given: Path | pd.DataFrame | params.Source,
    last_days: Any,
    source_keys: dict[str, Any],
    mapping: Icd9Mapping,
    system: CodeSystem,
) -> pd.DataFrame:
    """Return a dated row for each patient, encounter and code of `system`. ICD-9 is mapped as in a run.

    Patients come in the source's order. `last_days` is what `as_of.load` takes, or None.
    `source_keys` are keys of `params.Source`. Those that are set take the place of a given source's.
    """
    with (
        tempfile.TemporaryDirectory() as scratch,
        logs.only_warnings(),
        preparation.workspace(Path(scratch)) as intake,
    ):
        if isinstance(given, pd.DataFrame):
            given.astype("string").to_parquet(Path(scratch, "codes.parquet"))
            given = Path(scratch, "codes.parquet")
        source = _source(given, source_keys)
        intake.code_system = None if isinstance(system, Edition) else system
        if last_days is not None:
            if source.format in ("codiesp", "pubmed"):
                raise UserError(f"as-of: the format {source.format} has no dates")
            as_of.load(intake, last_days, source, tables.ID)
        if isinstance(given, Path) and source.format == "tables":  # any file, whatever its name
            intake.db.execute(TABLES)
            tables.load_billed(intake, source, _files(given, "codes"))
        else:
            sources.load_codes(intake, source)
        codes.parse(intake, mapping)
        rows = intake.db.sql("""
            SELECT patient_id, encounter_id, date, system, codes.code AS billed,
                   unnest(if(icd10 = [], [NULL], icd10)) AS code
            FROM codes JOIN (SELECT patient_id, min(row) AS first FROM billed GROUP BY ALL) USING (patient_id)
            ORDER BY first, patient_id, date, encounter_id, 6""").df()
        if not source.extra_columns:
            return rows
        extras.match(intake, source.extra_columns)
        return rows.merge(intake.db.sql("FROM extras").df(), how="left")


def _source(given: Path | params.Source, keys: dict[str, Any]) -> params.Source:
    if isinstance(given, Path):
        kind, values = params.Source, {"format": "tables", "path": given}
    else:
        kind, values = type(given), given.model_dump(exclude_defaults=True)
    try:
        return kind.model_validate(values | {key: value for key, value in keys.items() if value})
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "value_error":
            raise UserError(str(first["ctx"]["error"])) from None
        raise UserError(f"{first['loc'][0]}: {first['msg'].lower()}, got {first['input']!r}") from None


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
