"""The formats tables, meds and omop."""

import gzip
import io
import json
import traceback
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError

from nclib import params
from nclib.data import cohort
from nclib.errors import UserError
from nclib.intake import sources, systems
from nclib.intake.files import scans
from nclib.system import logs

NOTES = """patient_id,encounter_id,text
007,a,"Chest pain, ""crushing"".
Stented."
7,b,Sepsis.
NA,c,Diabetes.
"""
CODES = """patient_id,encounter_id,code,system,date
007,a,I21.4,icd10cm,2019-03-04
007,a,027034Z,icd10pcs,2019-03-04
7,b,038.9,icd9cm,2014-10-23
7,b,03.31,icd9pcs,2014-10-23
NA,c,E11.9,icd10cm,2020-01-02
"""
SPLITS = "patient_id,split\n007,train\n7,dev\nNA,test\n"
BILLED = [
    ["007", "a", "2019-03-04", "icd10cm", "I21.4"],
    ["007", "a", "2019-03-04", "icd10pcs", "027034Z"],
    ["7", "b", "2014-10-23", "icd9cm", "038.9"],
    ["7", "b", "2014-10-23", "icd9pcs", "03.31"],
    ["NA", "c", "2020-01-02", "icd10cm", "E11.9"],
]
WRITTEN = [
    ["a", "007", True, 'Chest pain, "crushing". Stented.'],
    ["b", "7", True, "Sepsis."],
    ["c", "NA", True, "Diabetes."],
]


def export(folder, files):
    for name, content in files.items():
        path = folder / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(gzip.compress(content.encode()) if name.endswith("gz") else content.encode())
    return folder / "in"


class Prepared:
    def __init__(self, folder, contents, format="tables", **settings):
        self.data, self.lines = params.Data(format=format, path=export(folder, contents), **settings), []
        with logs.sent_to(self.lines.append):
            self.counts = cohort.prepare(self.data, folder / "out")
        codes = cohort.read(folder / "out", "codes").drop(columns="icd10")
        self.codes = codes.assign(date=codes.date.dt.strftime("%Y-%m-%d")).values.tolist()
        self.notes = cohort.read(folder / "out", "notes")[
            ["note_id", "patient_id", "summary", "text"]
        ].values.tolist()
        self.splits = dict(cohort.read(folder / "out", "splits").values.tolist())
        for rows, kept in [("note", "notes note_rows_joined_to_summary"), ("code", "code_rows")]:
            gone = "dropped_notes" if rows == "note" else "dropped_code_rows"
            parts = [n for key, n in self.counts.items() if key.startswith(gone) or key in kept.split()]
            assert self.counts.get(f"{rows}_rows_read", 0) == sum(parts)

    def warns(self, *words):
        return any(line.startswith("warning") and all(w in line for w in words) for line in self.lines)


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def as_json_lines(text):
    return "\ufeff" + "\r\n".join(
        json.dumps(row) for row in frame(text).rename(columns=str.upper).to_dict("records")
    )


MESSY = """\ufeffBilling export\r\n\r
Date;System;Patient ID;Encounter_ID;Code;\r
43528;ICD-10;007;a; i214 ;
;;;;;\r
04-Mar-2019;10;007 ;a;027034z;\r

10/23/2014 09:00;9;7;b;0389;
20141023;ICD9Proc;7;b;0331;\r
"January 2, 2020";http://hl7.org/fhir/sid/icd-10-cm;NA;c;e11.9;"""
CLEAN = {"notes.csv": NOTES, "codes.csv": CODES, "splits.csv": SPLITS}


@pytest.mark.parametrize(
    "files",
    [
        CLEAN,
        {
            "x/Notes.TSV.gz": frame(NOTES).to_csv(sep="\t", index=False),
            "x/CODES.csv": MESSY,
            "x/splits.txt": "PATIENT_ID|Split\n007|Training\n7|Validation\nNA|held_out\n7|val\n",
        },
        {name.replace("csv", "jsonl"): as_json_lines(text) for name, text in CLEAN.items()},
        {
            f"{name[:-4]}/part-{part}.parquet": pa.table(frame(text)[part::2])
            for name, text in CLEAN.items()
            for part in (0, 1)
        },
    ],
    ids=["clean", "messy", "json_lines", "parquet_parts"],
)
def test_an_export_saved_any_way_gives_the_same_tables(tmp_path, files):
    prepared = Prepared(tmp_path, files)
    assert (prepared.codes, prepared.notes) == (BILLED, WRITTEN)
    assert prepared.splits == {"007": "train", "7": "dev", "NA": "test"}
    assert not prepared.warns()


def test_claims_with_their_own_names_and_several_codes_a_row(tmp_path):
    head = "BENE,CLAIM,FROM,DX_1,DX_2,DX_3\n"
    prepared = Prepared(
        tmp_path,
        {"claims_1.csv.gz": head + "p,1,3/4/2009,0389,,E8490\n", "claims_2.csv": head + "q,2,3/4/2009,,,\n"},
        files={"codes": "claims_*"},
        columns={"patient_id": "bene", "encounter_id": "claim", "date": "from", "code": "dx_*"},
        system="icd9cm",
        date_order="day_first",
    )
    assert prepared.codes == [["p", "1", "2009-04-03", "icd9cm", code] for code in ("038.9", "E849.0")]
    assert prepared.warns("claims_2.csv, row 1 below the header", "no code")
    assert (sources.has_codes(prepared.data), sources.has_notes(prepared.data)) == (True, False)


def test_integer_ids_meet_their_spellings_in_a_csv(tmp_path):
    notes = pa.table({"patient_id": [1, 2], "encounter_id": [11.0, None], "text": ["Coded.", "A letter."]})
    prepared = Prepared(
        tmp_path, {"notes.parquet": notes, "codes.csv": "patient_id,encounter_id,code\n1,11,I10"}
    )
    assert prepared.notes == [["11", "1", True, "Coded."], ["note-1-2", "2", False, "A letter."]]


def test_notes_alone_stay_apart(tmp_path):
    long = "word " * 100_000
    prepared = Prepared(tmp_path, {"notes.csv": f"patient_id,text\n1,One.\n1,{long}\n"})
    assert [note[3] for note in prepared.notes] == ["One.", long.strip()]
    assert (sources.has_codes(prepared.data), sources.has_notes(prepared.data)) == (False, True)


SEVERAL = """patient_id,encounter_id,category,text
1,1,Nursing,First.
2,1,Discharge,Of another patient's first visit.
1,1,Discharge Summary,Second.
1,1,Discharge Summary,Second.
1,NA,Letter,Of no encounter.
2,NA,Letter,
"""
VISITS = """patient_id,encounter_id,code,date
1,1,I10,2019-01-05
1,1,J18.9,2019-01-02
2,1,I10,2019-01-01
2,,I10,2019-01-01
"""


@pytest.mark.parametrize(("summaries", "text"), [([], "First. Second."), (["discharge*"], "Second.")])
def test_an_encounter_has_one_summary_and_its_earliest_date(tmp_path, summaries, text):
    prepared = Prepared(tmp_path, {"notes.csv": SEVERAL, "codes.csv": VISITS}, summaries=summaries)
    found = {name: text for name, _, summary, text in prepared.notes if summary}
    assert found == {"1/1": text, "2/1": "Of another patient's first visit."}
    assert len(prepared.notes) == 3 + len(summaries)
    assert [code[2] for code in prepared.codes] == ["2019-01-02", "2019-01-02", "2019-01-01"]
    assert prepared.counts["notes_without_encounter"] == 2
    assert prepared.warns("codes.csv, row 4", "no encounter")


def test_slips_are_counted_and_a_splits_file_may_be_partial(tmp_path):
    rows = "".join(f"{p},{p},I10,ICD10CM\n" for p in range(200)) + "0,0,I1O.-,10\n0,0,99213,CPT\n"
    files = {
        "codes.csv": "patient_id,encounter_id,code,system\n" + rows,
        "splits.csv": "patient_id,split\n5,test\nx,test",
    }
    prepared = Prepared(tmp_path, files)
    assert len(prepared.codes) == 200
    assert prepared.warns("codes.csv, row 201", "'I1O.-' is not an ICD code", "1 of 201")
    assert prepared.warns("codes.csv, row 202", "not in ICD")
    assert prepared.warns("not in the splits file", "199")
    assert pd.Series(prepared.splits).value_counts().to_dict() == {"train": 179, "dev": 20, "test": 1}
    assert prepared.splits["5"] == "test"


@pytest.mark.parametrize(
    ("label", "code", "default", "system"),
    [
        ("", "E8490", None, "icd9cm"),
        ("", "V5861", None, "icd9cm"),
        ("", "E119", None, "icd10cm"),
        ("", "E84.9", None, "icd10cm"),
        ("", "37.22", None, "icd9pcs"),
        ("", "B2111ZZ", None, "icd10pcs"),
        ("", "E849", None, "ambiguous"),
        ("", "V58", None, "ambiguous"),
        ("", "3722", None, "ambiguous"),
        ("", "E849", "icd9cm", "icd9cm"),
        ("10.0", "E849", "icd9cm", "icd10cm"),
        ("0", "I10", None, "icd10cm"),
        ("ICD-09", "E849", None, "icd9cm"),
        ("9", "3722", None, "assumed"),
        ("9", "3722", "icd9cm", "icd9cm"),
        ("9 Procedure", "3722", None, "icd9pcs"),
        ("ICD-9-CM Vol. 3", "3722", None, "icd9pcs"),
        ("DIAGNOSIS//ICD//9", "3722", None, "icd9cm"),
        ("urn:oid:2.16.840.1.113883.6.4", "BW03", None, "icd10pcs"),
        ("SNOMED CT", "38341003", "icd10cm", "other"),
        ("ICD-11", "BA00", None, "other"),
        ("?procedure", "99213", None, "other"),
        ("admitting", "I10", None, "unnamed"),
        ("clinic main", "I10", None, "unnamed"),
    ],
)
def test_a_codes_system_comes_from_its_label_the_default_or_the_catalogues(label, code, default, system):
    assert systems.resolve(label, code, default) == system


HEAD = "patient_id,encounter_id,code,system,date\n1,1,I10,10,2019-01-01\n"
LONG = "CANARY" + "x" * scans.NOTE_LIMIT


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"codes.csv": HEAD + "1,2,V462,,"}, "codes.csv, row 2 .*'V462' is a code in more than one system"),
        (
            {"codes.csv": HEAD + "1,1,3722,9,\n1,1,9915,9,\n1,1,0066,9,\n1,1,3995,9,"},
            "row 2 .*the file has both",
        ),
        ({"codes.csv": HEAD + "1,1,I10,admitting,"}, "row 2 .*'admitting' names no US edition"),
        ({"codes.csv": HEAD + "1,1,I10,10,3/4/2019"}, "row 2 .*day or with the month.*data.date_order"),
        ({"codes.csv": HEAD + "1,1,CANARY was seen today,10,"}, "row 2 .*a long value is not an ICD code"),
        ({"codes.csv": HEAD + ",1,I10,10,"}, "row 2 .*patient's id is empty"),
        ({"codes.csv": HEAD + "1,1.23457E+11,I10,10,"}, "row 2 .*ENCOUNTER_ID was rounded"),
        ({"codes.csv": "mrn,encounter_id,code"}, "row 1: .*no column PATIENT_ID.*data.columns.patient_id"),
        ({"codes.jsonl": '{"patient_id": 1, "encounter_id": 1, "code": 389}'}, "column code holds numbers"),
        ({"codes.csv": HEAD, "codes.tsv": HEAD}, "has both codes.csv and codes.tsv"),
        ({"codes.csv": HEAD, "notes.xls": ""}, "notes.xls is not CSV.* or .xlsx; save it"),
        ({"codes.csv": HEAD, "notes.xlsx": "CANARY"}, "notes.xlsx is not an Excel file"),
        ({"dx.csv": HEAD}, "no notes.csv or codes.csv.*data.files"),
        (
            {"codes.csv": HEAD, "splits.csv": "patient_id,split\n1,fold3"},
            "splits.csv, row 1 .*not train, dev",
        ),
        ({"codes.csv": HEAD, "splits.csv": "patient_id,split\n1,val\n1,test"}, "row 2 .*in another split"),
        ({"codes.csv": HEAD, "splits.csv": "patient_id,split\n001,test"}, "do the ids agree"),
        ({"notes.jsonl": '{"patient_id": 1, "text": "a"}\n{"text": "CANARY'}, "row 2: expected JSON Lines"),
        ({"notes.parquet": "CANARY"}, "not a Parquet file"),
        ({"notes.csv": f"patient_id,text\n1,a\n2,{LONG}"}, "row 2 .*longer than 8,000,000 characters"),
        ({"notes.parquet": pa.table({"patient_id": [1, 2], "text": ["a", LONG]})}, "row 2: .*longer than"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_missing_is_named(tmp_path, files, message):
    with pytest.raises(UserError, match=message) as error:
        Prepared(tmp_path, files)
    assert "CANARY" not in "".join(traceback.format_exception(error.value, limit=0))
    assert not list((tmp_path / "out").iterdir())


def test_a_runs_own_tables_are_not_taken_for_the_users(tmp_path):
    run = {"outputs/own/logs/progress.log": "", "outputs/own/data/splits.parquet": ""}
    path = export(tmp_path, {"codes.csv": CODES, "codes.csv.gz": CODES} | run)
    assert sources.files(params.Data(format="tables", path=path)) == [path / "codes.csv"]


def test_the_table_keeps_a_notes_lines_and_version_1_still_opens(tmp_path):
    Prepared(tmp_path, {"notes.csv": NOTES, "codes.csv": CODES, "splits.csv": SPLITS})
    tables, flat = tmp_path / "out", WRITTEN[0][-1]
    assert cohort.texts(tables, ["a"], lines=True).tolist() == ['Chest pain, "crushing".\nStented.']
    assert cohort.texts(tables, ["a"]).tolist() == [flat]
    notes = cohort.read(tables, "notes")
    old = pa.Table.from_pandas(notes).replace_schema_metadata({"notecontrast_format": "1"})
    pq.write_table(old, tables / "notes.parquet")
    assert cohort.read(tables, "notes").equals(notes) and cohort.texts(tables, ["a"], lines=True)["a"] == flat


def test_a_key_that_the_format_would_ignore_is_refused(tmp_path):
    with pytest.raises(ValidationError, match="columns is for format tables"):
        params.Data(format="mimic3", path=tmp_path, columns={"text": "body"})


def test_histories_in_another_format_have_their_own_columns(tmp_path):
    claims = export(tmp_path / "other", {"codes.csv": "mrn,encounter_id,code\n007,z,J18.9\nNA,y,J18.9\n"})
    other = {"format": "tables", "path": claims, "columns": {"patient_id": "mrn"}}
    prepared = Prepared(tmp_path, CLEAN, histories=other)
    assert cohort.read(tmp_path / "out", "histories").values.tolist() == [["007", "z", 0, "J18.9", "train"]]
    assert str(tmp_path) not in json.dumps(prepared.data.settings())


def test_meds(tmp_path):
    def shard(*rows):  # in the types of meds 0.4's DataSchema, with one extra column
        types = {"subject_id": pa.int64(), "time": pa.timestamp("us"), "code": pa.string()}
        types |= {"numeric_value": pa.float32(), "text_value": pa.large_string(), "hadm_id": pa.int64()}
        return pa.Table.from_pylist([dict(zip(types, row, strict=True)) for row in rows], pa.schema(types))

    day, later = datetime(2019, 3, 4, 8), datetime(2019, 3, 9, 17)
    files = {
        "data/train/0.parquet": shard(
            (1, None, "GENDER//F", None, None, None),
            (1, day, "LAB//ICD check//mg", 1.5, "HIGH", 11),
            (1, day, "PROCEDURE//ICD//9//0331", None, None, 11),
            (1, later, "DIAGNOSIS//ICD//9//0389", None, None, 11),
            (1, later, "NOTE//discharge", None, "Sepsis.", 11),
        ),
        "data/held_out/0.parquet": shard(
            (2, day, "ICD10CM/E11.9", None, None, None),
            (2, day, "LOCAL//77", None, None, None),
            (2, day.replace(hour=20), "LOINC/18842-5", None, "Diabetes.", None),
            (3, later, "SNOMED/44054006", None, None, None),
        ),
        "data/tuning/0.parquet": shard((4, day, "ICD9Proc/37.22", None, None, 41)),
        "metadata/codes.parquet": pa.table(  # a row without a code says nothing
            {"code": [None, "LOCAL//77"], "parent_codes": [None, ["ICD10CM/I10", "SNOMED/1"]]}
        ),
        "metadata/subject_splits.parquet": pa.table(
            {"subject_id": [1, 2, 4], "split": ["train", "held_out", "tuning"]}
        ),
    }
    prepared = Prepared(tmp_path, files, "meds")
    assert prepared.codes == [
        ["1", "11", "2019-03-04", "icd9cm", "038.9"],
        ["1", "11", "2019-03-04", "icd9pcs", "03.31"],
        ["2", "day 2019-03-04", "2019-03-04", "icd10cm", "E11.9"],
        ["2", "day 2019-03-04", "2019-03-04", "icd10cm", "I10"],
        ["4", "41", "2019-03-04", "icd9pcs", "37.22"],
    ]
    assert prepared.notes == [["11", "1", True, "Sepsis."], ["day 2019-03-04", "2", True, "Diabetes."]]
    assert prepared.splits == {"1": "train", "2": "test", "4": "dev"}
    assert prepared.counts["rows_of_other_events"] == 3
    assert sources.has_codes(prepared.data)
    assert not sources.has_notes(prepared.data.model_copy(update={"note_codes": ["RADIOLOGY*"]}))


OMOP = {  # columns by their names in CDM 5.4
    "CONDITION_OCCURRENCE.csv": "person_id,condition_concept_id,condition_start_date,visit_occurrence_id,"
    "condition_source_value,condition_source_concept_id\n"
    "1,132797,2019-03-06,11,0389,901\n1,320128,2019-03-06,11,I10,0\n1,320128,2019-03-06,11,38341003,320128\n"
    "2,201826,2020-01-02,,E11.9,\n",
    "procedure_occurrence.csv": "person_id,procedure_date,visit_occurrence_id,procedure_source_value,"
    "procedure_source_concept_id\n1,2019-03-05,11,3722,0\n1,2019-03-05,11,99213,0\n",
    "observation.csv": "person_id,observation_date,visit_occurrence_id,observation_source_value,"
    "observation_source_concept_id\n1,2019-03-05,11,Long-term insulin,902\n1,2019-03-05,11,J1100,0\n",
    "visit_occurrence.csv": "visit_occurrence_id,person_id,visit_start_date\n11,1,2019-03-04\n",
    "note.csv": "note_id,person_id,note_date,note_title,note_text,visit_occurrence_id\n"
    "1,1,2019-03-09,Discharge summary,Sepsis.,11\n2,2,2020-01-02,Clinic,Diabetes.,\n",
    "CONCEPT.csv": "concept_id\tconcept_name\tvocabulary_id\tconcept_code\n"
    '320128\t"Essential" hypertension\tSNOMED\t59621000\n901\tSepticemia\tICD9CM\t038.9\n'
    "902\tInsulin\tICD10CM\tZ79.4\n",
}


def test_omop_takes_icd_codes_from_the_source_columns(tmp_path):
    prepared = Prepared(tmp_path, OMOP, "omop")
    stay = [("icd10cm", "I10"), ("icd10cm", "Z79.4"), ("icd9cm", "038.9"), ("icd9pcs", "37.22")]
    assert prepared.codes == [
        *(["1", "11", "2019-03-04", *code] for code in stay),
        ["2", "day 2020-01-02", "2020-01-02", "icd10cm", "E11.9"],
    ]
    assert prepared.notes == [["11", "1", True, "Sepsis."], ["day 2020-01-02", "2", True, "Diabetes."]]
    assert (prepared.counts["dropped_code_rows_not_icd"], prepared.counts["rows_of_other_events"]) == (2, 1)
    assert sources.has_codes(prepared.data) and sources.has_notes(prepared.data)


def test_omop_without_its_vocabulary_says_what_it_leaves_out(tmp_path):
    files = {name: text for name, text in OMOP.items() if name != "CONCEPT.csv"}
    prepared = Prepared(tmp_path, files, "omop", system="icd9cm")
    assert "Z79.4" not in [code[4] for code in prepared.codes]
    assert {"I10", "038.9", "37.22"} <= {code[4] for code in prepared.codes}
    assert prepared.warns("observation.csv is not read")


def test_a_text_that_says_null_is_empty_and_a_note_that_meets_no_code_is_warned_of(tmp_path):
    notes = NOTES + "7,b,NULL\n007,a, n/a \n7,B,Sepsis again.\n"
    prepared = Prepared(tmp_path, {"notes.csv": notes, "codes.csv": CODES, "splits.csv": SPLITS})
    assert [note for note in prepared.notes if note[2]] == WRITTEN and prepared.counts[
        "dropped_notes_empty"
    ] == 2
    assert any("row 6" in line and "no code has this note's encounter" in line for line in prepared.lines)


def test_linked_folders_are_read_and_a_loop_is_not(tmp_path):
    elsewhere = export(tmp_path / "elsewhere", {"part.csv": NOTES})
    folder = export(tmp_path, {"codes.csv": CODES, "splits.csv": SPLITS})
    for link, target in [
        (folder / "notes", elsewhere),
        (elsewhere / "back", folder),
        (folder / "up", tmp_path),
    ]:
        link.symlink_to(target)
    assert Prepared(tmp_path, {}).notes == WRITTEN


def test_a_cell_of_several_codes_is_named_as_the_cause(tmp_path):
    with pytest.raises(UserError, match=r"codes\.csv, row 1 .* one code in a cell"):
        Prepared(tmp_path, {"codes.csv": CODES.replace("I21.4", "I10; E11.9; J18.9")})
