"""Evidence for a model that points to none: the words that its own encoder finds most like a code's name."""

from collections.abc import Sequence

import torch

from nclib.coder import reading, span_vectors
from nclib.coder.catalogue import as_name
from nclib.coder.matcher import SpanMatcher
from nclib.coder.note_coder import Span
from nclib.coder.text.assertions import ASSERTIONS
from nclib.models.encoders import NoteEncoder


def nearest_words(
    encoder: NoteEncoder, note: reading.Reading, titles: Sequence[str]
) -> list[tuple[list[Span], str]]:
    """Return each title's best span, and what the note asserts of it. The note must have a span."""
    if not titles:
        return []
    matcher = SpanMatcher(encoder)
    names = matcher.embed_names(list(map(as_name, titles)))
    [spans] = span_vectors.each(matcher, [note])
    best = torch.cat([vectors @ names.T for _, vectors in spans]).argmax(0).tolist()
    return [([Span(*note.characters[span].tolist())], ASSERTIONS[note.assertions[span]]) for span in best]
