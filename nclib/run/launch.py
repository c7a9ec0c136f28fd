"""A job as a process of its own: its command, and what it asks of Slurm."""

import re
import shlex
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
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    torchrun += ["--nproc-per-node", str(compute.processes)]
    is_parallel = has_ranks(job, compute)
    arguments = ["params.yaml", job.name, str(profiles.notebooks())]
    return [sys.executable, *(torchrun if is_parallel else []), "-m", "nclib.run.jobs", *arguments]


def resources(job: Job, compute: Compute) -> dict[str, int | str]:
    if compute.executor == "local":
        return {}
    slurm = compute.slurm
    gpus = slurm.gpus if slurm.gpus is not None else 0 if compute.device == "cpu" else compute.processes
    asked = {
        "nodes": 1,
        "mem_mb": slurm.memory_gb * 1024,
        "runtime": slurm.minutes,
        "slurm_partition": slurm.partition,
        "slurm_account": slurm.account,
        "constraint": slurm.constraint,
        "qos": slurm.qos,
    }
    if gpus and job.wants_gpu:
        cards = ":".join(filter(None, [slurm.gpu_model, str(gpus)]))
        if re.fullmatch(r"[\w.:]+", cards, re.ASCII):
            asked["gres"] = f"gpu:{cards}"
        else:  # snakemake's executor refuses other names as a gres, such as nvidia_a100-sxm4-80gb
            asked["slurm_extra"] = shlex.quote(f"--gpus-per-node={cards}")
    return {name: value for name, value in asked.items() if value is not None}
