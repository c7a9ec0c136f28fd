"""Ctrl-C and SIGTERM, taken alike, and held back where a stop would do harm."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_stop(handler: Callable = signal.default_int_handler) -> Iterator[None]:
    """Send Ctrl-C and SIGTERM to `handler` (by default, KeyboardInterrupt), if this is the main thread."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the block has ended."""
    stops = []
    with on_stop(lambda number, frame: stops.append(number)):
        yield
    if stops:
        raise KeyboardInterrupt
