"""The evidence table, from a hospital's export."""

import pytest
from test_own_data import CODES, NOTES, SPLITS, export

from nclib import params
from nclib.data import cohort
from nclib.errors import UserError


def prepared(folder, evidence, codes=CODES, files=("evidence",), **settings):
    contents = {"notes.csv": NOTES, "codes.csv": codes, "splits.csv": SPLITS, "evidence.csv": evidence}
    data = params.Data(format="tables", path=export(folder, contents), files={"evidence": files}, **settings)
    return cohort.prepare(data, folder / "out")


@pytest.mark.parametrize(
    ("evidence", "settings"),
    [
        ("patient_id,encounter_id,code,phrase\n007,a,I21.4,Chest pain\n7,b,038.9,Sepsis\n7,b,I10,HTN\n", {}),
        (
            'Marked\n\nWords;Encounter ID;Code\n"Chest\n pain";a;i214\n;;\n'
            "Sepsis;b; 0389\nSepsis;b;038.9\nHTN;b;I10",
            {"columns": {"phrase": "words"}},
        ),
    ],
)
def test_each_phrase_joins_the_code_that_was_billed(evidence, settings, tmp_path):
    assert prepared(tmp_path, evidence, **settings)["dropped_evidence_rows_not_billed"] == 1
    assert cohort.read(tmp_path / "out", "evidence").to_numpy().tolist() == [
        ["007", "a", "icd10cm", "I21.4", "Chest pain"],
        ["7", "b", "icd9cm", "038.9", "Sepsis"],
    ]


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("encounter_id,code,start,end\na,I21.4,0,10\n", "offsets are not read"),
        ("encounter_id,code,phrase\nb,I21.4,Chest pain\n", "row 1 .*: no row of the evidence"),
        ("encounter_id,code,phrase\na,I21.4,Chest pain\n", "row 1 .*: several patients"),
    ],
)
def test_evidence_that_cannot_be_placed_is_refused(evidence, cause, tmp_path):
    with pytest.raises(UserError, match=cause):
        prepared(tmp_path, evidence, CODES + "7,a,I21.4,icd10cm,2019-03-04\n")


def test_notes_that_lack_their_translation_are_refused_before_any_training(tmp_path):
    with pytest.raises(UserError, match=r"3 notes, such as a, lack the one line \[translation\]"):
        prepared(tmp_path, "", files=(), language="es", translated=True)


def test_a_file_that_is_not_named_is_not_read_and_the_recorded_params_are_as_before(tmp_path):
    prepared(tmp_path, "something else", files=())
    assert not (tmp_path / "out" / "evidence.parquet").exists()
    named = params.Data(
        format="tables", path=tmp_path, files={"notes": "n"}, columns={"text": "t"}
    ).settings()
    assert set(named["files"]) == {"notes", "codes", "splits"} and "phrase" not in named["columns"]
