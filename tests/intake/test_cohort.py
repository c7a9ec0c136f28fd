import csv
import shutil
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nclib import params
from nclib.data import cohort
from nclib.errors import UserError

TABLES = ["notes", "codes", "splits", "histories"]
HEADERS = {
    "ADMISSIONS": "SUBJECT_ID HADM_ID ADMITTIME",
    "DIAGNOSES_ICD": "SUBJECT_ID HADM_ID ICD9_CODE",
    "PROCEDURES_ICD": "SUBJECT_ID HADM_ID ICD9_CODE",
    "NOTEEVENTS": "ROW_ID SUBJECT_ID HADM_ID CATEGORY DESCRIPTION TEXT",
}


def mimic(folder, header_case=str.upper, **tables):
    folder.mkdir(parents=True)
    for name, header in HEADERS.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header_case(header).split(), *tables.get(name, [])])
    return folder


def prepare(source, folder, **settings):
    report = cohort.prepare(params.Data(format="mimic3", path=source, **settings), folder)
    return report, {table: cohort.read(folder, table) for table in TABLES}


def population(patients=range(1, 41), year=2150):
    """Each patient comes on 1 and 31 January with 799.9, and twice more on the 31st with nothing new."""
    visits = [(0, 1, ["7999"]), (1, 31, ["4019"]), (2, 31, ["7999", "4019"]), (3, 31, ["4019", "7999"])]
    return {
        "ADMISSIONS": [
            (p, 10 * p + v, f"{year + p % 7}-01-{day:02} {20 - v}:00:00")
            for p in patients
            for v, day, _ in visits
        ],
        "DIAGNOSES_ICD": [
            (p, 10 * p + v, code) for p in patients for v, _, codes in visits for code in codes
        ],
        "NOTEEVENTS": [(p, p, 10 * p, "Discharge summary", "Report", f"Note {p}") for p in patients],
    }


def assert_same(tables, others, names=TABLES):
    for name in names:
        pd.testing.assert_frame_equal(tables[name], others[name])


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowd")
    return prepare(mimic(folder / "in", **population()), folder / "out")


AWKWARD = {
    "ADMISSIONS": [(1, 11, "2100-01-01 00:00:00"), ("", "", ""), (2, 21, "2210-12-31 23:59:00"), (2, 22, "")],
    "DIAGNOSES_ICD": [
        *[(1, 11, code) for code in ["0389", "038.9", "389", "3722", "25013", "E8708", "", "NA"]],
        (2, "21.0", "0389"),
        (2, 22, "4019"),
        (2, "", "4019"),
        (2, 99, "4019"),
    ],
    "PROCEDURES_ICD": [(1, 11, "3722"), (1, 11, "0331")],
    "NOTEEVENTS": [
        (1, 1, 11, "Discharge summary", "Addendum", "Second."),
        (10, 1, 11, "Discharge summary", "Addendum", "Fourth."),
        (9, 1, 11, "Discharge summary", "Addendum", "Third."),
        (2, 1, 11, "Discharge summary", "Report", 'Dr. [**Name 1**]\n\n said "first".'),
        (3, 2, "", "Physician ", "Note", "NA"),
        (4, 2, 21, "Nursing", "Note", " [**2210-1-1**]\n"),
        (5, 3, 99, "Discharge summary", "Report", "Of no known admission."),
    ],
}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    return prepare(mimic(folder / "in", **AWKWARD), folder / "out")


def test_a_code_counts_once_and_keeps_its_system(awkward):
    codes = awkward[1]["codes"].query("encounter_id == '11'")
    assert [f"{row.system} {row.code}" for row in codes.itertuples()] == [
        *(f"icd9cm {code}" for code in ["038.9", "250.13", "372.2", "389", "E870.8"]),
        *(f"icd9pcs {code}" for code in ["03.31", "37.22"]),
    ]
    assert codes.icd10.tolist() == [["A41.9"], ["E10.10", "E10.65"], [], [], [], [], []]


def test_empty_ids_padded_categories_and_far_dates_are_read(awkward):
    _, tables = awkward
    assert tables["notes"].fillna("-").values.tolist() == [
        ["2", "1", "11", "Discharge summary", True, 'Dr. said "first". Second. Third. Fourth.'],
        ["3", "2", "-", "Physician", False, "NA"],
        ["5", "3", "-", "Discharge summary", False, "Of no known admission."],
    ]
    assert tables["codes"].date.dropna().unique().year.tolist() == [2100, 2210]
    assert tables["splits"].patient_id.tolist() == ["1", "2", "3"]


def test_lower_case_headers_in_a_zip_under_an_odd_name_read_the_same(awkward, tmp_path):
    folder = tmp_path / "O'Neil [a] text=1"
    source = mimic(folder / "in" / "mimic-iii", str.lower, **AWKWARD)
    for path in [source, shutil.make_archive(folder / "mimic", "zip", folder / "in")]:
        report, tables = prepare(path, folder / "out")
        assert report == awkward[0]
        assert_same(tables, awkward[1])
    assert {path.name for path in (folder / "out").iterdir()} == {f"{table}.parquet" for table in TABLES}


def test_every_row_is_accounted_for(awkward):
    expected = {
        "dropped_empty_rows": 1,
        "encounters": 3,
        "encounters_without_date": 1,
        "code_rows_read": 14,
        "code_rows": 9,
        "dropped_code_rows_repeated": 1,
        "dropped_code_rows_without_code": 2,
        "dropped_code_rows_without_encounter": 2,
        "note_rows_read": 7,
        "notes": 3,
        "note_rows_joined_to_summary": 3,
        "dropped_notes_empty": 1,
        "notes_with_unknown_encounter": 1,
        "codes_described_by_ancestor": 2,
        "unmapped_codes": 3,
    }
    assert {key: awkward[0][key] for key in expected} == expected


def test_days_come_from_admissions_and_survive_a_shift(crowd, tmp_path):
    assert set(crowd[1]["histories"].day) == {0, 30}
    _, shifted = prepare(mimic(tmp_path / "in", **population(year=2101)), tmp_path / "out")
    assert_same(shifted, crowd[1], ["histories"])


def test_an_encounter_inside_another_of_its_day_is_left_out(crowd):
    report, tables = crowd
    assert set(tables["histories"].encounter_id.str[-1]) == {"0", "2"}
    assert (report["history_encounters"], report["history_dropped_encounters_contained"]) == (72, 72)


def test_test_patients_have_no_history(crowd):
    splits, histories = crowd[1]["splits"], crowd[1]["histories"]
    assert Counter(splits.split) == {"train": 32, "dev": 4, "test": 4}
    assert set(zip(histories.patient_id, histories.split, strict=True)) == {
        (patient, split) for patient, split in splits.values if split != "test"
    }


def test_a_patient_keeps_a_target_and_the_seed_changes_it(crowd, tmp_path):
    def drawn(tables):
        return {(row.patient_id, *row.icd10) for row in tables["codes"].query("code == '799.9'").itertuples()}

    assert len(drawn(crowd[1])) == 40
    assert {target for _, target in drawn(crowd[1])} == {"R69", "R99"}
    _, reseeded = prepare(mimic(tmp_path / "in", **population()), tmp_path / "out", seed=1)
    assert drawn(reseeded) != drawn(crowd[1])
    assert not reseeded["splits"].equals(crowd[1]["splits"])


def test_row_order_changes_nothing(crowd, tmp_path):
    backwards = {name: rows[::-1] for name, rows in population().items()}
    assert_same(prepare(mimic(tmp_path / "in", **backwards), tmp_path / "out")[1], crowd[1])


def test_histories_from_another_source_keep_the_notes_splits(crowd, tmp_path):
    others = population(range(1, 101))
    others["ADMISSIONS"] += [(p, 10 * p + 4, "") for p in range(1, 101)]
    others["DIAGNOSES_ICD"] += [(p, 10 * p + 4, "0389") for p in range(1, 101)]
    path = mimic(tmp_path / "other", **others)
    (path / "NOTEEVENTS.csv").unlink()
    source = {"format": "mimic3", "path": path, "seed": 5}
    report, tables = prepare(mimic(tmp_path / "in", **population()), tmp_path / "out", histories=source)
    assert_same(tables, crowd[1], ["notes", "codes", "splits"])
    seen = dict(tables["histories"][["patient_id", "split"]].values)
    assert all(seen.get(patient, "test") == split for patient, split in tables["splits"].values)
    assert 45 < sum(int(patient) > 40 for patient in seen) < 60  # less its own test patients
    assert "A41.9" not in set(tables["histories"].code)  # undated among dated ones, so it has no day
    assert report["history_dropped_encounters_undated"] == len(seen)


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("DIAGNOSES_ICD", (1, 11, "38.9"), "'38.9' is not an ICD-9-CM diagnosis"),
        ("DIAGNOSES_ICD", ("", 11, "4019"), "SUBJECT_ID is empty"),
        ("DIAGNOSES_ICD", (1, "1.1E+01", "4019"), "HADM_ID is not a whole number"),
        ("ADMISSIONS", (2, 11, "2100-01-01"), "HADM_ID repeats"),
        ("ADMISSIONS", (2, "", "2100-01-01"), "HADM_ID is empty"),
    ],
)
def test_a_bad_value_is_refused_by_file_and_row(tmp_path, name, row, message):
    tables = {"ADMISSIONS": [(1, 11, "2100-01-01")], "DIAGNOSES_ICD": [(1, 11, "4019")]}
    tables[name].append(row)
    with pytest.raises(UserError, match=f"{name}.csv, row 2 below the header: {message}"):
        prepare(mimic(tmp_path / "in", **tables), tmp_path / "out")


def test_codes_of_no_known_admission_are_refused(tmp_path):
    with pytest.raises(UserError, match="not in ADMISSIONS"):
        prepare(mimic(tmp_path / "in", DIAGNOSES_ICD=[(1, 11, "4019")]), tmp_path / "out")


def test_a_table_from_elsewhere_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"splits\.parquet is missing"):
        cohort.read(tmp_path, "splits")
    pd.DataFrame({"patient_id": ["1"], "split": ["train"]}).to_parquet(tmp_path / "splits.parquet")
    with pytest.raises(UserError, match="not in table format"):
        cohort.read(tmp_path, "splits")


def test_the_simulated_cohort_goes_through_the_mimic_reader(tmp_path):
    data = params.Data(patients=20)
    report = cohort.prepare(data, tmp_path)
    assert report["patients"] == 20
    assert report["summaries"] > 0
    assert not cohort.read(tmp_path, "notes", ["text"]).text.str.contains("[**", regex=False).any()


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(st.lists(st.sampled_from(["BP", "[1]", "é", "'", " ", "\n", "\t", "\xa0", "\x0b", "[**Dr\n1**]"])))
def test_cleaning_takes_only_placeholders_and_spare_whitespace(pieces):
    kept = "".join(piece for piece in pieces if not piece.startswith("[**"))
    assert cohort.clean("".join(pieces)) == " ".join(kept.split())
