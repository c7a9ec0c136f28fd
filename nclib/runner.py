"""`notecontrast run`: find what is left to do, hand it to snakemake, and show its progress."""

import os
import subprocess
import sys
import time
from pathlib import Path

from filelock import FileLock, Timeout

from nclib import jobs, profiles
from nclib.errors import UserError
from nclib.jobs import Job
from nclib.params import Params
from nclib.workbook import Workbook


def _up_to(plan: list[Job], until: str | None) -> list[Job]:
    """`until` is a notebook's name, its number, or its name without the number."""
    if until is None:
        return plan
    for job in plan:
        if until in (job.notebook, *job.notebook.split("_", 1)):
            return [earlier for earlier in plan if earlier.notebook <= job.notebook]
    names = ", ".join(dict.fromkeys(job.notebook for job in plan))
    raise UserError(f"--until {until}: no such stage ({names})")


def _check_models(params: Params) -> None:
    from nclib import backbones, encoders  # torch takes seconds to import

    encoders.pick_device(params.compute)
    backbones.load_config(params.backbone)


def _snakemake(workbook: Workbook, pending: list[Job]) -> None:
    out = workbook.params.out
    targets = [str(job.executed.relative_to(out)) for job in pending]
    # The manifests have decided what is to run, so snakemake keeps no records or locks of its own.
    command = [sys.executable, "-m", "snakemake", *targets, "--force", "--rerun-triggers", "mtime"]
    command += [
        "--snakefile",
        str(Path(__file__).with_name("Snakefile")),
        "--cores",
        os.getenv("OMP_NUM_THREADS", "all"),
    ]
    command += ["--nolock", "--drop-metadata", "--rerun-incomplete", "--scheduler", "greedy"]
    for job in pending:
        job.error_file.unlink(missing_ok=True)
    workbook.progress_log.touch()
    log_path = out / "logs" / "snakemake.log"
    with log_path.open("wb") as log, workbook.progress_log.open(encoding="utf-8") as progress:
        progress.seek(0, os.SEEK_END)
        with subprocess.Popen(command, cwd=out, stdout=log, stderr=log) as process:
            while process.poll() is None:
                time.sleep(0.2)
                print(progress.read(), end="", flush=True)
        print(progress.read(), end="")
    if process.returncode:
        errors = [job.error_file.read_text(encoding="utf-8") for job in pending if job.error_file.exists()]
        raise UserError(errors[0] if errors else f"snakemake stopped; see {log_path}")


def run(params: Params, until: str | None = None, dry_run: bool = False) -> None:
    workbook = Workbook(params)
    plan = _up_to(list(jobs.plan(workbook).values()), until)
    pending = [job for job in plan if not job.done]
    if pending:
        _check_models(params)
    for job in plan:
        left = ", ".join(stage.name for stage in job.stages if not stage.done)
        print(f"{'to run' if job in pending else 'done':<7}{job.name:<22}{left}".rstrip(), flush=True)
    if dry_run:
        return
    (params.out / "logs").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(params.out / "logs" / "run.lock", timeout=0):
            profiles.save(params, params.out / "params.yaml")
            if pending:
                _snakemake(workbook, pending)
    except Timeout:
        raise UserError(f"another run is writing to {params.out}") from None
    if workbook.results.done:
        print("\n" + (workbook.results.folder / "table.md").read_text(encoding="utf-8"))
        print(f"Results: {workbook.results.folder / 'metrics.csv'}")
    if workbook.embeddings.done:
        print(f"Figure 2: {workbook.embeddings.folder / 'figure2.png'}")
    print(f"Executed notebooks: {params.out / 'notebooks'}")
