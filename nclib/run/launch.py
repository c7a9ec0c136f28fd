"""A job as a process of its own: its command and its variables."""

import sys

from nclib.params import Compute, profiles
from nclib.run.jobs import Job


def environment() -> dict[str, str]:
    """Return a job's variables. It starts in the run's folder, from which Python must import nothing."""
    return {profiles.NOTEBOOKS: str(profiles.notebooks()), "PYTHONSAFEPATH": "1"}


def has_ranks(job: Job, compute: Compute) -> bool:
    return job.trains and compute.processes > 1


def command(job: Job, compute: Compute) -> list[str]:
    """Return the job's command. Each rank runs its own papermill: a kernel that uses CUDA cannot fork."""
    python = [sys.executable]
    if has_ranks(job, compute):
        python += ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
        python += ["--nproc-per-node", str(compute.processes)]
    return [*python, "-m", "nclib.run.jobs", "params.yaml", job.name, str(profiles.notebooks())]
