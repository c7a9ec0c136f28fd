"""A run's jobs on a cluster: snakemake submits them to Slurm, by the rules of the Snakefile."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from nclib.params import Params
from nclib.run import jobs, launch
from nclib.run.jobs import Job


def command(params: Params, pending: list[Job]) -> list[str]:
    slurm, targets = params.compute.slurm, [str(job.executed.relative_to(params.out)) for job in pending]
    # The manifests have decided what is to run, so snakemake keeps no records or locks of its own.
    words = [sys.executable, "-m", "snakemake", *targets, "--force", "--rerun-triggers", "mtime"]
    words += ["--snakefile", str(Path(__file__).with_name("Snakefile")), "--workflow-profile", "none"]
    words += ["--nolock", "--drop-metadata", "--rerun-incomplete", "--scheduler", "greedy"]
    words += ["--executor", "slurm", "--jobs", str(slurm.jobs), "--cores", str(slurm.jobs * slurm.cpus)]
    # One seed's failure need not cost the others their place in the queue.
    return [*words, "--keep-going", "--latency-wait", "60", "--slurm-logdir", "logs/slurm"]


def run(params: Params, pending: list[Job], tick: Callable[[], None]) -> None:
    """Submit the jobs and wait for them. A stop cancels them, and Slurm then lets each one save."""
    for job in pending:
        job.error_file.unlink(missing_ok=True)
    with (log_path := params.out / "logs" / "snakemake.log").open("wb") as log:
        process = subprocess.Popen(
            command(params, pending),
            cwd=params.out,
            env=os.environ | launch.environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # so that it gets one Ctrl-C, from here
        )
        try:
            while process.poll() is None:
                time.sleep(0.2)
                tick()
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
    if process.returncode:
        raise jobs.failure(pending, f"snakemake stopped; see {log_path}")
