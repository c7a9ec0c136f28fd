"""Lines of progress, and warnings. Modules log them, and whoever runs a module says where they go."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

Report = Callable[[str], None]
COUNT = 15  # the level of a loop's count, which is shown only after a silence
SECONDS_BETWEEN_COUNTS = 10

_log = logging.getLogger("nclib")
_Item = TypeVar("_Item")


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def silent(line: str) -> None:
    """Report nothing."""


class _Lines(logging.Handler):
    def __init__(self, report: Report, warn: Report) -> None:
        super().__init__()
        self._report = report
        self._warn = warn
        self._shown = monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._warn(f"warning: {record.getMessage()}")
        elif record.levelno > COUNT or monotonic() - self._shown >= SECONDS_BETWEEN_COUNTS:
            self._report(record.getMessage())
            self._shown = monotonic()


@contextmanager
def sent_to(report: Report, warn: Report | None = None) -> Iterator[None]:
    """Give every line of the block to `report` and to nothing else. Warnings go to `warn`, if given."""
    with _handled_by(_Lines(report, warn or report)):
        yield


def each_sent_to(report: Report, items: Iterator[_Item]) -> Iterator[_Item]:
    """Yield a generator's items. Its lines go to `report`, and those of its consumer do not."""
    lines = _Lines(report, report)
    while True:
        with _handled_by(lines):
            try:
                item = next(items)
            except StopIteration:
                return
        yield item


@contextmanager
def only_warnings() -> Iterator[None]:
    with _from_level(logging.WARNING):
        yield


@contextmanager
def _handled_by(handler: logging.Handler) -> Iterator[None]:
    handlers = _log.handlers
    propagate = _log.propagate
    _log.handlers = [handler]
    _log.propagate = False
    try:
        with _from_level(COUNT):
            yield
    finally:
        _log.handlers = handlers
        _log.propagate = propagate


@contextmanager
def _from_level(level: int) -> Iterator[None]:
    before = _log.level
    _log.setLevel(level)
    try:
        yield
    finally:
        _log.setLevel(before)
