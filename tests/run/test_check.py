import json

import pandas as pd
import pytest

from nclib import cli
from nclib.data.sources import lists, rehearsal
from nclib.errors import UserError
from nclib.models import backbones


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    def run(*settings, json_output=True):
        monkeypatch.chdir(tmp_path)
        before = sorted(tmp_path.rglob("*"))
        flags = [word for setting in settings for word in ("--set", setting)] + ["--json"] * json_output
        assert cli.main(["check", "smoke", *flags]) == 0
        assert sorted(tmp_path.rglob("*")) == before
        output = capsys.readouterr().out
        return json.loads(output) if json_output else output

    return run


def test_counts_of_files_without_notes_equal_pandas_even_if_the_lists_cannot_be_had(
    check, tmp_path, monkeypatch
):
    def offline(name):
        raise UserError("no network")

    rehearsal.write(tmp_path / "in", "mimic4", 20)
    (tmp_path / "in/note/discharge.csv.gz").unlink()
    monkeypatch.setattr(lists, "download", offline)
    found = check("data.format=mimic4", "data.path=in", "data.lists=edin_icd10")
    stays, *tables = (
        pd.read_csv(tmp_path / f"in/hosp/{name}.csv.gz", dtype=str).assign(kind=name)
        for name in ("admissions", "diagnoses_icd", "procedures_icd")
    )
    codes, key = pd.concat(tables), ["kind", "icd_version", "icd_code"]
    assert [found[name] for name in ("patients", "encounters", "notes", "code_rows", "distinct_codes")] == [
        stays.subject_id.nunique(),
        len(stays),
        0,
        len(codes.drop_duplicates(["hadm_id", *key])),
        len(codes.drop_duplicates(key)),
    ]
    assert "a run would stop: no network" in found["warnings"][0]
    assert any("has no notes" in line for line in found["warnings"])


def test_what_is_dropped_unknown_unmapped_and_cut(check, tmp_path, monkeypatch):
    lengths = [
        5,
        1022,
        1023,
        2047,
    ]  # the tiny tokenizer makes a token of each "ab"; smoke cuts at 1,024 and 2,048
    notes = "".join(f"{n},{n},{'ab ' * n}\n" for n in lengths) + "5,,CANARY\n5,5, \n"
    (tmp_path / "notes.csv").write_text("patient_id,encounter_id,text\n" + notes)
    codes = "".join(f"{n},{n},I10\n" for n in lengths) + "5,5,i10\n5,5,A12.3\n5,5,E870.8\n"
    (tmp_path / "codes.csv").write_text("patient_id,encounter_id,code\n" + codes)
    found = check("data.format=tables", "data.path=.")
    assert (found["notes"], found["code_rows"], found["distinct_codes"]) == (5, 6, 3)
    assert found["dropped"] == {"dropped_notes_empty": 1, "dropped_code_rows_repeated": 1}
    assert (found["unknown_codes"], found["unmapped_codes"]) == (["icd10cm:A12.3"], ["icd9cm:E870.8"])
    assert found["cut"] == {
        "1024": {"notes": 0.4, "summaries": 0.5},
        "2048": {"notes": 0.2, "summaries": 0.25},
    }

    def unreachable(backbone):
        raise OSError

    monkeypatch.setattr(backbones, "load_tokenizer", unreachable)
    words = check("data.format=tables", "data.path=.", json_output=False)
    assert all(
        part in words for part in ["5 notes", "1 codes: repeated", "A12.3", "no tokenizer", "no dates"]
    )
    assert "CANARY" not in words
