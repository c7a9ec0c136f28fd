"""`nclib.NoteContrast` and `notecontrast embed`, against the models called directly."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from conftest import CODE_SIZE, tiny_notes

import nclib
from nclib.cli import main
from nclib.data.sequences import Icd9Mapping, Vocabulary, framed
from nclib.embed import embedding
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.system import outputs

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
    model.codes.icd9_mapping = Icd9Mapping()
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
    for place, text in {0: texts[0], 1: "Fever and cough", 3: texts[3]}.items():
        alone = model.model.note_vectors([model.model.notes.tokenize(text)], 1)[0].detach()
        np.testing.assert_allclose(found["vector"][place], alone, atol=1e-5)
    assert [line.split(" notes ")[0] for line in lines] == ["1 of 5", "warning: 1 of 5"]
    np.testing.assert_allclose(
        model.embed_notes("Fever and cough")["vector"][0], found["vector"][1], atol=1e-5
    )


def test_a_long_note_is_the_weighted_mean_of_its_windows_in_any_batch(model, monkeypatch):
    parts = ["ab " * 1022, "cd " * 1022, "fever " * 9]
    lengths = [len(model.model.notes.token_ids(part)) for part in parts]
    mean = lengths @ np.stack(model.embed_notes(parts)["vector"])
    note, other = "".join(parts), "".join(parts[:2]) + "cough " * 9
    alone = model.embed_notes([note])["vector"][0]
    np.testing.assert_allclose(alone, mean / np.linalg.norm(mean), atol=1e-6)
    monkeypatch.setattr(embedding, "_AT_ONCE", 4)
    together = model.embed_notes(["rash", other, "", note])["vector"]
    np.testing.assert_allclose(together[3], alone, atol=1e-6)
    assert alone.dtype == np.float32 and np.abs(together[1] - alone).max() > 1e-5


@pytest.mark.parametrize(
    "note", ["Labs are in results.csv", "s/p CABG, see labs.csv", "~2 cm mass. " * 500 + "See a.parquet"]
)
def test_a_note_that_ends_as_a_path_does_is_a_note(model, note):
    np.testing.assert_array_equal(
        model.embed_notes(note)["vector"][0], model.embed_notes([note])["vector"][0]
    )


def test_a_path_given_as_text_is_read_or_refused(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my exports").mkdir()
    (tmp_path / "my notes.csv").write_text("id,text\na,fever\n")
    assert model.embed_notes("my notes.csv")["id"].tolist() == ["a"]
    for mistyped in ("ntoes.csv", "gone/notes.csv", "my exports/ntoes.csv", f"{tmp_path}/not here/a.csv"):
        with pytest.raises(UserError, match="is not a file"):
            model.embed_notes(mistyped)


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
    elif name.endswith("parquet"):
        table.to_parquet(path)
    else:
        table.to_json(path, orient="records", lines=True)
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
    assert some["made_from"].tolist() == ["code", "description", "code"] and "K21.9" in lines[0]
    described = model.embed_notes([model.model.codes.vocabulary.system.title("K21.9")])["vector"][0]
    np.testing.assert_allclose(some["vector"][1], described, atol=1e-6)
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


def test_a_long_history_keeps_its_latest_codes(model, lines):
    model.model.codes.max_length = 8
    rows = pd.DataFrame({"patient_id": "p", "encounter_id": list("abcdefg"), "code": KNOWN + KNOWN[:2]})
    rows["date"] = pd.date_range("2020-01-01", periods=7)
    np.testing.assert_array_equal(
        model.embed_patients(rows)["vector"][0], model.embed_patients(rows[1:])["vector"][0]
    )
    assert lines == ["warning: 1 of 1 patients were cut to their latest 6 codes"]


def test_a_table_with_no_diagnosis_gives_no_vector(model):
    rows = pd.DataFrame({"patient_id": ["p"], "encounter_id": "a", "code": "0BH17EZ", "system": "icd10pcs"})
    [row] = model.embed_patients(rows).to_dict("records")
    assert row == {"id": "p", "vector": None, "made_from": None, "codes_given": 1, "codes_used": 0}


@pytest.mark.parametrize(
    ("option", "dates"),
    [
        (["--date-order", "day_first"], ["01/02/2020", "03/04/2020"]),
        (["--date-order", "month_first"], ["02/01/2020", "04/03/2020"]),
        (["--day-numbers", "spreadsheet"], ["43862", "43924"]),
        (["--day-numbers", "sas"], ["21946", "22008"]),
        (["--day-numbers", "r"], ["18293", "18355"]),
    ],
)
def test_the_command_reads_dates_as_it_is_told(model, folder, tmp_path, option, dates):
    rows = pd.DataFrame({"patient_id": "p", "encounter_id": ["a", "b"], "code": KNOWN[:2]})
    rows.assign(date=dates).to_csv(path := tmp_path / "billed.csv", index=False)
    arguments = [str(path), *option, "--as-of", "2020-02-01", "--out", str(out := tmp_path / "out.parquet")]
    assert main(["embed", "patients", str(folder), *arguments]) == 0
    expected = model.embed_codes(KNOWN[0])["vector"][0]
    np.testing.assert_allclose(pd.read_parquet(out)["vector"][0], expected, atol=1e-6)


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
    out = tmp_path / "out.parquet"
    assert main(["embed", "codes", str(folder), "--out", str(out)]) == 0
    earlier = out.read_bytes()
    assert main(["embed", arguments[0], str(folder), str(path), *arguments[1:], "--out", str(out)]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1] and out.read_bytes() == earlier


@pytest.mark.parametrize("name", ["notes", "link", "hard_link", "theirs", "text", "prepared"])
def test_an_input_or_a_file_of_the_users_is_not_overwritten(folder, tmp_path, capsys, name):
    pd.DataFrame({"id": ["1"], "text": ["fever"]}).to_parquet(path := tmp_path / "notes.parquet")
    (tmp_path / "link.parquet").symlink_to(path)
    (tmp_path / "hard_link.parquet").hardlink_to(path)
    pd.DataFrame({"id": ["1"], "vector": [[0.5]]}).to_parquet(tmp_path / "theirs.parquet")
    (tmp_path / "text.parquet").write_text("no table")
    prepared = pa.table({"note_id": ["1"]}, metadata={"notecontrast_format": "1"})
    pq.write_table(prepared, tmp_path / "prepared.parquet")
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    assert main(["embed", "notes", str(folder), str(path), "--out", str(tmp_path / f"{name}.parquet")]) == 1
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_the_command_replaces_its_own_output_but_not_while_another_writes_it(folder, tmp_path, capsys):
    def embed(code, out):
        return main(["embed", "codes", str(folder), code, "--out", str(out)])

    (link := tmp_path / "link.parquet").symlink_to(out := tmp_path / "out.parquet")
    assert embed("I10", out) == 0
    with outputs.locked(out):
        assert embed("E11.9", link) == 1 and "another command" in capsys.readouterr().err
    assert pd.read_parquet(out)["id"].tolist() == ["I10"]
    assert embed("E11.9", link) == 0 and pd.read_parquet(out)["id"].tolist() == ["E11.9"]
    assert set(tmp_path.iterdir()) == {link, out}
    assert embed("I10", folder / "vectors.parquet") == 1 and "model's own folder" in capsys.readouterr().err
