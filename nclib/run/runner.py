"""`notecontrast run`: find what is left to do, have it run here or on Slurm, and show its progress."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext
from itertools import count

from nclib.errors import UserError
from nclib.params import Params, own_code, profiles
from nclib.run import clean, jobs, kernels, local, locks, pages, quotes, scheduler
from nclib.run.jobs import Job
from nclib.store import migrate, runs
from nclib.store.runs import PROGRESS_LOG, REPLACED, SAVED
from nclib.system import stops, trust
from nclib.workbook import Workbook, notebooks, notices
from nclib.workbook.stage import Stage, restore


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


def _check_jobs(workbook: Workbook, pending: list[Job]) -> None:
    """Refuse a stranger's code, another release's notebooks, and a write over the user's files."""
    for reference in sorted(own_code.references(workbook.params.model_dump(mode="json"))):
        trust.require(reference)
    copies = notebooks.of_another_release(profiles.notebooks())
    needed = {name for job in pending for name in (job.notebook, migrate.RENAMED.get(job.notebook))}
    if any(path.stem in needed for path in copies):
        raise UserError(notebooks.advice(copies))
    for stage in (stage for job in pending for stage in job.stages):
        if not stage.done:
            stage.require_makeable()
        elif stage.folder != stage.home:
            stage.place.require_own()


def _check_machine(workbook: Workbook, pending: list[Job], dry_run: bool) -> None:
    from nclib.run import preflight  # torch takes seconds to import

    compute = workbook.params.compute
    if compute.executor == "local":  # a login node need not have the GPU
        must_exist = not dry_run and any(job.wants_gpu for job in pending)
        print(preflight.device(compute, must_exist), flush=True)
    elif not dry_run:
        from nclib.run import slurm  # a local run need not wait for submitit

        slurm.require_usable(workbook.params)
    for run in (workbook, *workbook.variants.values()):
        if run.source.has_notes:
            preflight.models(run)


def _executor(params: Params, server: kernels.Server | None) -> scheduler.Executor:
    if params.compute.executor == "slurm":
        from nclib.run import slurm  # a local run need not wait for submitit

        return slurm.Cluster(params)
    from nclib.models import devices  # a run with nothing to do need not wait for torch

    return local.Machine(params, devices.gpus(params.compute), server)


def _execute(workbook: Workbook, pending: list[Job], server: kernels.Server | None) -> None:
    """Run the jobs, here or on Slurm, and print their lines of progress as they come."""
    params = workbook.params
    (params.out / PROGRESS_LOG).parent.mkdir(exist_ok=True)
    (params.out / PROGRESS_LOG).touch()
    stopping = stops.on_stop(signal.default_int_handler)  # a second Ctrl-C ends the wait for a save
    with (params.out / PROGRESS_LOG).open(encoding="utf-8") as progress, stopping:
        progress.seek(0, os.SEEK_END)

        def show() -> None:
            print(progress.read(), end="", flush=True)

        try:
            scheduler.run(pending, _executor(params, server), show)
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


def _print_plan(workbook: Workbook, plan: list[Job], restored: list[Job], closed: set[str]) -> None:
    width = max(22, *(len(job.name) + 2 for job in plan))
    for job in plan:
        left = [stage.name for stage in job.stages if not stage.done]
        back = [stage.name for stage in job.stages if stage.folder != stage.home]
        is_done = job.done and job.variant not in closed
        idle = "" if is_done or not job.stages else "(its stages are done; only the notebook is run)"
        state = "done" if is_done else "to run"
        if job in restored and not left:
            state = "restore"
        print(f"{state:<6} {job.name:<{width}}{notices.few(left or back) or idle}".rstrip())
    outgoing = [stage for job in plan for stage in job.stages if stage.manifest and not stage.done]
    if outgoing:
        size = clean.in_words(sum(clean.result(stage.folder, stage.manifest).size for stage in outgoing))
        print(
            "\nThis replaces finished stages. Each stays until its successor is complete, and is then kept."
        )
        print(*(f"  {line}" for line in notices.replacements(outgoing)), f"They take {size}.\n", sep="\n")
    if closed:
        print("The data is closed now, so the executed notebooks and pages that quoted it are made again.")
    if summary := clean.summary(workbook.params.out):
        print(summary, flush=True)
    for line in workbook.notices():
        print(line, flush=True)


def _unstyled(saved: bytes) -> bytes:
    """Return saved params without their section `style`, a change in which replaces no result."""
    return re.sub(rb"(?m)^style:.*\n(?: .*\n)*", b"", saved)


def _save_params(params: Params) -> None:
    """Write the run's params, and keep those that they replace, so that a user can go back to them."""
    path, kept = params.out / SAVED, params.out / REPLACED / "previous.yaml"
    previous = path.read_bytes() if path.exists() else None
    profiles.save(params, path)
    if previous and _unstyled(previous) != _unstyled(path.read_bytes()):
        kept.parent.mkdir(exist_ok=True)
        if kept.exists():
            numbered = (kept.with_stem(f"previous_{number}") for number in count(1))
            kept.rename(next(each for each in numbered if not each.exists()))
        kept.write_bytes(previous)


def _has_other_marks(workbook: Workbook) -> bool:
    """Say whether the results' CSV files mark other rows as older code than those that are so now."""
    if not (workbook.has("results") and workbook.results.manifest):
        return False
    marked = [tuple(row) for row in workbook.results.facts.get("older_code", [])]
    if not (marked or workbook.of_older_code()):
        return False
    from nclib.report import variants  # it takes seconds to import

    return marked != variants.Comparison(variants.entries(workbook)).older_rows


def run(
    params: Params,
    until: str | None = None,
    dry_run: bool = False,
    again: Sequence[str] = (),
    card: str | None = None,
) -> None:
    """Run every job that is not done, up to the notebook `until`, and write the report."""
    if (params.out / runs.SHARED).exists():
        from nclib.run import share  # it needs the plotting libraries

        print(f"{params.out} is a shared copy, so it is only drawn again.")
        pages.print_outcome(share.redraw(params, dry_run))
        return
    # The server imports while the plan is made. macOS's own libraries do not survive a fork.
    forks = params.compute.executor == "local" and not dry_run and sys.platform == "linux"
    with closing(kernels.Server()) if forks else nullcontext() as server:
        # A run is always of the base with all its variants.
        _run(params.model_copy(update={"variant": None}), until, dry_run, again, card, server)


def _run(
    params: Params,
    until: str | None,
    dry_run: bool,
    again: Sequence[str],
    card: str | None,
    server: kernels.Server | None,
) -> None:
    runs.require_usable(params.out)
    workbook = Workbook(params)
    params = workbook.params
    closed = quotes.closed(workbook)
    redone = [stage for name in again for stage in _named(workbook, name)]
    for stage in redone:
        stage.plan_redo()
    plan = _up_to(list(jobs.plan(workbook).values()), until)
    if any(stage.kind == "results" for job in plan for stage in job.stages) and _has_other_marks(workbook):
        workbook.results.plan_redo()
        redone.append(workbook.results)
    # A job with a restored stage trains nothing, but its executed notebook must show that result.
    restored = [job for job in plan if any(stage.folder != stage.home and stage.done for stage in job.stages)]
    pending = [job for job in plan if job in restored or job.variant in closed or not job.done]
    if pending:
        _check_jobs(workbook, pending)
        _check_machine(workbook, pending, dry_run)
    elif server:
        server.close()
    if workbook.left_out:
        print(workbook.left_out)
    _print_plan(workbook, plan, restored, closed)
    if unfinished := [stage for job in plan for stage in job.stages if not stage.done]:
        from nclib.run import disk, estimates  # they need torch

        print(disk.in_words(workbook, unfinished), flush=True)
        if dry_run:
            print(estimates.in_words(workbook, unfinished, card), end="")
    if dry_run:
        return
    runs.claim(params.out)
    with locks.holding(params.out):
        quotes.update(workbook)
        _save_params(params)
        workbook.store_description()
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
        pages.write(workbook)
    pages.print_outcome(workbook)
