"""The Medical Event Data Standard: Parquet shards of (subject_id, time, code, text_value) under data/.

MEDS has no encounters, code systems or notes of its own, so these follow what its common converters write.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow.parquet as pq

from nclib import params
from nclib.data.cleaning import LINED
from nclib.errors import UserError
from nclib.intake.database import Intake
from nclib.intake.files import archive, reader
from nclib.intake.files.archive import Member
from nclib.intake.files.reader import Column
from nclib.intake.sources import tables

_SUBJECT = ["subject_id", "patient_id"]  # the second is its name before MEDS 0.3
_VISIT = ["visit_id", "hadm_id", "visit_occurrence_id"]
# ICD10CM/E11.9, ICD9Proc/37.22 and DIAGNOSIS//ICD//10//E119 are each a system's label and then a code.
_ICD = r"(?i)^(.*icd\W*(?:9|10)[^/:]*(?://[a-z]+)?)[/:]+([^/:]+)$"


def find(source: params.Source) -> dict[str, list[Member]]:
    assert source.path
    members = archive.members(source.path)
    shards = {name: match[1] for name in members if (match := re.match(r"(|.*?/)data/.*\.parquet$", name))}
    if not shards:
        raise UserError(f"{source.path} has no data/ folder of Parquet files, as a MEDS dataset has")
    root = archive.nearest(source.path, [f"{root}data" for root in shards.values()]).removesuffix("data")

    def metadata(*names: str) -> list[Member]:
        return [members[at] for name in names if (at := f"{root}metadata/{name}.parquet") in members]

    return {
        "events": [members[name] for name in shards if shards[name] == root],
        "splits": metadata("subject_splits", "patient_splits"),
        "codes": metadata("codes"),
    }


def _columns(source: params.Source, text: bool) -> list[Column]:
    def column(name: str, usual: list[str], sql: str, required: bool = True) -> Column:
        mapped = tables.column(source, name, sql, required)
        return replace(mapped, aliases=mapped.aliases or usual, many=False)

    columns = [column("patient_id", _SUBJECT, tables.ID), column("encounter_id", _VISIT, tables.ID, False)]
    columns += [column("date", ["time"], tables.VALUE), column("code", [], "{}")]
    return [*columns, column("text", ["text_value"], LINED, False)] if text else columns


def _parents(files: list[Member]) -> Iterator[tuple[str, str]]:
    """Yield each local code with each ICD code that metadata/codes.parquet gives as its parent."""
    for file in files:
        scan = reader.describe(file, ["code"])
        if "parent_codes" not in scan.names:
            continue
        for batch in scan.batches([scan.names.index("code"), scan.names.index("parent_codes")]):
            for code, parents in zip(batch[0].to_pylist(), batch[1].to_pylist(), strict=True):
                if code and not re.match(_ICD, code):
                    yield from ((code, parent) for parent in parents or [] if re.match(_ICD, parent or ""))


def has(source: params.Source, what: str) -> bool:
    """Tell whether there are notes, or codes, by reading the shards' distinct codes up to the first."""
    found = find(source)
    *_, code_column, text = _columns(source, text=True)
    patterns = getattr(source, "note_codes", [])
    local = {code for code, _ in _parents(found["codes"])} if what == "codes" else set()
    for file in found["events"]:
        names = reader.describe(file, [code_column]).names
        if what == "notes" and not text.among(names):
            continue
        name = names[code_column.among(names)[0]]
        with archive.opened(file) as stream:
            for batch in pq.ParquetFile(stream, read_dictionary=[name]).iter_batches(2**20, columns=[name]):
                for code in batch[0].unique().drop_null().to_pylist():
                    is_icd = code in local or re.match(_ICD, code)
                    if reader.matches(code, patterns) if what == "notes" else is_icd:
                        return True
    return False


def load_codes(intake: Intake, source: params.Source) -> None:
    found = find(source)
    columns = _columns(source, text=False)
    tables.publish(
        intake, found["splits"], Column("patient_id", _SUBJECT, sql=tables.ID, holds="ids"), Column("split")
    )
    intake.register("parents", ["code", "parent"], list(_parents(found["codes"])))
    wanted = f"regexp_matches(code, '{_ICD}') OR code IN (SELECT code FROM parents)"
    events = intake.load("loaded", found["events"], columns, wanted)
    intake.counts["rows_of_other_events"] += events - intake.count("loaded")
    intake.db.execute(f"""
        CREATE TABLE code_rows AS
        SELECT patient_id, encounter_id, regexp_extract(coalesce(parent, loaded.code), '{_ICD}', 2) AS code,
               regexp_extract(coalesce(parent, loaded.code), '{_ICD}', 1) AS label, date, file, row
        FROM loaded LEFT JOIN parents USING (code);
        DROP TABLE loaded""")
    tables.bill(intake, source, by_day=True)
    code, label = (f"regexp_extract({{}}, '{_ICD}', {group})" for group in (2, 1))
    title = Column("title", ["description"], required=False, sql=tables.VALUE)
    intake.load_titles(found["codes"], Column("code", sql=code), title, Column("label", ["code"], sql=label))


def load_notes(intake: Intake, source: params.Data) -> None:
    if not has(source, "notes"):
        return
    wanted = f"text IS NOT NULL AND {tables.like('code', source.note_codes)}"
    intake.load("note_rows", find(source)["events"], _columns(source, text=True), wanted)
    intake.counts["rows_of_other_events"] -= intake.count("note_rows")
    intake.db.execute("ALTER TABLE note_rows RENAME code TO category")
    tables.write_notes(intake, source, by_day=True)
