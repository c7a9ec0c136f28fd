"""Forked kernels, and jobs side by side. The notebooks are stand-ins that record where and when they ran."""

import json
import subprocess
import sys
from contextlib import closing

import nbformat
import pytest

from nclib.errors import UserError
from nclib.params import Compute, profiles
from nclib.run import jobs, kernels, local, scheduler
from nclib.store import runs
from nclib.workbook import Workbook

RECORD = """
import builtins, json, os, pathlib, time
import numpy as np, threadpoolctl, torch
from nclib.run import jobs
from nclib.system import scratch
from nclib.workbook import Workbook

name = {notebook!r} + (f"_seed_{{seed}}" if seed else "")
found = {{"began": time.time(), "card": os.getenv("CUDA_VISIBLE_DEVICES")}}
pools = [each["num_threads"] for each in threadpoolctl.threadpool_info()]
database = scratch.in_memory().sql("SELECT current_setting('threads')").fetchall()[0][0]
found["threads"] = max(torch.get_num_threads(), database, *pools)
found |= {{"inherits": hasattr(builtins, "left") or "left" in globals(), "drawn": np.random.rand()}}
builtins.left = left = True
pathlib.Path(f"{{name}}.began").touch()
if seed == 13:
    raise KeyError
if seed:  # a seed ends only once a second has begun
    deadline = time.time() + 60
    while len(list(pathlib.Path().glob("07*.began"))) < 2 and time.time() < deadline:
        time.sleep(0.05)
for stage in jobs.plan(Workbook.open(params_path))[name].stages:
    stage.start(), stage.finish()
pathlib.Path(f"{{name}}.json").write_text(json.dumps(found | {{"ended": time.time()}}))
"""


@pytest.mark.parametrize(
    ("visible", "gpus", "processes", "expected"),
    [
        (None, 0, 1, [None]),
        (None, 1, 1, [None]),
        (None, 3, 1, ["0", "1", "2"]),
        ("4,GPU-a1,7,2,5", 5, 2, ["4,GPU-a1", "7,2"]),
        ("0,1,2", 3, 2, [None]),
    ],
)
def test_each_job_has_cards_of_its_own(monkeypatch, visible, gpus, processes, expected):
    if visible:
        monkeypatch.setenv(local.VISIBLE, visible)
    else:
        monkeypatch.delenv(local.VISIBLE)
    assert [
        each.get(local.VISIBLE) for each in local.environments(Compute(processes=processes), gpus)
    ] == expected


@pytest.mark.parametrize(
    ("gpus", "cores", "expected"),
    [
        (0, 1, [{}]),
        (0, 7, [{"OMP_NUM_THREADS": "2"}] * 3),
        (1, 2, [{"OMP_NUM_THREADS": "1", local.VISIBLE: "5"}] * 2),
    ],
)
def test_more_jobs_than_cards_divide_the_cores(monkeypatch, gpus, cores, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", str(cores))
    monkeypatch.setenv(local.VISIBLE, "5")
    kept = ("OMP_NUM_THREADS", local.VISIBLE)
    found = local.environments(Compute(jobs=3), gpus)
    assert [{name: each[name] for name in kept if name in each} for each in found] == expected


@pytest.mark.slow
def test_jobs_run_side_by_side_in_clean_kernels_and_a_failure_starts_no_more(tmp_path, monkeypatch):
    settings = ["seeds=7,11,13", "tasks=top50", "finetune.models=notecontrast_4k", "span_finetune.models=[]"]
    params = profiles.load("smoke", settings, out := tmp_path / "out")
    runs.claim(out)
    (out / "logs").mkdir()
    profiles.save(params, out / "params.yaml")
    plan = jobs.plan(Workbook(params))
    for notebook in {job.notebook for job in plan.values()}:
        cells = [
            nbformat.v4.new_code_cell("params_path = seed = None", metadata={"tags": ["parameters"]}),
            nbformat.v4.new_code_cell(RECORD.format(notebook=notebook)),
        ]
        metadata = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata=metadata), tmp_path / f"{notebook}.ipynb"
        )
    for name, value in {
        profiles.NOTEBOOKS: str(tmp_path),
        local.VISIBLE: "8,9",
        "OMP_NUM_THREADS": "2",
    }.items():
        monkeypatch.setenv(name, value)

    with closing(kernels.Server()) as server, pytest.raises(UserError, match="seed_13 stopped on KeyError"):
        scheduler.run(list(plan.values()), local.Machine(params, 2, server), lambda: None)
    ran = {path.stem: json.loads(path.read_text()) for path in out.glob("*.json")}
    assert "08_results" not in ran and not any(each["inherits"] for each in ran.values())
    assert len({each["drawn"] for each in ran.values()}) == len(ran)
    assert all(ran[need]["ended"] < ran[name]["began"] for name in ran for need in jobs.needs(plan[name]))
    first, second = ran["07_finetune_seed_7"], ran["07_finetune_seed_11"]
    assert max(first["began"], second["began"]) < min(first["ended"], second["ended"])
    assert {first["card"], second["card"]} == {"8", "9"} and first["threads"] == 1
    assert ran["04_contrastive"]["threads"] == 2  # no other job could run beside it


@pytest.mark.slow
def test_the_imports_before_a_fork_leave_cuda_and_pythons_threads_alone():
    code = """
import threading, torch
from nclib.run import kernels
def refuse(): raise SystemExit("an import started CUDA")
torch.cuda._lazy_init = refuse
kernels.preload()
assert threading.active_count() == 1, threading.enumerate()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
