"""Lines of progress from long loops."""

from collections.abc import Callable
from time import monotonic

Report = Callable[[str], None]


def silent(line: str) -> None:
    """Report nothing."""


def only_warnings(report: Report) -> Report:
    """Return a function that passes on the warnings, and no line of progress."""
    return lambda line: report(line) if line.startswith("warning") else None


def throttled(report: Report | None, seconds: float) -> Report:
    """Return a function that passes a line to `report` at most once in so many seconds."""
    due = monotonic() + seconds

    def pass_on(line: str) -> None:
        nonlocal due
        if report and monotonic() > due:
            report(line)
            due = monotonic() + seconds

    return pass_on
