"""One job is one notebook, for one seed where it takes one, executed by papermill."""

import sys
from dataclasses import dataclass
from pathlib import Path

from nclib.errors import UserError
from nclib.profiles import BUNDLE
from nclib.stages import Stage
from nclib.workbook import Workbook

OVERVIEW = "00_overview"
PER_SEED = "07_finetune"


@dataclass(frozen=True)
class Job:
    name: str
    notebook: str
    seed: int | None
    stages: tuple[Stage, ...]
    out: Path

    @property
    def executed(self) -> Path:
        """The one file that snakemake knows of, and so the only one that it may delete."""
        return self.out / "notebooks" / f"{self.name}.ipynb"

    @property
    def error_file(self) -> Path:
        return self.out / "logs" / f"{self.name}.error"

    @property
    def done(self) -> bool:
        return self.executed.exists() and all(stage.done for stage in self.stages)


def _job_name(stage: Stage) -> str:
    return f"{stage.notebook}_seed_{stage.seed}" if stage.notebook == PER_SEED else stage.notebook


def plan(workbook: Workbook) -> dict[str, Job]:
    grouped: dict[str, list[Stage]] = {}
    for stage in workbook.stages():
        grouped.setdefault(_job_name(stage), []).append(stage)
    jobs = {OVERVIEW: Job(OVERVIEW, OVERVIEW, None, (), workbook.params.out)}
    for name, stages in grouped.items():
        notebook = stages[0].notebook
        seed = stages[0].seed if notebook == PER_SEED else None
        jobs[name] = Job(name, notebook, seed, tuple(stages), workbook.params.out)
    return jobs


def needs(job: Job) -> list[str]:
    """Names of the jobs to run first."""
    return sorted({_job_name(need) for stage in job.stages for need in stage.needs} - {job.name})


def _literal(path: Path) -> str:
    """Papermill takes a path as a format string."""
    return str(path).replace("{", "{{").replace("}", "}}")


def execute(job: Job, params_path: Path, notebooks: Path = BUNDLE / "notebooks") -> None:
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient.exceptions import DeadKernelError

    class OwnInterpreter(AsyncKernelManager):
        """Blind to registered kernels, which leaves ipykernel's built-in one: this very Python."""

        def __init__(self, **options: object) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

    running = job.out / "logs" / f"{job.name}.ipynb"
    for folder in (running.parent, job.executed.parent):
        folder.mkdir(parents=True, exist_ok=True)
    parameters = {"params_path": str(params_path)} | ({} if job.seed is None else {"seed": job.seed})
    try:
        papermill.execute_notebook(
            _literal(notebooks / f"{job.notebook}.ipynb"),
            _literal(running),
            parameters,
            kernel_name="python3",
            kernel_manager_class=OwnInterpreter,
            progress_bar=False,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == UserError.__name__:
            raise UserError(f"{job.name}: {error.evalue}") from None
        raise UserError(f"{job.name} stopped on {error.ename}; the traceback is in {running}") from None
    except DeadKernelError:
        raise UserError(
            f"{job.name}: the kernel died; if memory ran out, lower compute.token_budget"
        ) from None
    for stage in job.stages:
        stage.require()
    running.replace(job.executed)


if __name__ == "__main__":  # as the Snakefile calls it: PARAMS_FILE JOB
    _job = plan(Workbook.open(sys.argv[1]))[sys.argv[2]]
    try:
        execute(_job, Path(sys.argv[1]).resolve())
    except UserError as _error:
        _job.error_file.write_text(str(_error), encoding="utf-8")
        sys.exit(1)
