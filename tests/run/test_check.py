import json
import os
import re
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from nclib import cli
from nclib.errors import UserError
from nclib.intake.sources import lists
from nclib.models import backbones
from nclib.run.check import scratch
from nclib.simulate import rehearsal


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    def run(*settings, json_output=True):
        monkeypatch.chdir(tmp_path)
        before = sorted(tmp_path.rglob("*"))
        flags = [word for setting in settings for word in ("--set", setting)]
        if json_output:
            flags.append("--json")
        assert cli.main(["check", "smoke", *flags]) == 0
        assert sorted(tmp_path.rglob("*")) == before
        output = capsys.readouterr().out
        return json.loads(output) if json_output else output

    return run


@pytest.mark.slow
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


def test_ids_that_do_not_agree_would_stop_a_run(check, tmp_path):
    (tmp_path / "in").mkdir()
    notes = pd.DataFrame({"patient_id": range(40), "encounter_id": range(40)})
    notes.assign(text=[f"note {n}" for n in range(40)]).to_csv(tmp_path / "in/notes.csv", index=False)
    codes = notes.assign(encounter_id=[0, *range(101, 140)], code="I10")
    codes.to_csv(tmp_path / "in/codes.csv", index=False)
    found = check("data.format=tables", "data.path=in")
    assert re.match("a run would stop: no .* encounter has both a summary and a code", found["warnings"][0])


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


def test_codes_of_another_system_are_named_with_their_count(check, tmp_path):
    (tmp_path / "codes.csv").write_text(
        "patient_id,encounter_id,code\n1,1,V5861\n1,1,E8497\n"
        + "".join(f"{n},{n},I10\n" for n in range(2, 9))
    )
    found = check("data.format=tables", "data.path=.", "data.system=icd10cm")
    assert found["ancestor_codes"] == ["icd10cm:E84.97", "icd10cm:V58.61"]
    assert "2 of 3 icd10cm codes fit icd9cm better, such as E8497 (E849.7)" in found["warnings"][0]


@pytest.mark.slow
def test_the_scratch_copy_of_the_notes_does_not_outlive_a_kill(tmp_path):
    code = f"""
import pathlib, time
from nclib.run import check
with check.scratch(pathlib.Path({str(tmp_path / "out")!r})) as folder:
    (folder / "notes").write_text("CANARY")
    print(folder, flush=True)
    time.sleep(600)"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, start_new_session=True
    ) as job:
        assert job.stdout.readline() and list(tmp_path.glob(".check-*/notes"))
        os.killpg(job.pid, signal.SIGKILL)
    for _ in range(600):
        if not list(tmp_path.iterdir()):
            break
        time.sleep(0.1)
    assert not list(tmp_path.iterdir())


def test_a_copy_that_a_power_cut_left_is_deleted_and_one_in_use_is_not(tmp_path):
    (tmp_path / ".check-left").mkdir()
    (tmp_path / ".check-left" / "notes").write_text("CANARY")
    with scratch(tmp_path / "out") as first, scratch(tmp_path / "out") as second:
        assert set(tmp_path.iterdir()) == {first, second}
