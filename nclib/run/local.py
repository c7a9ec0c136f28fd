"""A run's jobs on this machine: one after another or, with several GPUs, side by side."""

import logging
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import cycle, islice
from typing import IO

from nclib.params import Compute, Params, profiles
from nclib.run import jobs, launch
from nclib.run.jobs import Job
from nclib.run.kernels import Server
from nclib.store.runs import SAVED
from nclib.system import parallel
from nclib.workbook import Workbook

VISIBLE = "CUDA_VISIBLE_DEVICES"
LOG = "kernels.log"


def environments(compute: Compute, gpus: int) -> list[dict[str, str]]:
    """Return the environment of each job that can run at one time: its share of the cores, and its GPUs."""
    cores, size = int(os.getenv("OMP_NUM_THREADS") or parallel.cores()), compute.processes
    cards = os.getenv(VISIBLE, ",".join(map(str, range(gpus)))).split(",")[:gpus]
    groups = [{VISIBLE: ",".join(cards[start : start + size])} for start in range(0, gpus - size + 1, size)]
    if (count := min(compute.jobs, cores // size) if compute.jobs else len(groups)) < 2:
        return [{}]
    threads = {"OMP_NUM_THREADS": str(max(1, cores // count // size))}
    return [threads | group for group in islice(cycle(groups or [{}]), count)]


def _gpus(compute: Compute) -> int:
    from nclib.models import devices  # a run with nothing to do need not wait for torch

    return devices.gpus(compute)


def run(params: Params, pending: list[Job], server: Server | None, tick: Callable) -> None:
    """Run each job once those that it needs have ended. After a failure, start none and raise its error."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # what it logs, it also raises
    waiting, free = list(pending), environments(params.compute, _gpus(params.compute))
    running: dict[Future, tuple[Job, dict[str, str]]] = {}
    ended: list[Future] = []
    stop_ends = os.pipe()  # a job in a process of its own stops when this closes
    with open(stop_ends[0]) as watched, ThreadPoolExecutor(len(free)) as pool, open(stop_ends[1], "w"):
        try:
            while waiting or running:
                unfinished = {job.name for job in [*waiting, *(job for job, _ in running.values())]}
                for job in [job for job in waiting if unfinished.isdisjoint(jobs.needs(job))][: len(free)]:
                    waiting.remove(job)
                    variables = free.pop(0)
                    running[pool.submit(_execute, params, job.name, variables, server, watched)] = (
                        job,
                        variables,
                    )
                for future in wait(running, 0.2, FIRST_COMPLETED).done:
                    free.append(running.pop(future)[1])
                    ended.append(future)
                    if future.exception():
                        waiting.clear()
                tick()
        finally:
            if server:
                server.close()
    for future in ended:
        future.result()


def _execute(
    params: Params, name: str, variables: dict[str, str], server: Server | None, watched: IO
) -> None:
    out, notebooks = params.out, profiles.notebooks()
    job = jobs.plan(Workbook.open(out / SAVED))[name]  # as the jobs before it have left the stages
    log, environment = out / "logs" / LOG, variables | launch.environment()
    if server and not launch.has_ranks(job, params.compute):
        return jobs.execute(job, out / SAVED, notebooks, partial(server.fork, out, log, environment))
    job.error_file.unlink(missing_ok=True)
    with log.open("ab") as output:
        process = subprocess.run(
            launch.command(job, params.compute),
            cwd=out,
            env=os.environ | environment | {jobs.WATCH_STDIN: "1"},
            stdin=watched,
            stdout=output,
            stderr=output,
            start_new_session=True,  # a Ctrl-C would have torchrun kill a rank that is about to save
        )
    if process.returncode:
        raise jobs.failure([job], f"{name} stopped; see {log}")
