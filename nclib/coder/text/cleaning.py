"""`data.cleaning`'s steps in Python, by its patterns, keeping track of where each character came from."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from nclib.data.cleaning import INVISIBLE, ODD, REPLACEMENTS, SPACE
from nclib.data.cleaning import PLACEHOLDER as _PLACEHOLDER

# Group 1 is a placeholder. The other alternative steps over an unclosed one, which keeps a search linear.
PLACEHOLDER = re.compile(rf"({_PLACEHOLDER})|\[\*\*[^\]]*")
_INVISIBLE = re.compile(INVISIBLE)
_ODD = re.compile(ODD)
_REPLACEMENTS = str.maketrans(REPLACEMENTS)
_SPACES = [ord(space) for space in SPACE]
_BEYOND_ASCII = re.compile(r"[\0-\x7f]?[^\0-\x7f]+")  # with the letter that an accent may belong to
_MOST_ACCENTS = 30  # on a letter, as in Unicode's stream-safe text. Python sorts them in quadratic time.


class Traced(NamedTuple):
    """A text, and for each of its characters the stretch of the source that it stands for."""

    text: str
    starts: np.ndarray  # [characters]
    ends: np.ndarray  # [characters]

    @classmethod
    def of(cls, source: str) -> Self:
        starts = np.arange(len(source))
        return cls(source, starts, starts + 1)

    def in_source(self, spans: np.ndarray) -> np.ndarray:
        """Turn [spans, 2] starts and ends in this text into the source's. No span may be empty."""
        return np.c_[self.starts[spans[:, 0]], self.ends[spans[:, 1] - 1]]


def cleaned(text: str) -> str:
    """Return the text as `cohort.clean` leaves it."""
    return on_one_line(spelled_plainly(text).text).text


def spelled_plainly(text: str) -> Traced:
    """Drop invisible characters, replace ligatures and full-width letters, and join accents to letters."""
    traced = Traced.of(text)
    if text.isascii() or not (_ODD.search(text) or any(map(_is_accent, set(text)))):
        return traced
    visible, starts, ends = _without(traced, (found.span() for found in _INVISIBLE.finditer(text)))
    widths = [len(REPLACEMENTS.get(character, character)) for character in visible]
    return _composed(Traced(visible.translate(_REPLACEMENTS), starts.repeat(widths), ends.repeat(widths)))


def on_one_line(text: str) -> Traced:
    """Delete the placeholders, and leave one space between words."""
    placeholders = (found.span() for found in PLACEHOLDER.finditer(text) if found[1])
    text, starts, ends = _without(Traced.of(text), placeholders)
    points = _code_points(text)
    is_space = np.isin(points, _SPACES)
    is_kept = ~is_space
    is_kept[1:] |= ~is_space[:-1]  # the first space after a word
    kept = np.flatnonzero(is_kept)
    if len(kept) and is_space[kept[-1]]:
        kept = kept[:-1]
    spaces = kept[is_space[kept]]
    starts[spaces] = ends[spaces - 1]  # a space stands for its whole gap, with any placeholder in it
    return Traced(_text(np.where(is_space, ord(" "), points)[kept]), starts[kept], ends[kept])


def _is_accent(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _text(code_points: np.ndarray) -> str:
    return code_points.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _without(traced: Traced, spans: Iterable[tuple[int, int]]) -> Traced:
    is_kept = np.ones(len(traced.text), bool)
    for start, end in spans:
        is_kept[start:end] = False
    return Traced(_text(_code_points(traced.text)[is_kept]), traced.starts[is_kept], traced.ends[is_kept])


def _composed(traced: Traced) -> Traced:
    """Return the text in Unicode's form NFC. A composed letter stands for its letter and its accents."""
    text = traced.text
    if unicodedata.is_normalized("NFC", text):
        return traced
    parts = []
    firsts: list[int] = []  # for each new character, the first and the last old one that it stands for
    lasts: list[int] = []
    done = 0
    for start, end in _letters(text):
        letter = _nfc(text[start:end])
        if letter != text[start:end]:
            parts += [text[done:start], letter]
            firsts += [*range(done, start), *[start] * len(letter)]
            lasts += [*range(done, start), *[end - 1] * len(letter)]
            done = end
    parts.append(text[done:])
    rest = range(done, len(text))
    return Traced("".join(parts), traced.starts[[*firsts, *rest]], traced.ends[[*lasts, *rest]])


def _letters(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each letter with its accents, except in stretches of ASCII."""
    for run in _BEYOND_ASCII.finditer(text):
        start = run.start()
        for at in range(start + 1, run.end()):
            if at - start > _MOST_ACCENTS or not _continues(text[start:at], text[at]):
                yield start, at
                start = at
        yield start, run.end()


def _continues(letter: str, character: str) -> bool:
    """Say whether a character belongs to the letter before it, as an accent or a Korean vowel does."""
    if unicodedata.combining(unicodedata.normalize("NFD", character)[0]):
        return True
    return _nfc(letter + character) != _nfc(letter) + _nfc(character)


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)
