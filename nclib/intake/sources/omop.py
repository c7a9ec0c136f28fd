"""OMOP CDM 5.4, a file or a folder for each table.

Its standard concepts are SNOMED's, so the billed ICD codes are taken from the source columns.
"""

from nclib import params
from nclib.data.cleaning import LINED
from nclib.errors import UserError
from nclib.intake.database import Intake
from nclib.intake.files import archive, reader, scans
from nclib.intake.files.archive import Member
from nclib.intake.files.reader import Column
from nclib.intake.sources import tables
from nclib.intake.sources.tables import ID, VALUE
from nclib.intake.systems import GUESS

# Table -> its columns' prefix, its date, and what a source value without an ICD concept may be.
# OMOP files many ICD codes, such as Z79.4, under observation or measurement, among values that are no codes.
_EVENTS = {
    "condition_occurrence": ("condition", "condition_start_date", "diagnosis"),
    "procedure_occurrence": ("procedure", "procedure_date", "procedure"),
    "observation": ("observation", "observation_date", None),
    "measurement": ("measurement", "measurement_date", None),
}
_VOCABULARIES = "('ICD9CM', 'ICD9PROC', 'ICD10CM', 'ICD10PCS', 'ICD10')"
_PERSON = Column("patient_id", ["person_id"], sql=ID, holds="ids")
_VISIT = Column(
    "encounter_id", ["visit_occurrence_id"], required=False, sql=f"nullif({ID}, '0')", holds="ids"
)
_CONCEPT = [Column("concept_id", sql=ID), Column("concept_name", required=False, sql=VALUE)]
_NOTE = [
    _PERSON,
    _VISIT,
    Column("date", ["note_date"], sql=VALUE),
    Column("category", ["note_title"], required=False, sql=VALUE),
    Column("source_value", ["note_source_value"], required=False, sql=VALUE),
    Column("class_id", ["note_class_concept_id"], required=False, sql=f"nullif({ID}, '0')"),
    Column("text", ["note_text"], sql=LINED),
]


def find(source: params.Source) -> dict[str, list[Member]]:
    assert source.path
    members = archive.members(source.path)
    names = [*_EVENTS, "visit_occurrence", "concept", "splits"]
    if isinstance(source, params.Data):
        names.append("note")
    found = {name: tables.locate(source.path, members, name) for name in names}
    if not any(found.get(name) for name in ("condition_occurrence", "procedure_occurrence", "note")):
        raise UserError(f"{source.path} has no condition_occurrence or note table, as {scans.KINDS}")
    return found


def _event_columns(table: str) -> list[Column]:
    prefix, date, _ = _EVENTS[table]
    value = Column("value", [f"{prefix}_source_value"], sql=VALUE)
    concept = Column("concept_id", [f"{prefix}_source_concept_id"], required=False, sql=ID)
    return [_PERSON, _VISIT, Column("date", [date], sql=VALUE), value, concept]


def has(source: params.Source, what: str) -> bool:
    found = find(source)
    if what == "notes":
        return any(reader.describe(file, _NOTE).has_rows for file in found["note"])
    coded = [table for table, (_, _, kind) in _EVENTS.items() if kind]
    return any(reader.describe(file, _event_columns(t)).has_rows for t in coded for file in found[t])


def load_codes(intake: Intake, source: params.Source) -> None:
    found = find(source)
    db = intake.db
    for file in found.get("note", []):  # a wrong header shows now, and not after the codes
        reader.describe(file, _NOTE)
    tables.publish(intake, found["splits"], _PERSON, Column("split", sql=VALUE))
    concept = [*_CONCEPT, Column("vocabulary_id"), Column("concept_code")]
    intake.load("concepts", found["concept"], concept, f"upper(vocabulary_id) IN {_VOCABULARIES}")
    db.execute("INSERT INTO given_titles SELECT vocabulary_id, concept_code, concept_name FROM concepts")
    stay = [_PERSON, _VISIT, Column("began", ["visit_start_date"], sql=VALUE)]
    intake.load("stays", found["visit_occurrence"], stay)
    db.execute("""CREATE TABLE code_rows (patient_id TEXT, encounter_id TEXT, code TEXT, label TEXT,
                                          date TEXT, file TEXT, row BIGINT)""")
    for table, (_, _, kind) in _EVENTS.items():
        if found[table] and not (kind or found["concept"]):
            cause = "without the concept table, its ICD codes cannot be told"
            intake.warn(f"{found[table][0]} is not read: {cause}")
            continue
        wanted = "true" if kind else f"{ID.replace('{}', 'concept_id')} IN (SELECT concept_id FROM concepts)"
        rows = intake.load("loaded", found[table], _event_columns(table), wanted)
        intake.counts["rows_of_other_events"] += rows - intake.count("loaded")
        db.execute(f"""
            INSERT INTO code_rows
            SELECT patient_id, encounter_id, coalesce(concept_code, value),
                   coalesce(vocabulary_id, '{GUESS}{kind}'), coalesce(began, date), loaded.file, loaded.row
            FROM loaded LEFT JOIN (SELECT DISTINCT ON (concept_id) * FROM concepts) USING (concept_id)
            LEFT JOIN (SELECT patient_id, encounter_id, min(began) AS began FROM stays GROUP BY ALL)
                USING (patient_id, encounter_id);
            DROP TABLE loaded""")
    tables.bill(intake, source, by_day=True)


def load_notes(intake: Intake, source: params.Data) -> None:
    if files := find(source)["note"]:
        intake.load("note_rows", files, _NOTE)
        _choose_categories(intake, source)
        tables.write_notes(intake, source, by_day=True)


def _choose_categories(intake: Intake, source: params.Data) -> None:
    """Take the first of a note's title, source value and class that `data.summaries` matches, or any."""
    intake.db.execute(
        "CREATE TABLE class_ids AS SELECT DISTINCT class_id FROM note_rows WHERE class_id != ''"
    )
    wanted = f"{ID.replace('{}', 'concept_id')} IN (FROM class_ids)"
    intake.load("classes", find(source)["concept"] if intake.count("class_ids") else [], _CONCEPT, wanted)
    class_name = "(SELECT min(concept_name) FROM classes WHERE concept_id = class_id)"
    names = ["category", "source_value", class_name, "class_id"]
    matching = [f"if({tables.like(name, source.summaries)}, {name}, NULL)" for name in names]
    intake.db.execute(f"UPDATE note_rows SET category = coalesce({', '.join(matching + names)})")
