"""MIMIC-III as PhysioNet ships it: four CSV files, plain or gzipped, in a folder or a zip."""

from __future__ import annotations

from collections import Counter
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from nclib.errors import UserError
from nclib.sources import dates, reader

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COLUMNS = {
    "ADMISSIONS": ["subject_id", "hadm_id", "admittime"],
    "DIAGNOSES_ICD": ["subject_id", "hadm_id", "icd9_code"],
    "PROCEDURES_ICD": ["subject_id", "hadm_id", "icd9_code"],
    "NOTEEVENTS": ["row_id", "subject_id", "hadm_id", "category", "description", "text"],
}
_SYSTEMS = {"DIAGNOSES_ICD": "icd9cm", "PROCEDURES_ICD": "icd9pcs"}
_MISSING = (
    r"('', 'NA', 'N/A', '#N/A', 'NAN', 'NULL', 'NONE', '\N')"  # no MIMIC id, code or date is one of these
)


def find(path: Path, notes: bool) -> dict[str, reader.Member]:
    """Table name -> file, at any depth and in any case. Code histories need only the first two tables."""
    members = reader.members(path)
    found = {}
    for table in _COLUMNS if notes else ["ADMISSIONS", "DIAGNOSES_ICD"]:
        spellings = (f"{table}.CSV", f"{table}.CSV.GZ")
        names = [name for name in members if PurePosixPath(name).name.upper() in spellings]
        if not names:
            raise UserError(f"{path} has no {table}.csv or {table}.csv.gz")
        names.sort(key=lambda name: name.count("/"))  # nearest first; NAME.csv stays before NAME.csv.gz
        if rivals := [name for name in names if _is_elsewhere_at_same_depth(name, names[0])]:
            raise UserError(f"{path} has both {names[0]} and {rivals[0]}; give the folder of one")
        found[table] = members[names[0]]
    return found


def _is_elsewhere_at_same_depth(name: str, other: str) -> bool:
    return name.count("/") == other.count("/") and PurePosixPath(name).parent != PurePosixPath(other).parent


def load(db: DuckDBPyConnection, path: Path, notes: bool, scratch: Path) -> dict[str, int]:
    report: Counter[str] = Counter()
    for table, file in find(path, notes).items():
        reader.load_table(db, "loaded", file, _COLUMNS[table], scratch)
        _tidy(db, file, _COLUMNS[table])
        empty = _count(db, f"coalesce({', '.join(_COLUMNS[table])}) IS NULL")
        report["dropped_empty_rows"] += empty
        if table == "ADMISSIONS":
            _admissions(db, file)
        elif table == "NOTEEVENTS":
            report.update(_notes(db, file), note_rows_read=_count(db, "true") - empty)
        else:
            report.update(_codes(db, file, _SYSTEMS[table]), code_rows_read=_count(db, "true") - empty)
        db.execute("DROP TABLE loaded")
    return dict(report)


def _count(db: DuckDBPyConnection, condition: str) -> int:
    return db.execute(f"SELECT count(*) FROM loaded WHERE {condition}").fetchall()[0][0]


def _tidy(db: DuckDBPyConnection, file: reader.Member, columns: list[str]) -> None:
    """Undo what other programs do to the files: padding, NA for nothing, and 142345.0 for an id."""
    for column in [column for column in columns if column != "text"]:
        value = rf"regexp_replace({column}, '^[\s\pZ]+|[\s\pZ]+$', '', 'g')"
        if column.endswith("_id"):
            value = rf"regexp_replace({value}, '\.0+$', '')"
        value = f"CASE WHEN upper({value}) NOT IN {_MISSING} THEN {value} END"
        db.execute(f"UPDATE loaded SET {column} = {value} WHERE {column} IS DISTINCT FROM {value}")
        if column.endswith("_id"):
            cause = f"{column.upper()} is not a whole number in plain digits"
            reader.refuse(db, "loaded", file, rf"NOT regexp_full_match({column}, '\d+')", cause)
    filled = f"coalesce({', '.join(columns)}) IS NOT NULL"
    reader.refuse(db, "loaded", file, f"subject_id IS NULL AND {filled}", "SUBJECT_ID is empty")


def _require_key(db: DuckDBPyConnection, file: reader.Member, column: str) -> None:
    name = column.upper()
    reader.refuse(db, "loaded", file, f"subject_id IS NOT NULL AND {column} IS NULL", f"{name} is empty")
    repeated = f"{column} IS NOT NULL AND rowid NOT IN (SELECT min(rowid) FROM loaded GROUP BY {column})"
    reader.refuse(db, "loaded", file, repeated, f"{name} repeats that of an earlier row")


def _admissions(db: DuckDBPyConnection, file: reader.Member) -> None:
    _require_key(db, file, "hadm_id")
    dates.add_date(db, "loaded", file, "admittime")
    db.execute(
        "INSERT INTO encounters SELECT subject_id, hadm_id, date FROM loaded WHERE hadm_id IS NOT NULL"
    )


def _codes(db: DuckDBPyConnection, file: reader.Member, system: str) -> dict[str, int]:
    [(kept,)] = db.execute(
        """INSERT INTO billed
           SELECT subject_id, hadm_id, $system, icd9_code, $file, (loaded.rowid + 1) || ' below the header'
           FROM loaded JOIN encounters ON subject_id = patient_id AND hadm_id = encounter_id
           WHERE icd9_code IS NOT NULL""",
        {"system": system, "file": str(file)},
    ).fetchall()
    if not kept:  # a few strays are counted, but none at all means the files do not belong together
        cause = "this admission is not in ADMISSIONS, nor is any other of the file"
        reader.refuse(db, "loaded", file, "icd9_code IS NOT NULL", cause)
    return {
        "dropped_code_rows_without_code": _count(db, "subject_id IS NOT NULL AND icd9_code IS NULL"),
        "dropped_code_rows_without_encounter": _count(db, "icd9_code IS NOT NULL") - kept,
    }


def _notes(db: DuckDBPyConnection, file: reader.Member) -> dict[str, int]:
    """An admission's discharge report and addenda become one note, under the id of its first part."""
    _require_key(db, file, "row_id")
    db.execute("""
        CREATE VIEW parts AS
        SELECT row_id, subject_id, hadm_id, encounter_id, coalesce(category, '') AS category, text,
               encounter_id IS NOT NULL AND coalesce(lower(category) = 'discharge summary', false) AS summary,
               (coalesce(lower(description) = 'addendum', false), length(row_id), row_id) AS place
        FROM loaded LEFT JOIN encounters ON subject_id = patient_id AND hadm_id = encounter_id
        WHERE row_id IS NOT NULL""")
    [(kept,)] = db.execute("""
        INSERT INTO written_notes
        SELECT row_id, subject_id, encounter_id, category, false, text FROM parts WHERE NOT summary
        UNION ALL
        SELECT arg_min(row_id, place), subject_id, encounter_id, 'Discharge summary', true,
               string_agg(text, ' ' ORDER BY place)
        FROM parts WHERE summary GROUP BY subject_id, encounter_id""").fetchall()
    [(parts, strays)] = db.execute(
        "SELECT count(*), count(hadm_id) - count(encounter_id) FROM parts"
    ).fetchall()
    db.execute("DROP VIEW parts")
    return {"note_rows_joined_to_summary": parts - kept, "notes_with_unknown_encounter": strays}
