"""The one loop that starts each job once those that it needs have ended, on this machine or on a cluster."""

from collections.abc import Callable
from contextlib import closing
from typing import Protocol

from nclib.errors import UserError
from nclib.run import jobs
from nclib.run.jobs import Job

TICK_SECONDS = 0.2


class Executor(Protocol):
    capacity: int  # how many jobs it takes at once
    keeps_going: bool  # whether, after a failure, it still takes the jobs that do not need the failed one

    def start(self, job: Job, is_alone: bool) -> None:
        """Start a job. If it `is_alone`, no other can start before it has ended."""

    def ended(self, seconds: float) -> dict[str, UserError | None]:
        """Wait up to so long. Return the jobs that have ended since the last call, each with any error."""

    def close(self) -> None:
        """Stop the jobs that have not ended. One in training saves first."""


def run(pending: list[Job], executor: Executor, tick: Callable[[], None]) -> None:
    """Run the jobs, calling `tick` as they go. If any have failed by the end, raise their errors."""
    waiting = {job.name: job for job in pending}
    needs = {job.name: jobs.needs(job) for job in pending}
    unfinished = set(waiting)  # a failed job stays here, and so holds back those that need it
    running: set[str] = set()
    errors: list[str] = []
    with closing(executor):
        while True:
            if executor.keeps_going or not errors:
                ready = [name for name in waiting if unfinished.isdisjoint(needs[name])]
                is_alone = len(ready) == 1 and not running
                for name in ready[: executor.capacity - len(running)]:
                    executor.start(waiting.pop(name), is_alone)
                    running.add(name)
            if not running:
                break
            for name, error in executor.ended(TICK_SECONDS).items():
                running.remove(name)
                if error:
                    errors.append(str(error))
                else:
                    unfinished.remove(name)
            tick()
    if errors:
        raise UserError("\n".join(dict.fromkeys(errors)))
