"""Past the paper: a retriever that matches a note's spans to the codes' names, and the finished coder."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from nclib.errors import UserError

MATCHER = "matcher"  # the span matcher's stage, in its folder's name and in its checkpoint
MOST_CODES = 2000  # for one note
MOST_CHARACTERS = 500_000  # of a note. MIMIC-III's longest has 56,000.
_NOTES_AT_ONCE = 16

_Note = TypeVar("_Note")


def in_batches(notes: Iterable[_Note]) -> Iterator[list[_Note]]:
    rest = iter(notes)
    while batch := list(islice(rest, _NOTES_AT_ONCE)):
        yield batch


def require_top(top: int | None) -> None:
    if top is not None and not 1 <= top <= MOST_CODES:
        raise UserError(f"top: expected 1 to {MOST_CODES:,} codes, got {top}")
