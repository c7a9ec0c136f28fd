"""Ctrl-C and SIGTERM, taken alike, and held back where a stop would do harm."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any


def _interrupt(*_: object) -> None:
    """Raise KeyboardInterrupt, unless one is being dealt with: a job often gets the same stop twice."""
    if not isinstance(sys.exception(), KeyboardInterrupt):
        raise KeyboardInterrupt


@contextmanager
def handling(handler: Any, *numbers: int) -> Iterator[None]:
    """Send these signals to `handler` inside the block, if this is the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


def on_stop(handler: Callable = _interrupt) -> AbstractContextManager[None]:
    """Send Ctrl-C and SIGTERM to `handler`, which by default raises KeyboardInterrupt."""
    return handling(handler, signal.SIGINT, signal.SIGTERM)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block has ended."""
    stops = []
    with on_stop(lambda number, frame: stops.append(number)):
        yield
    if stops:
        raise KeyboardInterrupt
