"""One job is one notebook, for one variant and for one seed where it takes one, executed by papermill."""

import errno
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from nclib.errors import DISK_FULL, OUT_OF_MEMORY, UserError
from nclib.params import profiles
from nclib.store import migrate, runs
from nclib.store.runs import VARIANTS
from nclib.system import parallel, stops
from nclib.workbook import Workbook
from nclib.workbook.description import Run
from nclib.workbook.stage import Stage

OVERVIEW, DATA = "00_overview", "01_data"
PER_SEED = ("07_finetune", "07a_other_heads")
WATCH_STDIN = "NOTECONTRAST_WATCH_STDIN"


@dataclass(frozen=True)
class Job:
    name: str
    notebook: str
    seed: int | None
    stages: tuple[Stage, ...]
    out: Path
    variant: str = ""
    after: tuple[Stage, ...] = ()  # what must be done first, besides the inputs of its stages

    @property
    def executed(self) -> Path:
        return self.out / "notebooks" / f"{self.name}.ipynb"

    @property
    def error_file(self) -> Path:
        return self.out / "logs" / f"{self.name}.error"

    @property
    def trains(self) -> bool:
        return any(stage.trains for stage in self.stages)

    @property
    def wants_gpu(self) -> bool:
        return any(stage.trains or stage.reads_notes for stage in self.stages)

    @property
    def done(self) -> bool:
        names = self.name, migrate.executed_as(self.name)
        has_run = any(self.executed.with_stem(name).exists() for name in names)
        return has_run and all(stage.done for stage in self.stages)


def _job_name(stage: Stage) -> str:
    name = f"{stage.notebook}_seed_{stage.seed}" if stage.notebook in PER_SEED else stage.notebook
    return f"{name}@{stage.variant}" if stage.variant else name


def plan(run: Run) -> dict[str, Job]:
    grouped: dict[str, list[Stage]] = {}
    for stage in run.stages():
        grouped.setdefault(_job_name(stage), []).append(stage)
    jobs = {OVERVIEW: Job(OVERVIEW, OVERVIEW, None, (), run.params.out)}
    for name, stages in grouped.items():
        notebook, variant = stages[0].notebook, stages[0].variant
        own = run.variants.get(variant, run).own
        after = [stage for stage in own if stage.notebook == DATA]  # the audit is among them
        if notebook in PER_SEED:
            seed = stages[0].seed
        else:  # a variant's notebook would make any stage of the base's that is not done yet
            seed = None
            after += [stage for stage in own if stage.notebook == notebook]
        jobs[name] = Job(name, notebook, seed, tuple(stages), run.params.out, variant, tuple(after))
    return jobs


def needs(job: Job) -> list[str]:
    """Return the names of the jobs to run first."""
    first = [*job.after, *(need for stage in job.stages for need in stage.needs)]
    return sorted(set(map(_job_name, first)) - {job.name})


def _literal(path: Path) -> str:
    """Escape a path's braces, because papermill takes it as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _cause(name: str, message: str) -> str | None:
    """Explain an exception without quoting note text, or return None if users cannot cure it."""
    if name == UserError.__name__:
        return message
    if name.endswith("MemoryError") or "DefaultCPUAllocator" in message:
        return OUT_OF_MEMORY
    if any(os.strerror(number) in message for number in (errno.ENOSPC, errno.EDQUOT)):
        return DISK_FULL
    return None


def failure(job: Job, otherwise: str) -> UserError:
    """Return the error that a job in another process has left, or else `otherwise`."""
    if job.error_file.exists() and (message := job.error_file.read_text(encoding="utf-8")):
        return UserError(message)
    if shutil.disk_usage(job.out).free < 2**20:  # then the job could not say so
        return UserError(DISK_FULL)
    return UserError(otherwise)


def _kernel_manager(fork: Callable[[list[str]], Any] | None) -> type:
    # As with papermill, a run with nothing to do need not wait for these.
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_client.provisioning import LocalProvisioner

    class Forking(LocalProvisioner):
        async def launch_kernel(self, cmd: list[str], **_: Any) -> Any:
            assert fork
            self.process = kernel = fork(cmd[cmd.index("-f") :])
            self.pid = self.pgid = kernel.pid
            return self.connection_info

    class OwnInterpreter(AsyncKernelManager):
        """A manager that ignores registered kernels, so that ipykernel's built-in one runs: this Python."""

        def __init__(self, **options: object) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
            if fork:
                self.provisioner = Forking(kernel_spec=self.kernel_spec, parent=self)

    return OwnInterpreter


def execute(
    job: Job, params_path: Path, notebooks: Path, fork: Callable[[list[str]], Any] | None = None
) -> None:
    """Run the job's notebook in a kernel of its own, which is new or, given `fork`, comes from that."""
    import papermill  # a run with nothing to do need not wait for it
    from nbclient.exceptions import DeadKernelError

    rank = parallel.rank()
    runs.claim(job.out)
    name = f"{job.name}.rank_{rank}" if rank else job.name
    running = job.out / "logs" / f"{name}.ipynb"
    for folder in (running.parent, job.executed.parent):
        folder.mkdir(parents=True, exist_ok=True)
    if job.variant:
        params_path = params_path.parent / VARIANTS / job.variant / params_path.name
    parameters: dict[str, Any] = {"params_path": str(params_path)}
    if job.seed is not None:
        parameters["seed"] = job.seed
    try:
        papermill.execute_notebook(
            _literal(profiles.notebook_file(job.notebook, notebooks)),
            _literal(running),
            parameters,
            kernel_name="python3",
            kernel_manager_class=_kernel_manager(fork),
            progress_bar=False,
            extra_arguments=["--InteractiveShellApp.ignore_cwd=True"],
        )
    except papermill.PapermillExecutionError as error:
        if cause := _cause(error.ename, error.evalue):
            raise UserError(f"{job.name}: {cause}") from None
        raise UserError(f"{job.name} stopped on {error.ename}; the traceback is in {running}") from None
    except DeadKernelError:
        advice = "if memory ran out, lower compute.token_budget"
        raise UserError(f"{job.name}: the kernel died; {advice}") from None
    except OSError as error:
        raise UserError(f"{job.name}: {_cause('OSError', str(error)) or error}") from None
    for stage in job.stages:
        stage.locate()  # as the kernel has left it
        stage.require()
    if rank:
        running.unlink()
    else:
        running.replace(job.executed)


def _stop_with_the_runner() -> None:
    """Stop this job when stdin closes. The runner holds its other end, so it closes however that ends."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _main(params_path: Path, name: str, notebooks: Path) -> None:
    workbook = Workbook.open(params_path)
    job = plan(workbook)[name]
    stopped = threading.Event()

    def stop_kernel(*_: object) -> None:
        """Stop the kernel, which signals miss in its separate process group. Training saves first."""
        stopped.set()
        if not (kernels := psutil.Process().children()):
            sys.exit(1)
        for kernel in kernels:
            kernel.terminate()

    try:
        with stops.on_stop(stop_kernel):
            if os.getenv(WATCH_STDIN):
                threading.Thread(target=_stop_with_the_runner, daemon=True).start()
            execute(job, params_path.resolve(), notebooks)
    except UserError as error:
        message = f"{job.name} was stopped; the same command resumes" if stopped.is_set() else str(error)
        if not job.error_file.exists():  # the first rank to fail knows why
            job.error_file.write_text(message, encoding="utf-8")
        sys.exit(message)


if __name__ == "__main__":  # as `launch.command` has it
    _main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
