"""MIMIC-III and MIMIC-IV as PhysioNet ships them: CSV files, plain or gzipped, in a folder or a zip."""

from pathlib import PurePosixPath
from typing import Any

from nclib import params
from nclib.data.cleaning import LINED
from nclib.errors import UserError
from nclib.intake import as_of, dates
from nclib.intake.database import Intake, id_in_digits, or_null
from nclib.intake.files import archive, reader, scans
from nclib.intake.files.archive import Member
from nclib.intake.files.reader import Column

_TABLES = ("admissions", "diagnoses", "procedures", "notes")
_FILES = {  # the file of each of those tables
    "mimic3": ("ADMISSIONS", "DIAGNOSES_ICD", "PROCEDURES_ICD", "NOTEEVENTS"),
    "mimic4": ("admissions", "diagnoses_icd", "procedures_icd", "discharge"),
}
_CODE_COLUMNS = {"mimic3": "icd9_code", "mimic4": "icd_code icd_version"}
_NOTE_COLUMNS = {"mimic3": "row_id category description", "mimic4": "note_id note_seq"}
_NUMBERS = ("subject_id", "hadm_id", "row_id", "note_seq", "icd_version")
_HOLDS: dict[str, Any] = {"note_id": "ids", "icd9_code": "codes", "icd_code": "codes"}
_NOTES = {  # note_id, category, whether it is a summary, and its place among an admission's summaries
    "mimic3": (
        "row_id",
        "coalesce(category, '')",
        "coalesce(lower(category) = 'discharge summary', false)",
        "(lower(description) IS NOT DISTINCT FROM 'addendum')::INTEGER || lpad(row_id, 30, '0')",
    ),
    "mimic4": ("note_id", "'Discharge summary'", "true", "concat(lpad(note_seq, 30, '0'), note_id)"),
}


def find(source: params.Source) -> dict[str, list[Member]]:
    """Find the files, at any depth and in any case. Code histories need only admissions and diagnoses."""
    assert source.path
    tables = list(zip(_TABLES, _FILES[source.format], strict=True))
    if not isinstance(source, params.Data):
        tables = tables[:2]
    in_path = archive.members(source.path)
    found = {}
    for table, name in tables:
        elsewhere = source.notes_path if isinstance(source, params.Data) and table == "notes" else None
        path, members = (elsewhere, archive.members(elsewhere)) if elsewhere else (source.path, in_path)
        names = [
            each for each in members if (scans.stem(PurePosixPath(each).name) or "").lower() == name.lower()
        ]
        names = [each for each in names if each.lower().endswith((".csv", ".csv.gz"))] or names
        # One PhysioNet folder often holds both databases, whose files have the same names.
        names = [each for each in names if ("/hosp/" in f"/{each}") == (source.format == "mimic4")] or names
        if names:
            found[table] = [members[archive.nearest(path, names)]]
        elif elsewhere or name != "discharge":  # MIMIC-IV is published without its notes
            raise UserError(f"{path} has no {name}.csv or {name}.csv.gz")
    return found


def _columns(source: params.Source, table: str) -> list[Column]:
    """List a table's columns, with SQL that undoes padding, NA for nothing, and 142345.0 for an id."""
    further = {"admissions": "admittime", "notes": _NOTE_COLUMNS[source.format]}
    columns = []
    for name in f"subject_id hadm_id {further.get(table, _CODE_COLUMNS[source.format])}".split():
        sql = id_in_digits(or_null("{}")) if name in _NUMBERS else or_null("{}")
        advice = "is data.format that of the other MIMIC?" if name.startswith("icd") else ""
        columns.append(Column(name, sql=sql, advice=advice, holds=_HOLDS.get(name)))
    text = LINED.replace("{}", "replace({}, '___', '')") if source.format == "mimic4" else LINED
    return [*columns, Column("text", sql=text)] if table == "notes" else columns


def has(source: params.Source, what: str) -> bool:
    found = find(source)
    tables = ["notes"] if what == "notes" else ["diagnoses", "procedures"]
    return any(reader.describe(f, _columns(source, t)).has_rows for t in tables for f in found.get(t, []))


def _load(
    intake: Intake, source: params.Source, table: str, files: list[Member], into: str, *more: Column
) -> None:
    columns = [*_columns(source, table), *more]
    intake.load(into, files, columns)
    for name in [column.name for column in columns if column.name in _NUMBERS]:
        cause = f"{name.upper()} is not a whole number in plain digits"
        intake.refuse(into, rf"NOT regexp_full_match({name}, '\d+')", cause)
    intake.refuse(into, "subject_id IS NULL", "SUBJECT_ID is empty")


def _require_key(intake: Intake, table: str, column: str) -> None:
    intake.refuse(table, f"{column} IS NULL", f"{column.upper()} is empty")
    repeated = f"row NOT IN (SELECT min(row) FROM {table} GROUP BY {column})"
    intake.refuse(table, repeated, f"{column.upper()} repeats that of an earlier row")


def load_codes(intake: Intake, source: params.Source) -> None:
    found = find(source)
    for table, files in found.items():  # a wrong header shows now, and not after gigabytes
        reader.describe(files[0], _columns(source, table))
    ends = [Column("dischtime", sql=or_null("{}"))] if intake.as_of else []
    _load(intake, source, "admissions", found["admissions"], "loaded", *ends)
    _require_key(intake, "loaded", "hadm_id")
    if intake.as_of:  # a stay is coded when it has ended
        dates.add_date(intake, "loaded", "dischtime", source)
        as_of.drop_later(intake, "loaded", "subject_id", source)
        intake.db.execute("ALTER TABLE loaded DROP COLUMN day")
    dates.add_date(intake, "loaded", "admittime", source)
    intake.db.execute("INSERT INTO encounters SELECT subject_id, hadm_id, day FROM loaded; DROP TABLE loaded")
    for table, kind in [("diagnoses", "cm"), ("procedures", "pcs")]:
        if table in found:
            _load(intake, source, table, found[table], "loaded")
            _codes(intake, source, kind)
            intake.db.execute("DROP TABLE loaded")
            _titles(intake, source, found[table][0], f"d_icd_{table}", kind)


def _titles(intake: Intake, source: params.Source, beside: Member, name: str, kind: str) -> None:
    """Load the dictionary that lies beside a table. `find` omits it, so a run without one stays done."""
    folder: Any = beside.parent
    files = [each for each in folder.iterdir() if (scans.stem(each.name) or "").lower() == name]
    version = "{}" if source.format == "mimic4" else "'9'"
    intake.load_titles(
        sorted(files, key=lambda file: file.name)[:1],
        Column("code", ["icd_code", "icd9_code"], sql=or_null("{}"), holds="codes"),
        Column("title", ["long_title"], sql=or_null("{}")),
        Column("label", ["icd_version"], source.format == "mimic4", sql=f"'icd' || {version} || '{kind}'"),
    )


def _codes(intake: Intake, source: params.Source, kind: str) -> None:
    code, version = ("icd9_code", "'9'") if source.format == "mimic3" else ("icd_code", "icd_version")
    unversioned = f"{code} IS NOT NULL AND coalesce({version}, '') NOT IN ('9', '10')"
    intake.refuse("loaded", unversioned, "ICD_VERSION is neither 9 nor 10")
    kept = intake.number(f"""
        INSERT INTO billed
        SELECT subject_id, hadm_id, 'icd' || {version} || '{kind}', {code}, file, row
        FROM loaded JOIN encounters ON subject_id = patient_id AND hadm_id = encounter_id
        WHERE {code} IS NOT NULL""")
    if not kept:  # a few strays are counted, but none at all means the files do not belong together
        cause = "this admission is not in ADMISSIONS, nor is any other of the file"
        intake.refuse("loaded", f"{code} IS NOT NULL", cause)
    intake.tally(f"""SELECT count(*) AS code_rows_read,
                            count(*) - count({code}) AS dropped_code_rows_without_code,
                            count({code}) - {kept} AS dropped_code_rows_without_encounter FROM loaded""")


def load_notes(intake: Intake, source: params.Data) -> None:
    files = find(source).get("notes")
    if not files:
        return
    note_id, category, is_summary, place = _NOTES[source.format]
    _load(intake, source, "notes", files, "note_rows")
    _require_key(intake, "note_rows", note_id)
    joined = "note_rows LEFT JOIN encounters ON subject_id = patient_id AND hadm_id = encounter_id"
    intake.db.execute(f"""
        CREATE OR REPLACE VIEW written_notes AS
        SELECT {note_id} AS note_id, subject_id AS patient_id, encounter_id,
               CASE WHEN summary THEN 'Discharge summary' ELSE {category} END AS category, summary,
               {place} AS place, text
        FROM (SELECT *, encounter_id IS NOT NULL AND {is_summary} AS summary FROM {joined})""")
    intake.tally(f"""SELECT count(*) AS note_rows_read,
                            count(hadm_id) - count(encounter_id) AS notes_with_unknown_encounter
                     FROM {joined}""")
