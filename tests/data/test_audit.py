import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nclib import params
from nclib.data import audit, cohort
from nclib.errors import UserError
from nclib.intake import sources
from nclib.silver import pairs

NOTES = """patient_id,encounter_id,text
a,1,Normal ECG.
a,2,See flowsheet.
a,3,Only in train.
b,4,Only in train.
d,5,Normal  ECG.
d,6,See flowsheet.
t,7,Normal ECG.[**Name**]
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "notes.csv").write_text(NOTES)
    (folder / "codes.csv").write_text("patient_id,encounter_id,code\na,1,I10\nd,5,I10\nt,7,J18.9\n")
    (folder / "splits.csv").write_text("patient_id,split\na,train\nb,train\nd,dev\nt,test\n")
    data = params.Data(format="tables", path=folder)
    out = tmp_path_factory.mktemp("tables")
    return out, cohort.prepare(data, out)


def test_a_text_in_several_splits_stays_only_in_the_last(prepared):
    out, counts = prepared
    assert cohort.read(out, "notes").encounter_id.tolist() == ["3", "4", "6", "7"]
    assert counts["dropped_notes_copying_held_out"] == 3
    found = audit.run(out)
    assert {key: count for key, count in found.items() if count} == {
        "test_patients_checked": 1,
        "notes_checked": 4,
    }


@pytest.mark.parametrize(
    ("table", "row", "key"),
    [
        ("histories", {"patient_id": "t", "split": "train"}, "test_patients_in_histories"),
        ("histories", {"patient_id": "d", "split": "train"}, "dev_patients_in_training_histories"),
        ("splits", {"patient_id": "t", "split": "train"}, "patients_in_two_splits"),
        ("notes", {"patient_id": "x", "text": "New."}, "patients_in_no_split"),
        ("notes", {"patient_id": "a", "text": "Normal ECG."}, "texts_in_train_and_test"),
        ("notes", {"patient_id": "a", "text": "See flowsheet."}, "texts_in_train_and_dev"),
        ("notes", {"patient_id": "d", "text": "Normal ECG."}, "texts_in_dev_and_test"),
    ],
)
def test_a_planted_leak_is_found(prepared, tmp_path, table, row, key):
    out = shutil.copytree(prepared[0], tmp_path / "O'Neil [1]")
    rows = pq.read_table(out / f"{table}.parquet")
    rows = pa.concat_tables([rows, pa.Table.from_pylist([rows.to_pylist()[0] | row], rows.schema)])
    pq.write_table(rows.replace_schema_metadata({"notecontrast_format": "1"}), out / f"{table}.parquet")
    counts = audit.run(out)
    assert counts[key] == 1 and audit.warnings(counts)
    if key.startswith("texts"):
        audit.require_no_leak(counts)
    else:
        with pytest.raises(UserError, match="leakage audit"):
            audit.require_no_leak(counts)


@pytest.mark.parametrize(("notes", "codes"), [("mimic3", "mimic4"), ("mimic4", "mimic3")])
def test_histories_from_the_other_mimic_get_a_warning(tmp_path, notes, codes):
    data = params.Data(format=notes, path=tmp_path, histories={"format": codes, "path": tmp_path})
    assert "cannot be linked" in sources.unlinkable(data)[0]


@pytest.mark.parametrize(
    ("labelled", "taught", "leak"),
    [("ab", "abd", None), ("ad", "a", "dev or test"), ("at", "a", "dev or test"), ("a", "at", "teacher")],
)
def test_silver_codes_are_for_training_patients_and_no_teacher_learns_from_test(
    prepared, labelled, taught, leak
):
    tables = prepared[0]
    ids = cohort.read(tables, "notes").groupby("patient_id")["note_id"].first()
    arguments = tables, ids[list(labelled)], ids[list(taught)]
    if leak:
        with pytest.raises(UserError, match=f"leakage audit: 1 .*{leak}"):
            pairs.audit_counts(*arguments)
    else:
        found = {key: count for key, count in pairs.audit_counts(*arguments).items() if count}
        assert found == {"silver_notes_checked": len(labelled), "teacher_notes_checked": len(taught)}
