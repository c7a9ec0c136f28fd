"""Patients as of their own dates, from every kind of source, and the extra columns that go with them."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import CODE_SIZE

from nclib import NoteContrast, params
from nclib.data import cohort, sequences
from nclib.errors import UserError
from nclib.models.encoders import CodeEncoder
from nclib.simulate import rehearsal


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for layout in ("mimic3", "tables"):
        rehearsal.write(folder / layout, layout, 24)
    cohort.prepare(
        params.Data(format="tables", path=folder / "tables", extra_columns=["Age"]), folder / "prepared"
    )
    return folder


@pytest.fixture(scope="module")
def model(folder):
    torch.manual_seed(0)
    encoder = CodeEncoder.fresh(
        sequences.Vocabulary.from_histories(cohort.read(folder / "prepared", "histories"), 1), CODE_SIZE
    )
    return NoteContrast(encoder, report=lambda line: None)


def codes_of(folder):
    return pd.read_csv(folder / "tables/codes.csv.gz", dtype=str)


def assert_same(ours, theirs):
    assert ours["id"].tolist() == theirs["id"].tolist()
    np.testing.assert_allclose(
        np.stack(ours.dropna()["vector"]), np.stack(theirs.dropna()["vector"]), atol=1e-6
    )


def test_a_date_for_each_patient_equals_a_table_that_ends_there_for_each(folder, model, tmp_path):
    codes = codes_of(folder)
    days = codes.groupby("patient_id")["date"].agg(lambda own: sorted(own)[len(own) // 2])[1:]
    days.rename_axis("Subject_ID").rename("Index Date").to_csv(tmp_path / "days.csv", sep=";")
    cut = model.embed_patients(codes[codes["date"] <= codes["patient_id"].map(days).fillna("")])
    assert_same(model.embed_patients(codes, as_of=str(tmp_path / "days.csv")), cut)
    assert_same(model.embed_patients(codes, as_of=days.reset_index()), cut)
    assert len(cut) == 23 and cut["codes_given"].sum() < model.embed_patients(codes)["codes_given"][1:].sum()
    with pytest.raises(
        UserError, match="row 2 below the header: an earlier row gives this patient another date"
    ):
        (tmp_path / "days.csv").write_text("patient_id,date\n1,2100-01-01\n1,2101-01-01\n")
        model.embed_patients(codes, as_of=tmp_path / "days.csv")


def test_patients_with_no_date_or_no_earlier_code_are_counted_in_a_warning(folder, model):
    codes, said = codes_of(folder), []
    early, late = codes["patient_id"].unique()[:2]
    days = pd.DataFrame({"patient_id": [early, late], "date": ["2001-01-13", "2199-01-13"]})
    assert NoteContrast(model.model, report=said.append).embed_patients(codes, days)["id"].tolist() == [late]
    assert "22 patients have no date" in str(said) and "1 patients have no code on or before" in str(said)


def test_mimics_files_and_a_profile_give_what_a_table_gives_and_a_stay_counts_once_it_has_ended(
    folder, model, tmp_path
):
    (tmp_path / "own.yaml").write_text(f"data: {{format: mimic3, path: {folder / 'mimic3'}}}")

    def in_order(*given, **options):
        return model.embed_patients(*given, **options).sort_values("id")

    assert_same(in_order(folder / "mimic3", format="mimic3"), in_order(codes_of(folder)))
    stays = pd.read_csv(folder / "mimic3/ADMISSIONS.csv.gz", dtype=str)
    admitted = stays.groupby("SUBJECT_ID")["ADMITTIME"].max().rename("as_of").reset_index()
    earlier = stays["HADM_ID"][~stays["ADMITTIME"].isin(admitted["as_of"])]
    assert_same(
        in_order(tmp_path / "own.yaml", admitted),
        in_order(codes_of(folder)[codes_of(folder)["encounter_id"].isin(earlier)]),
    )


def test_an_extra_column_stands_beside_each_code_of_a_history_and_of_a_pair(folder, model):
    prepared, vocabulary = folder / "prepared", model.model.vocabulary
    rows = cohort.with_extras(prepared, cohort.read(prepared, "histories"), "code")
    rows = rows[rows["code"].isin(vocabulary.ids)]
    ages = codes_of(folder).groupby("encounter_id")["age"].first().astype(float)
    assert rows["extra:Age"].equals(rows["encounter_id"].map(ages))
    patient = rows.groupby("patient_id")["extra:Age"].nunique().idxmax()
    tokens = sequences.Histories(rows, vocabulary, params.CodeEncoder(), 0).latest(patient)
    found = model.model.pack([tokens, vocabulary.encounter(vocabulary.codes[:1])]).extra("Age")
    assert sorted(found[1 : len(tokens) - 1]) == sorted(rows["extra:Age"][rows["patient_id"] == patient])
    assert np.isnan(found[[0, -3, -2, -1]]).all() and (np.diff(found[1 : len(tokens) - 1]) >= 0).all()
    encounters, sets = vocabulary.code_sets(rows.rename(columns={"code": "icd10"}), "encounter_id", 512)
    assert [each.extras["Age"][1] for each in sets] == ages[encounters].tolist()


def test_an_extra_column_that_is_no_number_is_refused(folder, tmp_path):
    codes_of(folder).assign(age="old").to_csv(tmp_path / "codes.csv", index=False)
    with pytest.raises(UserError, match="row 1 below the header: AGE is not a number"):
        cohort.prepare(params.Data(format="tables", path=tmp_path, extra_columns=["age"]), tmp_path / "out")
