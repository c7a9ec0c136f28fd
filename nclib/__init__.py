"""The library under the NoteContrast notebooks. docs/code.md is its map, and docs/reference.md its API."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Import `NoteContrast` and `assertion` only when they are asked for, since torch takes seconds."""
    if name == "assertion":
        from nclib.coder.text.assertions import assertion

        return assertion
    if name != "NoteContrast":
        raise AttributeError(f"module 'nclib' has no attribute {name!r}")
    from nclib.embed.embedding import NoteContrast

    return NoteContrast
