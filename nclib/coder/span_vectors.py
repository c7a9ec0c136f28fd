"""Notes' spans as vectors, a bounded number at a time: short notes together, and a long one in parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from nclib.coder import reading
from nclib.coder.matcher import SpanMatcher
from nclib.coder.reading import Reading
from nclib.models.packing import chunks
from nclib.models.spans import Phrases

MOST_SPANS = 8192  # of a note that is embedded at once, which is about 3,500 words


@dataclass(frozen=True)
class SpanVectors:
    matcher: SpanMatcher
    note: Reading
    at_once: Tensor | None  # [spans, width], unless the note is long: its parts are embedded at each use

    def __iter__(self) -> Iterator[tuple[slice, Tensor]]:
        """Yield each part's rows among the note's spans, and their vectors. A part is whole passages."""
        note = self.note
        if self.at_once is not None:
            yield slice(0, len(note)), self.at_once
            return
        firsts = [*np.unique(note.passage[::MOST_SPANS]).tolist(), len(note.passages)]
        for first, end in pairwise(firsts):
            rows = note.rows(first, end)
            phrases = Phrases(note.passages[first:end], note.passage[rows] - first, note.tokens[rows])
            yield rows, self.matcher.embed(phrases)

    def joined(self) -> Tensor:
        """Return [spans, width], whatever the note's length."""
        return torch.cat([vectors for _, vectors in self])


def each(matcher: SpanMatcher, notes: Sequence[Reading]) -> Iterator[SpanVectors]:
    """Yield every note's vectors, in order. Each note must have at least one span."""
    room = max(MOST_SPANS, matcher.encoder.compute.token_budget)
    sizes = [room if len(note) > MOST_SPANS else len(note) for note in notes]  # so a long note goes alone
    for places in chunks(sizes, room, int, shortest_first=False):
        batch = [notes[place] for place in places]
        if len(batch[0]) > MOST_SPANS:
            yield SpanVectors(matcher, batch[0], None)
            continue
        vectors = matcher.embed(reading.spans(batch)).split(list(map(len, batch)))
        yield from (SpanVectors(matcher, note, own) for note, own in zip(batch, vectors, strict=True))
