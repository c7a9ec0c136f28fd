"""`notecontrast run` when it is stopped, and what a dry run foresees."""

import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from conftest import brief_calibrator, run_cells, run_in_process
from transformers import BertConfig, BertForMaskedLM

from nclib.cli import main
from nclib.coder import corpus
from nclib.params import profiles
from nclib.run import disk, estimates
from nclib.store.runs import PROGRESS_LOG
from nclib.system import stops
from nclib.workbook import Workbook
from nclib.workbook.tracking import Tracker

SETTINGS = ["code_encoder.steps=240", "code_encoder.evaluations=12", "compute.device=cpu", "seeds=7"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run_in_process("smoke", tmp_path_factory.mktemp("unbroken"), *SETTINGS, until="04")


def hashes(stage):
    return {name: listed["sha256"] for name, listed in stage.manifest["files"].items()}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_a_run_that_is_stopped_saves_and_the_same_command_finishes_it(unbroken, tmp_path, number):
    shutil.copytree(unbroken.params.out, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "code_encoder")
    (tmp_path / "notebooks").mkdir()
    for name in ("00_overview", "01_data"):
        (tmp_path / "notebooks" / f"{name}.ipynb").touch()
    options = [part for setting in SETTINGS for part in ("--set", setting)]
    command = [
        Path(sys.executable).parent / "notecontrast",
        "run",
        "smoke",
        "--out",
        tmp_path,
        "--until",
        "02",
        *options,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "step 20/240" in line)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1] and process.returncode

    assert main(list(map(str, command[1:]))) == 0
    resumed = Workbook.open(tmp_path / "params.yaml")
    assert "code_encoder: resumed at step" in (resumed.params.out / PROGRESS_LOG).read_text()
    assert hashes(resumed.code_encoder) == hashes(unbroken.code_encoder)


@pytest.mark.slow
def test_a_training_that_is_stopped_again_and_again_at_any_moment_ends_as_an_unbroken_one(unbroken, tmp_path):
    shutil.copytree(unbroken.params.out, tmp_path, dirs_exist_ok=True)
    pretrain = run_cells("02_code_encoder", params_path=tmp_path / "params.yaml")["pretrain"]
    shutil.rmtree(tmp_path / "code_encoder")
    stage = Workbook.open(tmp_path / "params.yaml").code_encoder
    moments, start = np.random.default_rng(0), Tracker.start

    def start_and_set_a_stop(tracker, state):
        start(tracker, state)
        if state.progress.step < 200:
            signal.setitimer(signal.ITIMER_VIRTUAL, moments.uniform(0.01, 0.15))  # of the CPU's time

    stopping = stops.handling(lambda *_: signal.raise_signal(signal.SIGINT), signal.SIGVTALRM)
    with stopping, stops.on_stop(), patch.object(Tracker, "start", start_and_set_a_stop):
        while not stage.done:
            with suppress(KeyboardInterrupt):
                stage.make(pretrain)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    assert (tmp_path / PROGRESS_LOG).read_text().count("resumed at step") > 1
    assert hashes(stage) == hashes(unbroken.code_encoder)


@pytest.mark.slow
def test_estimated_tokens_and_hours_are_near_those_of_the_run(unbroken):
    stages = [unbroken.code_encoder, unbroken.notelm_4k, unbroken.notecontrast_4k]
    rows = estimates.table(unbroken, stages)
    assert rows["steps"].tolist() == [240, 4, 4]
    assert rows["tokens"].iloc[0] == pytest.approx(stages[0].facts["tokens"], rel=0.15)
    assert rows["tokens"].tolist() == pytest.approx([stage.facts["tokens"] for stage in stages], rel=0.5)
    rates = [stage.facts["tokens_per_second"] for stage in stages]
    assert (rows["tokens"] / rows["hours"] / 3600).tolist() == pytest.approx(rates)


def test_a_dry_run_takes_hours_only_from_a_benchmark_of_the_same_shape(tmp_path, capsys):
    settings = ["compute.device=cpu", f"speed.out={tmp_path}"]
    workbook = Workbook(profiles.load("smoke", settings, tmp_path / "out"))
    rows = [
        ("cpu", "note_lm_4k", "ours", 100, "2x32", "bigbird"),
        ("cpu", "note_lm_4k", "ours_dense", 7, "2x32", "dense"),
    ]
    rows += [
        ("cpu", "code_encoder", "ours", 7, "6x384", "dense"),
        ("A100", "note_lm_4k", "ours", 7, "2x32", "bigbird"),
    ]
    columns = ["device", "workload", "system", "tokens_per_s", "model", "pattern"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "speed.csv", index=False)
    hours = estimates.table(workbook, [workbook.code_encoder, workbook.notelm_4k])["hours"]
    assert hours.isna().tolist() == [True, False] and hours.iloc[1] == pytest.approx(4 * 4 * 500 / 100 / 3600)

    options = [part for setting in settings for part in ("--set", setting)]
    assert main(["run", "smoke", "--out", str(tmp_path / "out"), "--dry-run", *options]) == 0
    printed = capsys.readouterr().out
    assert ["notelm_4k", "4", "8,000", "0.02"] in map(
        str.split, printed.splitlines()
    ) and "assumed" in printed


@pytest.mark.slow
def test_a_dry_run_counts_the_notes_that_06_reads(tmp_path):
    counted = []

    def counting(index, texts, *others):
        counted.append(len(texts))
        return each(index, texts, *others)

    each, settings = corpus.each, ["tasks=full", "rerank.models=[]", "matching.start=backbone"]
    with patch.object(corpus, "each", counting), brief_calibrator():
        workbook = run_in_process("smoke", tmp_path, *settings, until="06")
    rows = estimates.table(workbook, [workbook.matcher, workbook.candidates])
    foreseen = rows.index.str.extract(r"reading (\d+) notes").dropna().astype(int)
    assert foreseen.sum(axis=None) == sum(counted) and rows["hours"].notna().all()


def test_the_plan_gives_the_disk_that_a_run_takes_and_warns_if_it_is_not_free(tmp_path, monkeypatch):
    folder = tmp_path / "backbone"
    config = BertConfig(hidden_size=128, intermediate_size=512, num_hidden_layers=3, num_attention_heads=2)
    (model := BertForMaskedLM(config)).save_pretrained(folder)
    settings = [f"backbone.name={folder}", "note_lm.max_length=512"]
    workbook = Workbook(profiles.load("smoke", settings, tmp_path / "new" / "out"))
    stored = 4 * model.num_parameters()
    assert disk.kept(workbook, workbook.notelm_4k) == pytest.approx(stored, rel=0.03)
    for free, warns in [(10 * stored, False), (8 * stored, True)]:  # its save counts too
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        assert ("warning" in disk.in_words(workbook, [workbook.notelm_4k])) == warns


@pytest.mark.slow
def test_a_mimic_profile_is_planned_with_no_data_and_its_hours_follow_the_card(tmp_path, capsys):
    def hours(*options):
        command = [
            "run",
            "paper_day",
            "--dry-run",
            "--set=backbone.name=tiny",
            "--out",
            str(tmp_path / "out"),
        ]
        assert main([*command, *options]) == 0
        printed = capsys.readouterr().out
        assert "an estimate for the" in printed and "?" not in printed
        return float(
            next(line for line in printed.splitlines() if line.startswith("code_encoder")).split()[-1]
        )

    assert (
        hours() / hours("--card=h100") == pytest.approx(989 / 312, rel=0.1)
        and not (tmp_path / "out").exists()
    )
    assert (
        main(["run", "paper_day", "--out", str(tmp_path / "out")]) == 1
        and "needs a path" in capsys.readouterr().err
    )


@pytest.mark.slow
def test_stages_that_keep_their_last_step_stop_early_under_patience(tmp_path):
    wild = "{steps: 12, patience: 1, learning_rate: 0.3, warmup_steps: 0}"
    settings = [
        "tasks=full",
        f"descriptions={wild}",
        f"matching={wild}",
        "matching.rounds=1",
        "descriptions.evaluations=6",
    ]
    with brief_calibrator():
        book = run_in_process("smoke", tmp_path, *settings, until="06")
    for stage in (book.notecontrast_8k_icd, book.matcher):
        assert stage.facts["kept_step"] < stage.facts["last_step"] < 12, stage.name
