"""Runs on Slurm, through submitit and the stand-ins of fake_slurm.py. No cluster takes part."""

import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import fake_slurm
import nbformat
import pytest
from conftest import run_in_process

from nclib.cli import main
from nclib.errors import UserError
from nclib.params import Compute, profiles
from nclib.run import jobs, launch, scheduler, slurm
from nclib.store import runs, saves
from nclib.workbook import Workbook

ODD = "it's a {folder} [1] $HOME"
# In place of a notebook: it waits a little, and leaves what a job does.
STAND_IN = """
import pathlib, sys, time
name = sys.argv[1]
pathlib.Path(f"{name}.began").touch()
time.sleep(60 if name in sys.argv[2] else 0.5)
if name == "07_finetune_seed_13":
    pathlib.Path(f"logs/{name}.error").write_text("its own words")
    sys.exit(1)
pathlib.Path(f"notebooks/{name}.ipynb").touch()
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    fake_slurm.install(folder := tmp_path / "cluster")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "POLL_SECONDS", 0.2)
    yield folder
    for job_id in fake_slurm.submitted(folder):
        fake_slurm.scancel(folder, job_id)


def planned(out, *settings):
    params = profiles.load("smoke", ["compute.executor=slurm", *settings], out)
    return params, jobs.plan(Workbook(params))


def run_stand_ins(monkeypatch, params, pending, tick=lambda: None, endless=""):
    (params.out / "notebooks").mkdir(parents=True, exist_ok=True)
    monkeypatch.setattr(launch, "command", lambda job, _: [sys.executable, "-c", STAND_IN, job.name, endless])
    scheduler.run(pending, slurm.Cluster(params), tick)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_jobs_ask_for_what_the_params_say_and_only_training_for_gpus(tmp_path):
    asked = "compute.slurm={memory_gb: 3, minutes: 90, gpu_model: h100, partition: big, cpus: 4}"
    params, plan = planned(tmp_path, "compute.processes=2", asked)
    expected = dict(nodes=1, ntasks_per_node=1, cpus_per_task=4, mem="3G", time=90, partition="big")
    training = plan["07_finetune_seed_7"]
    assert slurm.resources(plan["01_data"], params.compute) == expected
    assert slurm.resources(training, params.compute) == expected | {"gres": "gpu:h100:2"}
    assert "gres" not in slurm.resources(training, Compute(device="cpu"))
    assert slurm.resources(training, Compute(slurm={"gpus": 3}))["gres"] == "gpu:3"
    assert "torch.distributed.run" not in launch.command(plan["01_data"], params.compute)
    assert "torch.distributed.run" in launch.command(training, params.compute)


@pytest.mark.slow
def test_sbatch_gets_any_gpu_type_with_the_constraint_the_qos_and_the_account(cluster, tmp_path, monkeypatch):
    asked = "compute.slurm={gpu_model: 'a100-sxm4 3g.40gb+me;x', constraint: 'a|b', qos: long, account: lab}"
    params, plan = planned(tmp_path / ODD, asked)
    run_stand_ins(monkeypatch, params, [plan["03_note_lm"]])
    [options] = fake_slurm.submitted(cluster).values()
    expected = {"gres": "gpu:a100-sxm4 3g.40gb+me;x:1", "constraint": "a|b", "qos": "long", "account": "lab"}
    assert options.items() >= (expected | {"signal": "TERM@90", "job-name": "03_note_lm"}).items()
    assert "wckey" not in options and plan["03_note_lm"].executed.exists()


@pytest.mark.slow
def test_few_jobs_are_queued_at_once_and_a_failure_holds_back_only_what_needs_it(
    cluster, tmp_path, monkeypatch
):
    settings = ["seeds=13,7,11,17", "tasks=top50", "span_finetune.models=[]", "compute.slurm.jobs=2"]
    params, plan = planned(tmp_path / ODD, *settings)
    pending = [job for job in plan.values() if "05" <= job.name < "08b"]
    with pytest.raises(UserError, match=r"^its own words$"):
        run_stand_ins(monkeypatch, params, pending)
    options = fake_slurm.submitted(cluster).values()
    assert [each["job-name"] for each in options] == [job.name for job in pending if job.name != "08_results"]
    assert [each["queued"] for each in options][:3] == [1, 1, 2]  # the seeds wait for 05, and for no other
    assert max(each["queued"] for each in options) == 2 and plan["07_finetune_seed_17"].executed.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("state", "message"),
    [
        ("TIMEOUT", "01_data reached compute.slurm.minutes; the same command resumes"),
        ("OUT_OF_MEMORY", "raise compute.slurm.memory_gb"),
        ("PREEMPTED", r"01_data ended as PREEMPTED; see .*/logs/slurm/.*/101_0_log\.out"),
    ],
)
def test_a_job_that_slurm_ends_says_why(cluster, tmp_path, monkeypatch, state, message):
    def end():
        if (params.out / "01_data.began").exists():
            fake_slurm.scancel(cluster, "101", state)

    params, plan = planned(tmp_path / "out")
    with pytest.raises(UserError, match=message):
        run_stand_ins(monkeypatch, params, [plan["01_data"]], end, endless="01_data")


@pytest.mark.slow
def test_a_job_that_stops_at_the_signal_before_its_time_limit_names_the_limit(cluster, tmp_path, monkeypatch):
    def warn():
        if began.exists():
            began.unlink()
            fake_slurm.terminate(cluster, "101")

    params, plan = planned(tmp_path / "out")
    runs.claim(params.out)
    profiles.save(params, params.out / "params.yaml")
    began = params.out / "began"
    notebook = nbformat.read(profiles.BUNDLE / "notebooks" / "00_overview.ipynb", 4)
    notebook.cells[2:] = [nbformat.v4.new_code_cell("import time\nopen('began', 'w')\ntime.sleep(60)")]
    nbformat.write(notebook, tmp_path / "00_overview.ipynb")
    monkeypatch.setenv(profiles.NOTEBOOKS, str(tmp_path))
    with pytest.raises(UserError, match=r"^00_overview reached compute\.slurm\.minutes; the same command"):
        scheduler.run([plan["00_overview"]], slurm.Cluster(params), warn)
    assert fake_slurm.states(cluster) == {"101": "FAILED"}


def test_a_suspended_job_has_not_ended(cluster):
    fake_slurm.set_state(cluster, "7", "SUSPENDED")
    assert not slurm._Watcher().is_done("7")


def test_what_sbatch_refuses_reaches_the_user(cluster, tmp_path, monkeypatch):
    params, plan = planned(tmp_path / "out", "compute.slurm.partition=absent")
    with pytest.raises(UserError, match=r"^01_data: sbatch: error: invalid partition specified: absent$"):
        run_stand_ins(monkeypatch, params, [plan["01_data"], plan["02_code_encoder"]])


def test_what_could_not_work_is_refused_before_anything_is_written(cluster, tmp_path, monkeypatch, capsys):
    def error(out):
        assert main(["run", "smoke", "--set=compute.executor=slurm", f"--out={tmp_path / out}"]) == 1
        assert not (tmp_path / out).exists()
        return capsys.readouterr().err

    assert "give another --out" in error("100%attention")
    (cluster / "sacct").write_text("#!/bin/sh\necho accounting storage is disabled >&2\nexit 1\n")
    assert "accounting storage is disabled" in error("out")
    (cluster / "srun").unlink()
    monkeypatch.setenv("PATH", str(cluster))
    assert "needs srun" in error("out")


class LeavesATrace:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.slow
def test_a_jobs_error_reaches_the_user_and_nothing_in_a_strangers_folder_is_run(cluster, tmp_path):
    out, trace = tmp_path / ODD, tmp_path / "trace"
    run_in_process("smoke", out, "compute.executor=slurm", until="")
    (out / ".notecontrast").touch()
    for name in ("submitit", "cloudpickle", "numpy", "papermill", "sitecustomize"):
        (out / f"{name}.py").write_text(f"open({str(trace)!r}, 'w')")
    for folder in (out / "logs" / "slurm", out / "logs" / "slurm" / "earlier"):
        folder.mkdir(parents=True)
        for name in ("101_submitted.pkl", "101_0_result.pkl"):
            (folder / name).write_bytes(pickle.dumps(LeavesATrace(trace)))
    notebook = nbformat.read(profiles.BUNDLE / "notebooks" / "00_overview.ipynb", 4)
    notebook.cells[2:] = [
        nbformat.v4.new_code_cell("from nclib.errors import *\nraise UserError('its words')")
    ]
    (tmp_path / "mine").mkdir()
    nbformat.write(notebook, tmp_path / "mine" / "00_overview.ipynb")

    command = [Path(sys.executable).with_name("notecontrast"), "run", "params.yaml", "--until=00"]
    variables = os.environ | {profiles.NOTEBOOKS: str(tmp_path / "mine")}
    ended = subprocess.run(command, cwd=out, env=variables, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (1, "notecontrast: 00_overview: its words\n")
    assert not trace.exists()


@pytest.mark.slow
def test_ctrl_c_cancels_a_training_which_saves_and_the_same_command_finishes_it(cluster, tmp_path, capsys):
    settings = ["code_encoder.steps=400", "code_encoder.evaluations=20", "compute.executor=slurm"]
    workbook = run_in_process("smoke", out := tmp_path / ODD, *settings, until="01")
    (out / "notebooks").mkdir()
    for name in ("00_overview", "01_data"):
        (out / "notebooks" / f"{name}.ipynb").touch()
    arguments = ["run", str(out / "params.yaml"), "--until=02"]
    command = [Path(sys.executable).with_name("notecontrast"), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "step 20/400" in line)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in process.communicate()[1] and process.returncode == 130
    assert fake_slurm.states(cluster) == {"101": "CANCELLED by 1000"}
    job = jobs.plan(workbook)["02_code_encoder"]
    wait_for(job.error_file.exists)
    assert saves.records(workbook.code_encoder.folder) and not job.done

    assert main(arguments) == 0 and job.done
    assert "code_encoder: resumed at step" in capsys.readouterr().out
