"""A hospital's own export: notes, codes and splits. MEDS and OMOP are queries that end in the same steps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from nclib import params
from nclib.data.cleaning import FLAT_TEXT, LINED
from nclib.errors import UserError
from nclib.intake import as_of, dates, extras, split_notes, systems
from nclib.intake.database import NOTHING, Intake, id_in_digits, or_null, says_nothing, trimmed
from nclib.intake.files import archive, excel, reader, scans
from nclib.intake.files.archive import Member
from nclib.intake.files.reader import Column

# NA and None can be ids; these cannot.
ID = rf"""CASE WHEN {trimmed("{}")} NOT IN ('', 'NULL', '\N') THEN {id_in_digits(trimmed("{}"))} END"""
VALUE = or_null("{}")
_PHRASES = ["phrase", "evidence", "covered_text", "text"]
_TITLES = ["title", "long_title", "description", "name"]
_SPLITS = {
    "train": "train|training",
    "dev": "dev|development|val|valid|validate|validation|tune|tuning",
    "test": "test|testing|held.?out|hold.?out",
}


def locate(path: Path, members: dict[str, Member], table: str, patterns: Sequence[str] = ()) -> list[Member]:
    """Find a table's files: those that match the patterns, else TABLE.csv or the like, else a folder's."""
    stems = {name: PurePosixPath(str(scans.stem(name))) for name in reader.tables_among(members)}
    if patterns:
        spellings = {name: [name, PurePosixPath(name).name, stem.name] for name, stem in stems.items()}
        found = [name for name in stems if any(reader.matches(each, patterns) for each in spellings[name])]
        if not found:
            raise UserError(f"{path} has no file named {' or '.join(patterns)} that is {scans.KINDS}")
    elif found := [name for name, stem in stems.items() if stem.name.lower() == table]:
        found = [name for name in found if scans.kind(name) != "Excel"] or found
        found = [name for name in found if stems[name] == stems[archive.nearest(path, found)]]
        if len(found) > 1:
            raise UserError(f"{path} has both {found[0]} and {found[1]}; keep one")
    else:
        found = [name for name in stems if any(_is_named(each, table) for each in name.split("/")[:-1])]
        if not found and (unread := [name for name in members if _is_named(PurePosixPath(name).name, table)]):
            raise UserError(f"{path}: {unread[0]} is not {scans.KINDS}; save it as one of these")
    return [members[name] for name in found]


def _is_named(name: str, table: str) -> bool:
    return name.lower().split(".")[0] == table


def find(source: params.Source) -> dict[str, list[Member]]:
    assert source.path
    if source.path.is_file() and scans.stem(source.path.name) and not isinstance(source, params.Data):
        return {"codes": [source.path], "splits": []}  # code histories can be one file
    if scans.kind(source.path.name) == "Excel":
        return _sheets(source)
    members = archive.members(source.path)
    wanted = ["notes", "codes"] if isinstance(source, params.Data) else ["codes"]
    found = {t: locate(source.path, members, t, getattr(source.files, t)) for t in [*wanted, "splits"]}
    if not any(found[table] for table in wanted):
        raise UserError(
            f"{source.path} has no {' or '.join(f'{table}.csv' for table in wanted)} (nor .tsv, .parquet, "
            ".jsonl or .xlsx); if the names are others, set data.files.notes and data.files.codes"
        )
    for table in ("evidence", "titles"):
        if patterns := getattr(source.files, table):
            found[table] = locate(source.path, members, table, patterns)
    return found


def _sheets(source: params.Source) -> dict[str, list[Member]]:
    """Find the tables of one Excel file, by the names of its sheets."""
    path = source.path
    assert path
    if source.files != type(source.files)():
        raise UserError(f"data.files names files, so data.path must be their folder, and not {path}")
    names = {sheet.name.strip().lower() for sheet in excel.sheets(path)}
    if not names & {"notes", "codes"}:
        raise UserError(f"{path} has no sheet named notes or codes; name them so, or give a folder of tables")
    return {table: [path] if table in names else [] for table in ("notes", "codes", "splits")}


def column(source: params.Source, name: str, sql: str = VALUE, required: bool = True) -> Column:
    """Describe a column under the user's names for it. An optional one is required once it is named."""
    aliases = getattr(source.columns, name)
    advice = f"if it has another name, set data.columns.{name}"
    found = Column(name, aliases, required or bool(aliases), sql=sql, advice=advice)
    if name == "code":
        return replace(found, many=True, holds="codes")
    return replace(found, holds="ids") if name.endswith("_id") else found


def _columns(source: params.Source, table: str) -> list[Column]:
    patient = column(source, "patient_id", ID)
    if table == "notes":
        encounter = column(source, "encounter_id", ID, required=bool(find(source)["codes"]))
        category = column(source, "category", required=bool(getattr(source, "summaries", None)))
        line = replace(
            column(source, "line", required=False), aliases=source.columns.line or split_notes.LINES
        )
        note = column(source, "note_id", ID, required=False)
        return [patient, encounter, column(source, "text", LINED), category, note, line]
    code = column(source, "code", f"list_transform({{}}, lambda cell: {or_null('cell')})")
    optional = [column(source, name, required=False) for name in ("system", "kind", "date")]
    return [
        patient,
        column(source, "encounter_id", ID),
        code,
        *optional,
        *extras.columns(source.extra_columns),
    ]


def has(source: params.Source, what: str) -> bool:
    columns = _columns(source, what)
    return any(reader.describe(file, columns).has_rows for file in find(source)[what])


def load_codes(intake: Intake, source: params.Source) -> None:
    found = find(source)
    columns = _columns(source, "codes")
    for file in found.get("notes", []):  # a wrong header shows now, and not after the codes
        reader.describe(file, _columns(source, "notes"))
    for file in found["codes"]:
        reader.describe(file, columns)
    publish(intake, found["splits"], column(source, "patient_id", ID), column(source, "split"))
    if not found["codes"]:
        return
    load_billed(intake, source, found["codes"])
    code = Column("code", ["code", *source.columns.code], sql=VALUE, holds="codes")
    label = Column("label", [*source.columns.system, "system"], required=False)
    intake.load_titles(found.get("titles", []), code, Column("title", _TITLES, sql=VALUE), label)


def load_billed(intake: Intake, source: params.Source, files: Sequence[Member]) -> None:
    intake.load("loaded", files, _columns(source, "codes"))
    if source.extra_columns:
        extras.keep(intake, "loaded", source.extra_columns)
    intake.db.execute("""
        CREATE TABLE code_rows AS  -- a row for each code of a row, and one for a row that has none
        SELECT patient_id, encounter_id, unnest(if(codes = [], [NULL], codes)) AS code,
               concat_ws(' ', system, kind) AS label, date, file, row
        FROM (SELECT *, list_filter(code, lambda cell: cell IS NOT NULL) AS codes FROM loaded);
        DROP TABLE loaded""")
    bill(intake, source, by_day=False)


def load_evidence(intake: Intake, source: params.Data) -> None:
    advice = "it holds the note's words, since offsets are not read; set data.columns.phrase to its name"
    phrase = Column("phrase", source.columns.phrase or _PHRASES, advice=advice)
    patient = replace(column(source, "patient_id", ID), required=False)
    code = replace(column(source, "code"), aliases=["code", *source.columns.code], many=False)
    intake.load(
        "evidence_rows", find(source)["evidence"], [patient, column(source, "encounter_id", ID), code, phrase]
    )


def load_notes(intake: Intake, source: params.Data) -> None:
    if files := find(source)["notes"]:
        intake.load("note_rows", files, _columns(source, "notes"))
        keys = "patient_id, encounter_id, note_id, if(note_id IS NULL, lower(category), NULL)"
        known = "coalesce(note_id, encounter_id) IS NOT NULL"
        # The text is cleaned again, since a placeholder may span two rows.
        split_notes.join(intake, "note_rows", keys, known, bool(source.columns.line), LINED)
        _warn_of_shared_ids(intake)
        write_notes(intake, source, by_day=False)


def _warn_of_shared_ids(intake: Intake) -> None:
    """Warn of rows with one note_id and different texts. Those with a `line` were joined, or warned of."""
    rows = f"""(SELECT file, row, print != first(print) OVER earlier AS differs
                FROM (SELECT patient_id, encounter_id, note_id, file, row, hash({FLAT_TEXT}) AS print
                      FROM note_rows WHERE note_id IS NOT NULL AND line IS NULL AND text != '')
                WINDOW earlier AS (PARTITION BY patient_id, encounter_id, note_id ORDER BY file, row))"""
    cause = "an earlier row has this note_id with another text, and both are kept in the file's order; "
    intake.remark("notes_sharing_an_id", rows, "differs", cause + "if they are one note, add a column `line`")


def _tidy_ids(intake: Intake, table: str, by_day: bool) -> None:
    """Check and clean the ids. With `by_day`, a patient's rows of a day that name no encounter form one."""
    intake.refuse(table, "patient_id IS NULL", "the patient's id is empty")
    intake.db.execute(f"""
        UPDATE {table} SET encounter_id = NULL WHERE encounter_id IN (  -- an NA of several patients is a gap
            SELECT encounter_id FROM {table} WHERE upper(encounter_id) IN {NOTHING}
            GROUP BY encounter_id HAVING count(DISTINCT patient_id) > 1)""")
    if by_day:
        intake.db.execute(f"UPDATE {table} SET encounter_id = 'day ' || day WHERE encounter_id IS NULL")


def bill(intake: Intake, source: params.Source, by_day: bool) -> None:
    """Fill `encounters` and `billed` from `code_rows`: the two ids, code, system label, date, file, row."""
    dates.add_date(intake, "code_rows", "date", source)
    if intake.as_of:
        as_of.drop_later(intake, "code_rows", "patient_id", source)
    _tidy_ids(intake, "code_rows", by_day)
    intake.counts["code_rows_read"] += intake.count("code_rows")
    intake.remark("dropped_code_rows_without_code", "code_rows", "code IS NULL", "the row has no code")
    stray = "code IS NOT NULL AND encounter_id IS NULL"
    cause = "the code has no encounter, and is left out"
    intake.remark("dropped_code_rows_without_encounter", "code_rows", stray, cause)
    grouped = "FROM code_rows WHERE encounter_id IS NOT NULL GROUP BY patient_id, encounter_id"
    intake.db.execute(f"INSERT INTO encounters SELECT patient_id, encounter_id, min(day) {grouped}")
    several_dates = f"(SELECT 1 {grouped} HAVING min(day) < max(day))"
    intake.counts["encounters_with_several_dates"] += intake.count(several_dates)
    usable = "(FROM code_rows WHERE code IS NOT NULL AND encounter_id IS NOT NULL)"
    systems.bill(intake, usable, source.system)
    intake.db.execute("DROP TABLE code_rows")


def publish(intake: Intake, files: list[Member], patient: Column, split: Column) -> None:
    if not files:
        return
    if not intake.load("split_rows", files, [patient, split]):
        intake.warn(f"{files[0]} has no rows, so the patients are split at random")
    sides = " ".join(f"WHEN regexp_full_match(lower(split), '{w}') THEN '{s}'" for s, w in _SPLITS.items())
    rows = f"(SELECT *, CASE {sides} END AS side FROM split_rows)"
    intake.refuse(rows, "patient_id IS NULL", "the patient's id is empty")
    intake.refuse(rows, "side IS NULL", "the split is not train, dev (or validation) or test")
    earlier = f"(SELECT *, first(side) OVER (PARTITION BY patient_id ORDER BY file, row) AS was FROM {rows})"
    intake.refuse(earlier, "side != was", "an earlier row puts this patient in another split")
    intake.db.execute(f"INSERT INTO published SELECT DISTINCT patient_id, side FROM {rows}")


def write_notes(intake: Intake, source: params.Data, by_day: bool) -> None:
    """Make `written_notes` from `note_rows`: the two ids, category, text, file, row, and date if `by_day`."""
    db = intake.db
    if by_day:
        dates.add_date(intake, "note_rows", "date", source)
    _tidy_ids(intake, "note_rows", by_day)
    intake.counts["note_rows_read"] += intake.count("note_rows")
    intake.counts["notes_without_encounter"] += intake.count("note_rows", "encounter_id IS NULL")
    db.execute(f"UPDATE note_rows SET text = '' WHERE {says_nothing('text')}")
    # An export that joins notes to codes repeats each note for every code.
    intake.counts["dropped_notes_repeated"] += intake.number(f"""
        DELETE FROM note_rows WHERE rowid IN (
            SELECT id FROM (SELECT rowid AS id, patient_id, encounter_id, file, row,
                                   md5_number({FLAT_TEXT}) AS print
                            FROM note_rows WHERE text != '' AND encounter_id IS NOT NULL)
            QUALIFY row_number() OVER (PARTITION BY patient_id, encounter_id, print
                                       ORDER BY file, row) > 1)""")
    described = like("category", source.summaries) if source.summaries else "true"
    if intake.count("note_rows") and not intake.count("note_rows", described):
        raise UserError(f"data.summaries: no note has the category {' or '.join(source.summaries)}")
    db.execute(f"""
        INSERT INTO encounters
        SELECT DISTINCT patient_id, encounter_id, NULL::DATE
        FROM note_rows ANTI JOIN encounters USING (patient_id, encounter_id) WHERE encounter_id IS NOT NULL;

        CREATE TABLE coded AS  -- a summary is named after its encounter
        SELECT patient_id, encounter_id, if(count(*) OVER (PARTITION BY encounter_id) = 1, encounter_id,
                                            patient_id || '/' || encounter_id) AS name
        FROM (SELECT DISTINCT patient_id, encounter_id FROM codes);

        CREATE TABLE note_files AS
        SELECT file, row_number() OVER (ORDER BY file) AS number FROM note_rows GROUP BY file;

        CREATE OR REPLACE VIEW written_notes AS
        SELECT if(summary, name, 'note-' || number || '-' || row) AS note_id, patient_id, encounter_id,
               coalesce(category, '') AS category, summary, (number << 40) + row AS place, text
        FROM (SELECT *, name IS NOT NULL AND coalesce({described}, false) AS summary
              FROM note_rows JOIN note_files USING (file)
              LEFT JOIN coded USING (patient_id, encounter_id))""")
    elsewhere = "note_rows ANTI JOIN coded USING (patient_id, encounter_id)"
    cause = "the codes give this note's encounter to another patient"
    others = "encounter_id NOT LIKE 'day %' AND encounter_id IN (SELECT name FROM coded)"
    intake.remark("notes_of_another_patients_encounter", elsewhere, others, cause)
    if intake.count("coded"):
        uncoded = f"encounter_id NOT LIKE 'day %' AND {described} AND NOT ({others})"
        cause = "no code has this note's encounter, so only NoteLM reads it"
        intake.remark("notes_of_uncoded_encounters", elsewhere, uncoded, cause)


def like(value: str, patterns: Sequence[str]) -> str:
    """Return SQL that matches a value with any of the user's patterns."""
    escaped = [p.replace("!", "!!").replace("%", "!%").replace("_", "!_").replace("*", "%") for p in patterns]
    tests = [f"""{value} ILIKE '{pattern.replace("'", "''")}' ESCAPE '!'""" for pattern in escaped]
    return f"({' OR '.join(tests) or 'false'})"
