"""`nclib.NoteContrast` and `notecontrast embed`, against the models called directly."""

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import CODE_SIZE, tiny_notes

import nclib
from nclib import embedding
from nclib.cli import main
from nclib.data.sequences import Vocabulary, framed
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder

KNOWN = ["E11.9", "I10", "I50.9", "J18.9", "N17.9"]
BILLED = """patient_id,encounter_id,code,system,date
007,a,I10,icd10cm,2020-01-01
007,a,e119,icd10cm,2020-01-01
007,b,4280,icd9cm,2020-03-01
007,b,J18.9,icd10cm,2020-03-02
007,c,N17.9,icd10cm,2021-01-01
3,d,Z99.89,icd10cm,2020-02-01
3,d,0BH17EZ,icd10pcs,2020-02-01
1,e,I10,icd10cm,2021-05-05
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = DualEncoder(tiny_notes(1024), CodeEncoder.fresh(Vocabulary(KNOWN), CODE_SIZE))
    checkpoints.save(model, folder := tmp_path_factory.mktemp("stage"), "notecontrast_4k")
    return folder


@pytest.fixture
def lines():
    return []


@pytest.fixture
def model(folder, lines):
    return nclib.NoteContrast.load(str(folder), nclib.params.Compute(device="cpu"), lines.append)


def test_a_notes_vector_is_the_models_own_at_every_length_whatever_it_comes_with(model, lines, monkeypatch):
    monkeypatch.setattr(embedding, "_AT_ONCE", 2)
    texts = ["ab " * 900, "Fever [**Name 1**]\n and   cough", " [**x**] ", "cd " * 1022, "ef " * 1023]
    found = model.embed_notes(texts)
    assert found["id"].tolist() == list("01234") and found["vector"][2] is None
    for place, text in {0: texts[0], 1: "Fever and cough", 3: texts[3], 4: texts[4]}.items():
        alone = model.model.note_vectors([model.model.notes.tokenize(text)], 1)[0].detach()
        np.testing.assert_allclose(found["vector"][place], alone, atol=1e-5)
    assert [line.split(" notes ")[0] for line in lines] == ["warning: 1 of 5"] * 2 and "cut at" in lines[0]
    np.testing.assert_allclose(
        model.embed_notes("Fever and cough")["vector"][0], found["vector"][1], atol=1e-5
    )


@pytest.mark.parametrize("name", ["notes.csv", "notes.tsv", "notes.parquet", "notes.jsonl"])
def test_the_command_keeps_a_tables_ids_and_order(model, folder, tmp_path, name):
    table = pd.DataFrame(
        {
            "Text": ['a "fall", twice', "cough\nfever", "rash"],
            "encounter_id": "e",
            "note_id": ["9", "007", "9"],
        }
    )
    path, out = tmp_path / name, tmp_path / "new" / "vectors.parquet"
    if name.endswith("sv"):
        table.to_csv(path, sep="," if "csv" in name else "\t", index=False)
    else:
        table.to_parquet(path) if "parquet" in name else table.to_json(path, orient="records", lines=True)
    assert main(["embed", "notes", str(folder), str(path), "--out", str(out)]) == 0
    stored = pd.read_parquet(out)
    assert list(stored.columns) == ["id", "vector"] and stored["id"].tolist() == ["9", "007", "9"]
    for given in (table, table["Text"], str(path)):
        np.testing.assert_allclose(
            np.stack(stored["vector"]), np.stack(model.embed_notes(given)["vector"]), atol=1e-2
        )


def test_codes_are_read_in_any_spelling_and_an_unknown_one_is_reported(model, lines):
    every, some = model.embed_codes().set_index("id")["vector"], model.embed_codes([" e119", "K21.9", "I10"])
    assert every.index.tolist() == KNOWN and some["id"].tolist() == ["E11.9", "K21.9", "I10"]
    np.testing.assert_allclose(np.stack(some["vector"][[0, 2]]), np.stack(every[["E11.9", "I10"]]), atol=1e-6)
    assert some["vector"][1] is None and "1 codes" in lines[0] and "K21.9" in lines[0]
    vocabulary = model.model.codes.vocabulary
    assert vocabulary.encounter(["E119"]).ids.tolist() == vocabulary.encounter(["E11.9"]).ids.tolist()
    with pytest.raises(UserError, match=r"'401\.9' is not an ICD-10-CM"):
        model.embed_codes("401.9")


def test_a_patient_is_the_history_seen_from_the_latest_encounter(model, lines, tmp_path):
    (path := tmp_path / "billed.csv").write_text(BILLED)
    found = model.embed_patients(path)
    assert found["id"].tolist() == ["007", "3", "1"] and found["vector"][1] is None
    days = np.array([-366, -366, -306, -306, 0])
    by_hand = model.model.code_vectors([framed(5 + np.arange(5), days, days == 0)], 100)[0].detach()
    np.testing.assert_allclose(found["vector"][0], by_hand, atol=1e-6)
    np.testing.assert_allclose(found["vector"][2], model.embed_codes(["I10"])["vector"][0], atol=1e-6)
    assert len(lines) == 3 and "Z99.89" in lines[1] and "1 of 3 patients" in lines[2]


@pytest.mark.parametrize("day", ["2020-01-01", "2020-03-01", "2020-12-31", "2021-05-05"])
def test_a_vector_as_of_a_day_is_that_of_a_table_that_ends_on_it(model, tmp_path, day):
    (path := tmp_path / "billed.csv").write_text(BILLED + "007,a,N17.9,icd10cm,\n")
    rows = pd.read_csv(path, dtype=str)
    found, ended = model.embed_patients(path, as_of=day), model.embed_patients(rows[rows["date"] <= day])
    assert found["id"].tolist() == ended["id"].tolist()
    np.testing.assert_array_equal(*(np.stack(each["vector"].dropna()) for each in (found, ended)))


def test_a_long_history_keeps_its_latest_codes(model, lines, monkeypatch):
    monkeypatch.setattr(embedding, "_MOST_CODES", 2)
    rows = pd.DataFrame({"patient_id": "p", "encounter_id": list("abc"), "code": KNOWN[:3]})
    rows["date"] = pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01"])
    np.testing.assert_array_equal(
        model.embed_patients(rows)["vector"][0], model.embed_patients(rows[1:])["vector"][0]
    )
    assert lines == ["warning: 1 of 1 patients were cut to their latest 2 codes"]


def test_a_lone_encoder_gives_its_mean_state_and_says_what_it_lacks():
    alone = nclib.NoteContrast(encoder := tiny_notes(), nclib.params.Compute(device="cpu"))
    mean = encoder(encoder.pack([encoder.tokenize("fever")])).mean(0).detach()
    np.testing.assert_allclose(alone.embed_notes(["fever"])["vector"][0], mean / torch.norm(mean), atol=1e-6)
    with pytest.raises(UserError, match="no code encoder"):
        alone.embed_codes()


@pytest.mark.parametrize(
    ("arguments", "table", "message"),
    [
        (["notes"], "text\nfever\n", "no column NOTE_ID"),
        (["notes"], "id,text\n1,fever\n,cough\n", "row 2: the note has no id"),
        (["notes"], "id,text\n", "nothing had a vector"),
        (["patients", "--as-of", "3/4/2020"], BILLED, "write it as 2019-04-23"),
        (["patients", "--as-of", "1999-01-01"], BILLED, "no code is dated on or before 1999-01-01"),
        (
            ["patients", "--as-of", "2020-01-01"],
            "patient_id,encounter_id,code\n1,a,I10\n",
            "no code is dated",
        ),
    ],
)
def test_a_mistake_is_one_line_and_leaves_an_earlier_file_alone(
    folder, tmp_path, capsys, arguments, table, message
):
    (path := tmp_path / "table.csv").write_text(table)
    (out := tmp_path / "out.parquet").write_text("earlier")
    assert main(["embed", arguments[0], str(folder), str(path), *arguments[1:], "--out", str(out)]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1] and out.read_text() == "earlier"


def test_the_output_cannot_be_the_input(folder, tmp_path):
    pd.DataFrame({"id": ["1"], "text": ["fever"]}).to_parquet(path := tmp_path / "notes.parquet")
    assert main(["embed", "notes", str(folder), str(path), "--out", str(path)]) == 1
    assert "text" in pd.read_parquet(path)
