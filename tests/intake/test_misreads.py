"""Exports that would give wrong codes, titles or notes without a word."""

import random

import pandas as pd
import pyarrow as pa
import pytest
from test_own_data import Prepared, export

from nclib import icd, params
from nclib.coder.catalogue import Catalogue
from nclib.data import audit, cohort
from nclib.errors import UserError
from nclib.intake import sources, split_notes, to_embed
from nclib.workbook.prepared import read_tasks


def codes_file(codes, label=""):
    rows = "".join(f"{n},{n},{code},{label}\n" for n, code in enumerate(codes.split()))
    return {"codes.csv": "patient_id,encounter_id,code,system\n" + rows}


@pytest.mark.parametrize(
    ("codes", "system", "words"),
    [
        (
            "V5861 V4581 I10 I10 E119 E119 Z79899",
            "icd10cm",
            ["2 of 5", "fit icd9cm better", "V5861 (V58.61)"],
        ),
        ("E119 4019", "icd9cm", ["1 of 2", "fit icd10cm better", "E119 (E11.9)"]),
        ("3722 4019", "icd9cm", ["fit icd9pcs better", "3722 (37.22)"]),
        ("B2111ZZ I10", "icd10cm", ["fit icd10pcs better", "B2111ZZ"]),
        ("I10X R51X J45909", "icd10cm", ["2 of 3", "filler X", "I10X (I10)"]),
        ("389 7054 4019", "icd9cm", ["2 of 3", "lost zeros", "389 (038.9)", "7054 (070.54)"]),
        ("250 401.9", "icd9cm", ["lost zeros", "250 (250.00)"]),
        ("66 3722", "icd9pcs", ["lost zeros", "66 (06.6)"]),
        ("E11.99 S72.001A", "icd10cm", ["1 of 2", "only through a broader code", "E11.99"]),
        ("70.54 401.9 53.9 486", None, ["'70.54' is read as a procedure", "leading zero", "2 in all"]),
    ],
)
def test_codes_that_fit_another_reading_are_warned_of(tmp_path, codes, system, words):
    prepared = Prepared(tmp_path, codes_file(codes), system=system)
    assert prepared.warns(*words) and len(prepared.codes) == len(codes.split())


@pytest.mark.parametrize(
    ("codes", "cause"),
    [
        ("V5861 V4581 E8497 I10", "3 of 4 codes, such as E8497"),
        ("I64 K58.1 I10", "WHO's ICD-10.*I64"),
        ("E11.6 S72.0 J45.9 I10", "WHO's ICD-10.*E11.6, J45.9, S72.0"),
    ],
)
def test_codes_that_are_mostly_of_another_system_stop_the_run(tmp_path, codes, cause):
    with pytest.raises(UserError, match=cause):
        Prepared(tmp_path, codes_file(codes), system="icd10cm")


def test_short_codes_are_taken_for_icd_10_cm_once_that_is_declared(tmp_path):
    assert len(Prepared(tmp_path, codes_file("E11.6 S72.0 J45.9 I10"), code_system="icd10cm").codes) == 4


@pytest.mark.parametrize(
    ("codes", "system"),
    [
        ("E66811 T814XXA W19.XXX E11 I10", "icd10cm"),  # new, retired, and broad on purpose
        ("E11 I25 J45 V58 I10", "icd10cm"),
        ("401 250 414 V58 486", "icd9cm"),
        ("789.5 585 038.9", "icd9cm"),
        ("70.54 038.9 496 311", None),  # zeros were kept, and 496 has no dot because it needs none
    ],
)
def test_sound_codes_get_no_warning(tmp_path, codes, system):
    assert not Prepared(tmp_path, codes_file(codes), system=system).warns()


def test_a_malformed_code_is_told_its_cure(tmp_path):
    with pytest.raises(UserError, match=r"'42' is not.*could be 042, so export the codes as text"):
        Prepared(tmp_path, codes_file("42 4019"), system="icd9cm")
    with pytest.raises(UserError, match=r"is 401.9 in icd9cm, so give each row its own system"):
        Prepared(tmp_path, codes_file("4019 I10"), system="icd10cm")


def omop(visits, procedures=()):
    def table(prefix, date, visits):
        rows = "".join(
            f"{n},{n},2019-01-01,{c}\n" for n, codes in enumerate(visits, 1) for c in codes.split()
        )
        return f"person_id,visit_occurrence_id,{prefix}_{date},{prefix}_source_value\n{rows}"

    return {
        "condition_occurrence.csv": table("condition", "start_date", visits),
        "procedure_occurrence.csv": table("procedure", "date", procedures),
    }


def test_new_and_retired_codes_need_no_system(tmp_path):
    expected = [["icd10cm", "E66.811"], ["icd10cm", "T81.4XXA"], ["icd10pcs", "5A1D60Z"], ["icd9pcs", "45.8"]]
    for name, files in [
        ("tables", codes_file("E66811 T814XXA 5A1D60Z 45.8")),
        ("omop", omop(["E66811 T814XXA"], ["5A1D60Z 458 99213 1020304"])),
    ]:
        assert [code[3:] for code in Prepared(tmp_path / name, files, name).codes] == expected


@pytest.mark.parametrize("system", [None, "icd9cm", "icd10cm"])
def test_a_code_of_both_versions_follows_its_encounter_and_then_its_completeness(tmp_path, system):
    prepared = Prepared(tmp_path, omop(["4019 V462 E882", "I10 E882", "E849", "V462"]), "omop", system=system)
    assert [f"{code[1]} {code[3]} {code[4]}" for code in prepared.codes] == [
        *("1 icd9cm 401.9", "1 icd9cm E882", "1 icd9cm V46.2"),
        *("2 icd10cm E88.2", "2 icd10cm I10"),
        *("3 icd10cm E84.9", "4 icd9cm V46.2"),
    ]
    assert prepared.warns("encounter's other codes", "3 in all") and prepared.warns("complete", "2 in all")


@pytest.mark.slow
def test_data_system_is_not_advised_for_a_file_of_both_versions(tmp_path):
    with pytest.raises(UserError, match=r"'E882'.*table concept, since the file has icd10cm, icd9cm$"):
        Prepared(tmp_path, omop(["4019", "I10", "E882"]), "omop")
    with pytest.raises(UserError, match=r"or set data\.system if every code is in the same one"):
        Prepared(tmp_path, omop(["4019", "E882"]), "omop")
    prepared = Prepared(tmp_path, omop(["4019", "I10", "E882"]), "omop", system="icd9cm")
    assert prepared.warns("'E882'", "as data.system says, though the data has both versions")
    prepared = Prepared(tmp_path, omop(["4019", *["I10"] * 100, "E882"]), "omop")
    assert prepared.warns("'E882'", "is left out") and len(prepared.codes) == 101


MIMIC = {
    "hosp/admissions.csv": "subject_id,hadm_id,admittime\n1,1,2150-01-01\n",
    "hosp/diagnoses_icd.csv": "subject_id,hadm_id,icd_code,icd_version\n1,1,7895,9\n",
    "hosp/procedures_icd.csv": "subject_id,hadm_id,icd_code,icd_version\n1,1,5A1D60Z,10\n1,1,7895,9\n",
}
DICTIONARY = "icd_code,icd_version,long_title\n5A1D60Z,10,Filtration\n7895,9,Stimulator\n0000,9,Unused\n"


@pytest.mark.slow
def test_mimics_dictionary_gives_titles_and_reruns_no_stage(tmp_path):
    before = Prepared(tmp_path, MIMIC, "mimic4")
    files = sources.files(before.data)
    assert before.warns("5A1D60Z") and cohort.titles(tmp_path / "out") == {}
    after = Prepared(tmp_path, {"hosp/d_icd_procedures.csv.gz": DICTIONARY}, "mimic4")
    assert cohort.titles(tmp_path / "out") == {
        "icd10pcs:5A1D60Z": "Filtration",
        "icd9pcs:78.95": "Stimulator",
    }
    assert not after.warns() and sources.files(after.data) == files
    broken = Prepared(tmp_path, {"hosp/d_icd_procedures.csv.gz": "code\n1\n"}, "mimic4")
    assert broken.warns("d_icd_procedures", "titles are not used") and broken.codes == after.codes


def test_omop_and_meds_have_dictionaries_too(tmp_path):
    concept = "concept_id,concept_name,vocabulary_id,concept_code\n1,Ours,ICD10CM,I10\n2,Not,ICD9CM,E88.2\n"
    Prepared(tmp_path / "omop", omop(["I10 E882"]) | {"concept.csv": concept}, "omop")
    events = pa.table({"subject_id": [1], "time": ["2019-01-01"], "code": ["DIAGNOSIS//ICD//10//I10"]})
    described = pa.table({"code": events["code"], "description": ["Ours"]})
    Prepared(tmp_path / "meds", {"data/0.parquet": events, "metadata/codes.parquet": described}, "meds")
    assert (
        cohort.titles(tmp_path / "omop/out")
        == cohort.titles(tmp_path / "meds/out")
        == {"icd10cm:I10": "Ours"}
    )


@pytest.mark.slow
def test_own_titles_reach_the_labels_and_the_catalogue(tmp_path):
    files = {
        "codes.csv": "patient_id,encounter_id,code\n"
        + "".join(f"{n},{n},I64\n{n},{n},I10\n" for n in range(5)),
        "notes.csv": "patient_id,encounter_id,text\n" + "".join(f"{n},{n},Note {n}.\n" for n in range(5)),
        "who.csv": "code,description\nI64,Stroke\nI10,One\nI10,Another\n",
    }
    prepared, out = Prepared(tmp_path, files, files={"titles": "who"}), tmp_path / "out"
    index = cohort.read(str(out), "notes").merge(cohort.read(str(out), "splits")).assign(length=1)
    task = read_tasks(out, index, params.Params(out=out, data=prepared.data), ["full"])["full"]
    assert task.labels["description"].tolist() == ["Essential (primary) hypertension", "Stroke"]
    assert Catalogue.build(task.labels, further_names=False).codes["names"]["icd10cm:I64"][0] == "stroke"
    assert not prepared.warns() and cohort.texts(str(out), ["0"]).item() == "Note 0."
    assert audit.run(str(out))["notes_checked"] == 5


@pytest.mark.parametrize(
    ("summaries", "categories"),
    [([], ["Dr A", "DS", "Discharge summary", "8"]), (["discharge*"], ["Discharge summary", "DS"])],
)
def test_an_omop_notes_category_is_its_title_its_source_value_or_its_class(tmp_path, summaries, categories):
    head = "person_id,visit_occurrence_id,note_date,note_title,note_source_value,"
    head += "note_class_concept_id,note_text\n"
    rows = ["Dr A,,7", ",DS,0", " ,,7", ",,8"]
    notes = head + "".join(f"{n},{n},2019-01-01,{row},Note {n}.\n" for n, row in enumerate(rows, 1))
    concept = "concept_id,concept_name,vocabulary_id,concept_code\n7,Discharge summary,LOINC,18842-5\n"
    files = omop(["I10"] * 4) | {"note.csv": notes, "concept.csv": concept}
    Prepared(tmp_path, files, "omop", summaries=summaries)
    assert cohort.read(tmp_path / "out", "notes")["category"].tolist()[: len(categories)] == categories


LINES = """patient_id,encounter_id,NOTE_ID,LINE,category,text
0,0,a,10,Summary,None.
0,0,b,1,Summary,A second note.
0,0,a,2.0,,**] There is no history of
0,0,a,1,SUMMARY,Seen by [**Name
0,0,a,3,Summary,None.
0,0,a,3,Summary,None.
"""


def test_a_note_in_numbered_rows_is_joined_in_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(split_notes, "_BYTES", 10)
    prepared = Prepared(tmp_path, codes_file("I10") | {"notes.csv": LINES})
    whole = "Seen by  There is no history of\nNone.\nNone."
    assert cohort.texts(tmp_path / "out", ["0"], lines=True).item() == f"{whole}\n\n\nA second note."
    assert (prepared.counts["note_rows_read"], prepared.counts["note_lines_joined"]) == (2, 4)
    rows = pd.concat(to_embed.notes(tmp_path / "in" / "notes.csv"))
    assert rows[["id", "text"]].values.tolist() == [["a", " ".join(whole.split())], ["b", "A second note."]]


@pytest.mark.parametrize(
    ("lines", "text", "warns"),
    [("2 1 3", "B A C", False), ("2 1 1", "A B C", True), ("ward ward icu", "A B C", False)],
)
def test_lines_without_a_notes_id_are_ordered_unless_they_repeat(tmp_path, lines, text, warns):
    rows = "".join(f"0,0,{line},{words}\n" for line, words in zip(lines.split(), "ABC", strict=True))
    prepared = Prepared(
        tmp_path, codes_file("I10") | {"notes.csv": "patient_id,encounter_id,line,text\n" + rows}
    )
    assert prepared.notes[0][3] == text and prepared.warns("repeat a line number") == warns


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.dictionary(pa.int32(), pa.binary())])
def test_bytes_in_parquet_are_text(tmp_path, kind):
    text = pa.array(["Crohn's disease.\nAt 37 °C.".encode()]).cast(kind)
    prepared = Prepared(tmp_path, {"notes.parquet": pa.table({"patient_id": [b"1"], "text": text})})
    assert prepared.notes == [["note-1-1", "1", False, "Crohn's disease. At 37 °C."]]


@pytest.mark.parametrize("kind", [pa.binary(), pa.string()])
def test_other_encodings_in_parquet_are_refused_by_row(tmp_path, kind):
    text = pa.array([b"Fine.", None, "37 °C".encode("latin-1")]).view(kind)
    folder = export(
        tmp_path, {"notes.parquet": pa.table({"patient_id": [1] * 3, "id": [1] * 3, "text": text})}
    )
    for read in (lambda: Prepared(tmp_path, {}), lambda: list(to_embed.notes(folder / "notes.parquet"))):
        with pytest.raises(UserError, match=r"notes\.parquet, row 3: the text is not UTF-8"):
            read()


def test_a_history_keeps_exactly_the_encounters_that_no_other_of_their_day_contains(tmp_path):
    rng, pool = (
        random.Random(0),
        [
            code
            for code in list(icd.titles("icd10cm"))[:130]
            if icd.standing(code, "icd10cm") == icd.Standing.COMPLETE
        ],
    )
    visits = {
        (patient, f"{n:04}"): frozenset(rng.sample(pool[: 8 + 46 * patient], rng.randint(1, 5)))
        for patient in range(3)
        for n in range(400)
    }
    rows = "".join(f"{p},{e},{code}\n" for (p, e), codes in visits.items() for code in codes)
    splits = "patient_id,split\n0,train\n1,train\n2,dev\n3,test\n"
    files = {"codes.csv": f"patient_id,encounter_id,code\n{rows}3,0,I10\n", "splits.csv": splits}
    Prepared(tmp_path, files, system="icd10cm")
    kept = {
        (str(p), e, code)
        for (p, e), codes in visits.items()
        if not any(
            q == p and (codes < other or (codes == other and f < e)) for (q, f), other in visits.items()
        )
        for code in codes
    }
    found = cohort.read(tmp_path / "out", "histories")[["patient_id", "encounter_id", "code"]]
    assert sorted(map(tuple, found.values)) == sorted(kept)
