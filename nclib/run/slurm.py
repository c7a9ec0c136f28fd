"""A run's jobs on a cluster, submitted to Slurm by submitit."""

import os
import secrets
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from typing import Any

from submitit import SlurmExecutor, SlurmJob
from submitit.core.utils import FailedJobError, FailedSubmissionError
from submitit.slurm.slurm import SlurmInfoWatcher

from nclib.errors import UserError
from nclib.params import Compute, Params
from nclib.run import jobs, launch
from nclib.run.jobs import Job
from nclib.system import stops

POLL_SECONDS = 30  # between calls of sacct, at the most; it is asked sooner after a submission
LATENCY_SECONDS = 60  # until a shared file system shows what a job has written
SAVE_SECONDS = 90  # before its time limit a job is told to stop, or a tenth of the limit if that is less
_EXITED = ("COMPLETED", "FAILED")
_KILLED = ("CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "DEADLINE")


def require_usable(params: Params) -> None:
    for program in ("sbatch", "srun", "sacct", "scancel"):
        if not shutil.which(program):
            raise UserError(f"compute.executor: slurm needs {program}, which is not on this machine")
    asked = subprocess.run(["sacct", "--noheader", "-o", "JobID"], capture_output=True, text=True)
    if asked.returncode:  # no job would ever be seen to end
        raise UserError(f"compute.executor: slurm needs sacct, which says: {' '.join(asked.stderr.split())}")
    if any(character in str(params.out) for character in "%\\\n"):
        raise UserError(f"{params.out}: Slurm takes % and \\ in a path as patterns; give another --out")


def resources(job: Job, compute: Compute) -> dict[str, Any]:
    """Return what a job asks for, by the names of sbatch's options."""
    slurm = compute.slurm
    asked: dict[str, Any] = {
        "nodes": 1,
        "ntasks_per_node": 1,  # torchrun starts the ranks
        "cpus_per_task": slurm.cpus,
        "mem": f"{slurm.memory_gb}G",
        "time": slurm.minutes,
        "partition": slurm.partition,
        "account": slurm.account,
        "constraint": slurm.constraint,
        "qos": slurm.qos,
    }
    gpus = slurm.gpus
    if gpus is None:
        gpus = 0 if compute.device == "cpu" else compute.processes
    if gpus and job.wants_gpu:
        asked["gres"] = f"gpu:{slurm.gpu_model}:{gpus}" if slurm.gpu_model else f"gpu:{gpus}"
    return {name: value for name, value in asked.items() if value is not None}


class _Watcher(SlurmInfoWatcher):
    def is_done(self, job_id: str, mode: str = "standard") -> bool:
        """submitit's own takes a suspended job for ended, and waits for ever for a preempted one."""
        return self.get_state(job_id, mode).startswith(_EXITED + _KILLED)


def _executed_at(job: Job) -> int | None:
    return job.executed.stat().st_mtime_ns if job.executed.exists() else None


@dataclass
class _Submitted:
    job: Job
    handle: SlurmJob
    executed_before: int | None
    exited_at: float | None = None

    def awaits_files(self) -> bool:
        """Say whether the notebook or the error of a job that has exited may still be on its way."""
        self.exited_at = self.exited_at or time.monotonic()
        has_come = self.job.error_file.exists() or _executed_at(self.job) != self.executed_before
        return not has_come and time.monotonic() - self.exited_at < LATENCY_SECONDS

    def error(self, state: str) -> UserError | None:
        name = self.job.name
        if state == "COMPLETED":
            return None
        if state == "OUT_OF_MEMORY":
            return UserError(f"{name} ran out of memory; raise compute.slurm.memory_gb")
        failure = jobs.failure(self.job, f"{name} ended as {state}; see {self.handle.paths.stdout}")
        # A job that heeds the signal before its limit exits by itself, which Slurm records as FAILED.
        if state == "TIMEOUT" or (state == "FAILED" and str(failure).startswith(f"{name} was stopped")):
            return UserError(f"{name} reached compute.slurm.minutes; the same command resumes")
        return failure


class Cluster:
    keeps_going = True  # one seed's failure need not cost the others their place in the queue

    def __init__(self, params: Params) -> None:
        self.capacity = params.compute.slurm.jobs
        self._params = params
        # A job loads the pickle that bears its id, so the folder must be one that nobody can have filled.
        name = f"{time.strftime('%Y-%m-%d_%H%M%S')}_{secrets.token_hex(4)}"
        self._folder = params.out / "logs" / "slurm" / name
        self._folder.mkdir(mode=0o755, parents=True)
        self._watcher = _Watcher(POLL_SECONDS)
        self._submitted: dict[str, _Submitted] = {}
        self._refused: dict[str, UserError | None] = {}

    def start(self, job: Job, is_alone: bool) -> None:
        compute = self._params.compute
        executor = SlurmExecutor(self._folder)
        executor.update_parameters(
            job_name=job.name,
            setup=[f"export {name}={shlex.quote(value)}" for name, value in launch.environment().items()],
            stderr_to_stdout=True,
            wckey=None,  # a cluster that tracks these would refuse submitit's own
            srun_args=[f"--cpus-per-task={compute.slurm.cpus}"],  # Slurm 22.05's srun does not inherit it
            additional_parameters={
                "chdir": job.out,
                "signal": f"TERM@{min(SAVE_SECONDS, compute.slurm.minutes * 60 // 10)}",
            },
            **resources(job, compute),
        )
        job.error_file.unlink(missing_ok=True)
        executed_before = _executed_at(job)
        command = launch.command(job, compute)
        with stops.uninterrupted():  # a job that is submitted must be noted, so that a stop can cancel it
            try:
                # submitit's process ignores SIGTERM, so the job's, which saves on it, takes its place.
                handle: Any = executor.submit(os.execv, command[0], command)
            except (FailedJobError, FailedSubmissionError) as error:
                self._refused[job.name] = UserError(f"{job.name}: {' '.join(str(error).split())}")
            else:
                self._submitted[job.name] = _Submitted(job, handle, executed_before)
                self._watcher.register_job(handle.job_id)

    def ended(self, seconds: float) -> dict[str, UserError | None]:
        """A job's outcome comes from sacct and its error file. No pickle is read here."""
        time.sleep(seconds)
        outcomes, self._refused = self._refused, {}
        for name, submitted in list(self._submitted.items()):
            if not self._watcher.is_done(submitted.handle.job_id):
                continue
            state = self._watcher.get_state(submitted.handle.job_id, "cache").split()[0]
            if state not in _EXITED or not submitted.awaits_files():
                outcomes[name] = self._submitted.pop(name).error(state)
        return outcomes

    def close(self) -> None:
        """Cancel the jobs. Slurm sends each a SIGTERM, and gives it some time to save."""
        with stops.uninterrupted():
            for submitted in self._submitted.values():
                submitted.handle.cancel(check=False)
