"""A run's jobs on this machine: one after another or, with several GPUs, side by side."""

import logging
import os
import subprocess
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import cycle, islice

from nclib.errors import UserError
from nclib.params import Compute, Params, profiles
from nclib.run import jobs, launch
from nclib.run.jobs import Job
from nclib.run.kernels import Server
from nclib.store.runs import SAVED
from nclib.system import parallel
from nclib.workbook import Workbook

VISIBLE = "CUDA_VISIBLE_DEVICES"
LOG = "kernels.log"


def _cores() -> int:
    return int(os.getenv("OMP_NUM_THREADS") or parallel.cores())


def _threads(cores: int, ranks: int) -> dict[str, str]:
    each = str(max(1, cores // ranks))
    return {"OMP_NUM_THREADS": each, "NUMBA_NUM_THREADS": each, parallel.JOB_CORES: str(cores)}


def environments(compute: Compute, gpus: int) -> list[dict[str, str]]:
    """Return the environment of each job that can run at one time: its part of the cores, and its GPUs."""
    cores = _cores()
    size = compute.processes
    cards = os.getenv(VISIBLE, ",".join(map(str, range(gpus)))).split(",")[:gpus]
    groups = [{VISIBLE: ",".join(cards[start : start + size])} for start in range(0, gpus - size + 1, size)]
    count = min(compute.jobs, cores // size) if compute.jobs else len(groups)
    if count < 2:
        return [{}]
    threads = _threads(cores // count, size)
    return [threads | group for group in islice(cycle(groups or [{}]), count)]


class Machine:
    keeps_going = False  # the user, who is likely to be watching, hears of a failure soon

    def __init__(self, params: Params, gpus: int, server: Server | None) -> None:
        logging.getLogger("papermill").setLevel(logging.CRITICAL)  # what it logs, it also raises
        self._params = params
        self._server = server
        self._free = environments(params.compute, gpus)
        self.capacity = len(self._free)
        self._pool = ThreadPoolExecutor(self.capacity)
        self._running: dict[Future, tuple[str, dict[str, str]]] = {}
        self._watched, self._held = os.pipe()  # a job in a process of its own stops when this closes

    def start(self, job: Job, is_alone: bool) -> None:
        variables = given = self._free.pop(0)
        if is_alone and self.capacity > 1:
            given = variables | _threads(_cores(), self._params.compute.processes)
        future = self._pool.submit(_execute, self._params, job.name, given, self._server, self._watched)
        self._running[future] = job.name, variables

    def ended(self, seconds: float) -> dict[str, UserError | None]:
        outcomes: dict[str, UserError | None] = {}
        for future in wait(self._running, seconds, FIRST_COMPLETED).done:
            name, variables = self._running.pop(future)
            self._free.append(variables)
            try:
                future.result()
            except UserError as error:
                outcomes[name] = error
            else:
                outcomes[name] = None
        return outcomes

    def close(self) -> None:
        os.close(self._held)
        if self._server:
            self._server.close()
        self._pool.shutdown()
        os.close(self._watched)


def _execute(
    params: Params, name: str, variables: dict[str, str], server: Server | None, watched: int
) -> None:
    out = params.out
    job = jobs.plan(Workbook.open(out / SAVED))[name]  # as the jobs before it have left the stages
    log = out / "logs" / LOG
    environment = variables | launch.environment()
    if server and not launch.has_ranks(job, params.compute):
        return jobs.execute(
            job, out / SAVED, profiles.notebooks(), partial(server.fork, out, log, environment)
        )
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
        raise jobs.failure(job, f"{name} stopped; see {log}")
