"""A note's items as words, with what is asserted of each word and the names and codes that they mention."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from nclib.coder.guidelines import cues, structure
from nclib.coder.guidelines.structure import Placed, Standing
from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.mentions import Finder, Mention
from nclib.coder.lexicon.tabular import Name
from nclib.coder.lexicon.words import Word
from nclib.coder.text import assertions
from nclib.coder.text.assertions import AFFIRMED, Parsed

_TYPED = re.compile(r"[a-z]\d[\da-z]\.?[\da-z]{0,4}")
_MOST_WORDS = 200  # a longer item is read in pieces, so that the work stays linear


class Sentence(NamedTuple):
    placed: Placed
    words: list[Word]
    assertions: list[str]  # of each word
    mentions: list[Mention]


def is_typed(name: Name) -> bool:
    return len(name) == 1 and bool(_TYPED.fullmatch(min(name)))


@cache
def finder() -> Finder:
    return Finder(tabular.load())


def of(note: Parsed) -> list[Sentence]:
    text = note.lined.text
    worded = [piece for placed in structure.placed(note) for piece in _worded(text, placed)]
    said = iter(assertions.of_spans(text, note.marks, [word[1:3] for _, words in worded for word in words]))
    found = []
    for placed, words in worded:
        own = [next(said) for _ in words]
        mentions = [*finder().mentions(words, [each != AFFIRMED for each in own]), *_typed(words, placed)]
        found.append(Sentence(placed, words, own, sorted(mentions, key=lambda each: each.places)))
    return found


def _worded(text: str, placed: Placed) -> Iterator[tuple[Placed, list[Word]]]:
    item = placed.item
    written = text[item.start : item.end]
    is_listed = placed.role == "past" or placed.standing == Standing.LISTED or len(written.split()) == 1
    words = tabular.load().words.of(written, item.start, is_listed or bool(cues.PAST_BEFORE.search(written)))
    if len(words) <= _MOST_WORDS:
        yield placed, words
        return
    for at in range(0, len(words), _MOST_WORDS):
        piece = words[at : at + _MOST_WORDS]
        yield placed._replace(item=item._replace(start=piece[0].start, end=piece[-1].end)), piece


def _typed(words: Sequence[Word], item: Placed) -> Iterator[Mention]:
    """Yield the codes that are written out. Without its dot, a code might be a room or a vertebra."""
    typed = [(at, word.form.upper()) for at, word in enumerate(words) if _TYPED.fullmatch(word.form)]
    among_codes = item.standing == Standing.LISTED or any("." in form for _, form in typed)
    among_codes |= any(word.form in ("icd", "icd10", "code") for word in words)
    for at, form in typed:
        code = form if "." in form or len(form) == 3 else f"{form[:3]}.{form[3:]}"
        is_apart = len(words) == 1 or (at and words[at - 1].part != words[at].part)
        if len(form) == 3 and at and words[at - 1].form in ("room", "bed", "ward", "vitamin"):
            continue
        if (among_codes or (is_apart and len(words) <= 8)) and (billable := _as_billable(code, "." in form)):
            yield Mention(billable, frozenset([words[at].form]), (at,))


def _as_billable(code: str, may_be_retired: bool) -> str | None:
    listed = tabular.load()
    if listed.is_billable(code) or code in listed.stems:
        return code
    below = [stem for stem in listed.categories.get(code[:3], ()) if stem.code.startswith(code)]
    if may_be_retired and below:
        return min(below, key=lambda stem: (len(stem.claims), not stem.is_vague)).code
    return None
