"""A note as the retriever reads it: short passages of tokens, and spans of whole words within them.

In one long sequence each word's vector is blurred by all the others, so a passage is about a sentence.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from nclib.coder import negation
from nclib.data.tokens import Tokens
from nclib.models.encoders import AS_PLAIN_TEXT, NoteEncoder
from nclib.models.spans import PASSAGE, Phrases

WIDTHS = (1, 2, 3, 5)  # of a span, in words that carry meaning; "of the" and the like do not count
OVERLAP = 24  # tokens. A sentence longer than a passage is read in overlapping parts.
SHORTEST_SENTENCE = 4  # tokens. "E." and "1." join the next one.

_GAP = re.compile(r"(?:[^\S\x1c-\x1f]|\[\*\*[^\]]*\*\*\])+")  # white space and MIMIC's placeholders
_PLACEHOLDER = re.compile(r"\[\*\*[^\]]*\*\*\]")
_SENTENCE_END = re.compile(r"[.!?;] ")
_WORD = re.compile(r"[^\W_]+")
_FILLERS = frozenset(
    """a about after also an and any are as at be been before being both but by did due during for from had
    has have he her his however in into is it its no nor not of on or s she since so than that the their
    there these they this those to was we were when where which who with without""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Reading:
    """The arrays have a row for each span. Spans are in the order of their passages."""

    passages: list[Tokens]
    words: list[str]  # those that carry meaning, in lower case
    passage: np.ndarray  # [spans]
    tokens: np.ndarray  # [spans, 2]: start and end in its passage, counted from CLS
    word_range: np.ndarray  # [spans, 2]: start and end in `words`
    characters: np.ndarray  # [spans, 2]: start and end in the text as it was given
    is_negated: np.ndarray  # [spans]

    def __len__(self) -> int:
        return len(self.passage)

    @property
    def size(self) -> int:
        """Return how many tokens the encoder reads for this note."""
        return sum(map(len, self.passages))


def spans(readings: Sequence[Reading]) -> Phrases:
    """Return the spans of some notes, one note after another, for the span matcher to embed."""
    before = np.cumsum([0, *(len(each.passages) for each in readings)])
    passages = [passage for each in readings for passage in each.passages]
    owner = np.concatenate([each.passage + first for each, first in zip(readings, before, strict=False)])
    return Phrases(passages, owner, np.concatenate([each.tokens for each in readings]))


def cleaned(text: str) -> tuple[str, np.ndarray]:
    """Return the text as `cohort.clean` leaves it, and each remaining character's index in the original."""
    is_kept, is_space = np.ones(len(text), bool), np.zeros(len(text), bool)
    for gap in _GAP.finditer(text):
        is_kept[gap.start() : gap.end()] = False
        if gap.start() and gap.end() < len(text) and _PLACEHOLDER.sub("", gap[0]):
            is_kept[gap.start()] = is_space[gap.start()] = True
    places = np.flatnonzero(is_kept)
    return "".join(" " if is_space[place] else text[place] for place in places.tolist()), places


def sentences(text: str) -> list[str]:
    starts = [0, *(end.end() for end in _SENTENCE_END.finditer(text))]
    return [text[start:end] for start, end in pairwise([*starts, len(text)])]


def meaningful(text: str) -> list[re.Match]:
    """Return the words that carry meaning. A digit does, as in "type 2"; longer numbers are measurements."""
    words = _WORD.finditer(text)
    return [w for w in words if w[0].lower() not in _FILLERS and not (w[0].isdigit() and len(w[0]) > 1)]


def read(text: str, encoder: NoteEncoder) -> Reading:
    text, places = cleaned(text)
    encoded = encoder.tokenizer(text, return_offsets_mapping=True, **AS_PLAIN_TEXT)
    ids, offsets = np.array(encoded.input_ids, int), np.array(encoded.offset_mapping, int).reshape(-1, 2)
    words = meaningful(text)
    extents = np.array([word.span() for word in words], int).reshape(-1, 2)
    first_token = offsets[:, 1].searchsorted(extents[:, 0], "right")
    end_token = np.minimum(offsets[:, 0].searchsorted(extents[:, 1]), first_token + OVERLAP)

    is_negated = np.zeros(len(text), bool)
    sentence_starts = [0, *accumulate(map(len, sentences(text)[:-1]))]
    for start, end in pairwise([*sentence_starts, len(text)]):
        for low, high in negation.negated(text[start:end]):
            is_negated[start + low : start + high] = True

    passages: list[Tokens] = []
    rows = []
    sentence_tokens = offsets[:, 1].searchsorted(sentence_starts, "right")
    for start, starts_before, end in _passages(sentence_tokens, len(ids)):
        span_rows = [
            (len(passages), first, last, first_token[first] - start + 1, end_token[last] - start + 1)
            for first in range(*first_token.searchsorted([start, starts_before]))
            for last in (first + width - 1 for width in WIDTHS)
            if last < len(words) and first_token[first] < end_token[last] <= end
        ]
        if span_rows:
            passages.append(encoder.frame(ids[start:end]))
            rows += span_rows
    passage, first, last, token_start, token_end = np.array(rows, int).reshape(-1, 5).T
    begins, ends = extents[first, 0], extents[last, 1]
    # "Diabetes without complications" is a finding, but "smoker, no diabetes" must not carry one in.
    withouts = np.array([found.start() for found in re.finditer(r"(?i)\bwithout\b", text)], int)
    is_qualified = withouts.searchsorted(begins) < withouts.searchsorted(ends)
    return Reading(
        passages,
        [word[0].lower() for word in words],
        passage,
        np.c_[token_start, token_end],
        np.c_[first, last + 1],
        np.c_[places[begins], places[ends - 1] + 1],
        is_negated[begins] | (is_negated[ends - 1] & ~is_qualified),
    )


def _passages(sentence_starts: np.ndarray, length: int) -> list[tuple[int, int, int]]:
    """Return each passage's start, the token before which its spans must begin, and its end."""
    passages, start = [], 0
    for end in [*sentence_starts[1:].tolist(), length]:
        if end - start < SHORTEST_SENTENCE and end < length:
            continue
        while end - start > PASSAGE:
            passages.append((start, start + PASSAGE - OVERLAP, start + PASSAGE))
            start += PASSAGE - OVERLAP
        passages.append((start, end, end))
        start = end
    return passages
