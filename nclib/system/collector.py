"""Start-up without the garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Keep the garbage collector off what is made here for good, now and at exit. It would cost a second."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
