"""A note as the retriever reads it: short passages of tokens, and spans of whole words within them.

In one long sequence each word's vector is blurred by all the others, so a passage is one item: a
sentence, a list item, a heading or a form line.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nclib.coder.text import assertions, cleaning, layout
from nclib.coder.text.assertions import Parsed
from nclib.coder.text.language import ENGLISH, WORD, Language
from nclib.coder.text.markup import without_markup
from nclib.data.tokens import Tokens
from nclib.models.encoders import AS_PLAIN_TEXT, NoteEncoder
from nclib.models.spans import PASSAGE, Phrases

WIDTHS = (1, 2, 3, 5)  # of a span, in words that carry meaning; "of the" and the like do not count
OVERLAP = 24  # tokens. A sentence longer than a passage is read in overlapping parts.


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
    assertions: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # [spans], in ASSERTIONS
    original: "Reading | None" = None  # if this is its translation
    english: Parsed | None = None  # its text, if that is in English

    def __len__(self) -> int:
        return len(self.passage)

    @property
    def size(self) -> int:
        """Return how many tokens the encoder reads for this note."""
        return sum(map(len, self.passages))

    def rows(self, first: int, end: int) -> slice:
        """Return the rows of the spans that lie in `passages[first:end]`."""
        return slice(*self.passage.searchsorted([first, end]))

    def only(self, passages: np.ndarray) -> "Reading":
        """Keep the spans of these passages, which are given in order."""
        rows = np.isin(self.passage, passages)
        by_span = ("tokens", "word_range", "characters", "is_negated", "assertions")
        kept = {name: getattr(self, name)[rows] for name in by_span}
        kept["passage"] = passages.searchsorted(self.passage[rows])
        return replace(self, passages=[self.passages[number] for number in passages], **kept)


def spans(readings: Sequence[Reading]) -> Phrases:
    """Return the spans of some notes, one note after another, for the span matcher to embed."""
    before = np.cumsum([0, *(len(each.passages) for each in readings)])
    passages = [passage for each in readings for passage in each.passages]
    owner = np.concatenate([each.passage + first for each, first in zip(readings, before, strict=False)])
    return Phrases(passages, owner, np.concatenate([each.tokens for each in readings]))


def sentences(text: str) -> list[str]:
    """Return a note's sentences and other items, or the note itself if it has no word."""
    text = cleaning.spelled_plainly(without_markup(text)).text
    return [text[item.start : item.end] for item in layout.items(text)] or [text]


def meaningful(text: str, language: Language = ENGLISH) -> list[re.Match]:
    """Return the words that carry meaning. A digit does, as in "type 2"; longer numbers are measurements."""
    words = WORD.finditer(text)
    fillers = language.fillers
    return [w for w in words if w[0].lower() not in fillers and not (w[0].isdigit() and len(w[0]) > 1)]


def read(text: str, encoder: NoteEncoder, language: Language = ENGLISH) -> Reading:
    original, start = language.parted(text)
    if start is None:
        return _read(text, encoder, language)
    note = _read(text[start:], encoder, ENGLISH)
    assert note.english
    lined = note.english.lined
    english = note.english._replace(
        lined=lined._replace(starts=lined.starts + start, ends=lined.ends + start)
    )
    characters = note.characters + start
    return replace(note, characters=characters, original=_read(original, encoder, language), english=english)


def _read(text: str, encoder: NoteEncoder, language: Language) -> Reading:
    lined, items, marks = parsed = assertions.parsed(text, language)
    flat = cleaning.on_one_line(lined.text)  # the encoder reads this, and the rules `lined`
    text = flat.text
    if not language.is_english:  # names are in lower case, and multilingual vocabularies are cased
        text = "".join(character.lower()[0] for character in text)
    encoded = encoder.tokenizer(text, return_offsets_mapping=True, **AS_PLAIN_TEXT)
    ids = np.array(encoded.input_ids, int)
    offsets = np.array(encoded.offset_mapping, int).reshape(-1, 2)

    def in_tokens(extents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return offsets[:, 1].searchsorted(extents[:, 0], "right"), offsets[:, 0].searchsorted(extents[:, 1])

    words = meaningful(text, language)
    extents = np.array([word.span() for word in words], int).reshape(-1, 2)
    first_token, end_token = in_tokens(extents)
    end_token = np.minimum(end_token, first_token + OVERLAP)
    item_extents = flat.starts.searchsorted(np.array([item[:2] for item in items], int).reshape(-1, 2))

    passages: list[Tokens] = []
    rows = []
    for start, starts_before, end in _passages(*in_tokens(item_extents)):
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
    in_lined = flat.in_source(np.c_[extents[first, 0], extents[last, 1]])
    characters = lined.in_source(in_lined)
    said = assertions.of_spans(lined.text, marks, in_lined.tolist(), language)
    numbers = np.array([assertions.ASSERTIONS.index(each) for each in said], int)
    lower_case = [word[0].lower() for word in words]
    tokens = np.c_[token_start, token_end]
    is_negated = numbers == assertions.ASSERTIONS.index(assertions.NEGATED)
    word_range = np.c_[first, last + 1]
    english = parsed if language.is_english else None
    return Reading(
        passages, lower_case, passage, tokens, word_range, characters, is_negated, numbers, None, english
    )


def _passages(starts: np.ndarray, ends: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Yield each passage's start, the token before which its spans must begin, and its end."""
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        while end - start > PASSAGE:
            yield start, start + PASSAGE - OVERLAP, start + PASSAGE
            start += PASSAGE - OVERLAP
        yield start, end, end
