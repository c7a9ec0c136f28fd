"""`notecontrast run`: find what is left to do, have it run here or on Slurm, and show its progress."""

import os
import re
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext

from filelock import FileLock, Timeout

from nclib.errors import UserError
from nclib.params import Params, profiles
from nclib.run import estimates, jobs, kernels, local, slurm
from nclib.run.jobs import Job
from nclib.stages import Stage, restore
from nclib.system import stops
from nclib.system.slots import REPLACED
from nclib.workbook import Workbook, notices


def _names_of(notebook: str) -> tuple[str, ...]:
    """Return what a user may call a notebook: its name, its number, or its name without the number."""
    return notebook, *notebook.split("_", 1)


def _up_to(plan: list[Job], until: str | None) -> list[Job]:
    """Return the jobs up to the notebook `until`."""
    if until is None:
        return plan
    if places := [place for place, job in enumerate(plan) if until in _names_of(job.notebook)]:
        return plan[: places[-1] + 1]
    names = ", ".join(dict.fromkeys(job.notebook for job in plan))
    raise UserError(f"--until {until}: no such stage ({names})")


def _check_machine(workbook: Workbook, pending: list[Job], dry_run: bool) -> None:
    from nclib.models import backbones, devices  # torch takes seconds to import
    from nclib.run import preflight

    params = workbook.params
    if params.compute.executor == "local":  # a login node need not have the GPU
        must_exist = not dry_run and any(job.wants_gpu for job in pending)
        print(devices.in_words(params.compute, must_exist), flush=True)
    elif not dry_run and not shutil.which("sbatch"):
        raise UserError("compute.executor: slurm needs sbatch, which is not on this machine")
    for each in (each for each in (workbook, *workbook.variants.values()) if each.has_notes):
        backbones.load_config(each.params.backbone)
        preflight.own_code(each)


def _execute(workbook: Workbook, pending: list[Job], server: kernels.Server | None) -> None:
    """Run the jobs, here or on Slurm, and print their lines of progress as they come."""
    from nclib.models import devices

    params = workbook.params
    workbook.progress_log.touch()
    stopping = stops.on_stop(signal.default_int_handler)  # a second Ctrl-C ends the wait for a save
    with workbook.progress_log.open(encoding="utf-8") as progress, stopping:
        progress.seek(0, os.SEEK_END)

        def show() -> None:
            print(progress.read(), end="", flush=True)

        try:
            if params.compute.executor == "slurm":
                slurm.run(params, pending, show)
            else:
                local.run(
                    params, pending, local.lanes(params.compute, devices.gpus(params.compute)), server, show
                )
        finally:
            show()


def _named(workbook: Workbook, name: str) -> list[Stage]:
    """Return the stages that `--again` means: those of that name, or else of that notebook."""
    stages = list(workbook.stages())
    found = [stage for stage in stages if name in (stage.name, stage.label)]
    found = found or [stage for stage in stages if name in _names_of(stage.notebook)]
    if not found:
        raise UserError(f"--again {name}: no such notebook or stage; --dry-run lists them")
    return found


def _print_plan(workbook: Workbook, plan: list[Job], restored: list[Job]) -> None:
    width = max(22, *(len(job.name) + 2 for job in plan))
    for job in plan:
        left = [stage.name for stage in job.stages if not stage.done]
        back = [stage.name for stage in job.stages if stage.folder != stage.home]
        idle = "" if job.done or not job.stages else "(its stages are done; only the notebook is run)"
        state = "to run" if left else "restore" if job in restored else "done" if job.done else "to run"
        print(f"{state:<6} {job.name:<{width}}{notices.few(left or back) or idle}".rstrip())
    if lines := list(notices.replacements([stage for job in plan for stage in job.stages])):
        print(
            "\nThis replaces finished stages. Each stays until its successor is complete, and is then kept:"
        )
        print(*(f"  {line}" for line in lines), "", sep="\n")
    print(*(f"{line}\n" for line in workbook.notices()), sep="", end="", flush=True)


def _unstyled(saved: bytes) -> bytes:
    """Return saved params without their section `style`, a change in which replaces no result."""
    return re.sub(rb"(?m)^style:.*\n(?: .*\n)*", b"", saved)


def _save_params(params: Params) -> None:
    """Write the run's params, and keep those that they replace, so that a user can go back to them."""
    path = params.out / profiles.SAVED
    previous = path.read_bytes() if path.exists() else None
    profiles.save(params, path)
    if previous and _unstyled(previous) != _unstyled(path.read_bytes()):
        (params.out / REPLACED).mkdir(exist_ok=True)
        (params.out / REPLACED / "previous.yaml").write_bytes(previous)


def run(params: Params, until: str | None = None, dry_run: bool = False, again: Sequence[str] = ()) -> None:
    """Run every job that is not done, up to the notebook `until`, and write the report."""
    # The server imports while the plan is made. macOS's own libraries do not survive a fork.
    forks = params.compute.executor == "local" and not dry_run and sys.platform == "linux"
    with closing(kernels.Server()) if forks else nullcontext() as server:
        # A run is always of the base with all its variants.
        _run(params.model_copy(update={"variant": None}), until, dry_run, again, server)


def _run(
    params: Params, until: str | None, dry_run: bool, again: Sequence[str], server: kernels.Server | None
) -> None:
    workbook = Workbook(params)
    redone = [stage for name in again for stage in _named(workbook, name)]
    for stage in redone:
        stage.is_to_redo, stage.folder = True, stage.home
    plan = _up_to(list(jobs.plan(workbook).values()), until)
    # A job with a restored stage trains nothing, but its executed notebook must show that result.
    restored = [job for job in plan if any(stage.folder != stage.home and stage.done for stage in job.stages)]
    pending = [job for job in plan if job in restored or not job.done]
    if pending:
        _check_machine(workbook, pending, dry_run)
    elif server:
        server.close()
    if workbook.left_out:
        print(workbook.left_out)
    _print_plan(workbook, plan, restored)
    if unfinished := [stage for job in plan for stage in job.stages if not stage.done]:
        from nclib.run import disk  # it needs torch

        print(disk.in_words(workbook, unfinished), flush=True)
    if dry_run:
        print(estimates.in_words(workbook, unfinished), end="")
        return
    from nclib.show import report  # a dry run need not wait for the plotting libraries

    (params.out / "logs").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(params.out / "logs" / "run.lock", timeout=0):
            _save_params(params)
            for stage in redone:
                stage.redo()
            for job in restored:
                job.executed.unlink(missing_ok=True)
            restore(stage for job in plan for stage in job.stages)
            if pending:
                _execute(workbook, pending, server)
                workbook = Workbook(params)  # a new result can make an older one of a later stage right again
                restore(
                    stage for job in _up_to(list(jobs.plan(workbook).values()), until) for stage in job.stages
                )
            report_path = report.write(workbook)
    except Timeout:
        raise UserError(f"another run is writing to {params.out}") from None
    if workbook.results.done:
        print("\n" + (workbook.results.folder / "table.md").read_text(encoding="utf-8"))
        print(f"Results: {workbook.results.folder / 'metrics.csv'}")
        if workbook.variants:
            plot = workbook.results.folder / "figures" / f"variants.{params.style.formats[0]}"
            print(f"The variants' plot: {plot}")
    if workbook.coder.done:
        print(f"Coder: {workbook.coder.folder}")
    elif workbook.retriever.is_planned and not workbook.retriever.matches_spans:
        print("No coder: that needs retriever.method=spans, and no retriever.candidates_path.")
    print(f"Executed notebooks: {params.out / 'notebooks'}")
    print(f"Report: {report_path}")
