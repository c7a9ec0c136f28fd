"""The library under the NoteContrast notebooks. docs/code.md is its map, and docs/reference.md its API."""

from typing import Any

from nclib import compat

compat.install()


def __getattr__(name: str) -> Any:
    """Import `NoteContrast` only when it is asked for, since torch takes seconds."""
    if name != "NoteContrast":
        raise AttributeError(f"module 'nclib' has no attribute {name!r}")
    from nclib.embedding import NoteContrast

    return NoteContrast
