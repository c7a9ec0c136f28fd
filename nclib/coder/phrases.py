"""Evidence as supervision: the phrases that earned a code in training, and how often each does so."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from nclib.coder import reading
from nclib.coder.reading import Reading
from nclib.coder.text.cleaning import cleaned
from nclib.coder.text.language import Language, folded
from nclib.coder.text.markup import without_markup

MOST_WORDS = 8  # that carry meaning. Longer evidence is a sentence, and no name.
SHARED = -1  # the source of a phrase that several notes gave
SIGNALS = ["phrase_rate", "phrase_notes", "free_rate", "phrase_mentions", "scattered_rate", "scattered_notes"]
_UNEARNED = 0.5  # notes added to each count, so that one of one is less than nine of nine
_NEAR = 12  # words within which the words of a scattered phrase stand
_ENDING = re.compile(r"(?<=\w{3})e?s?$")

Key = tuple[str, ...]


class Own(NamedTuple):
    """A training note, which is left out of all that the phrases learned from it."""

    number: int  # among the notes that were counted
    gold: np.ndarray  # in the catalogue


class Mention(NamedTuple):
    """A phrase where it stands in a note."""

    rate: float
    start: int  # in the text as it was given
    end: int
    assertion: int  # in ASSERTIONS


class Rated(NamedTuple):
    """What the phrases in one note say of one code."""

    signals: list[float]  # SIGNALS
    mentions: list[Mention]


UNRATED = Rated([0.0] * len(SIGNALS), [])


@lru_cache(2**16)
def _plain(word: str) -> str:
    return _ENDING.sub("", folded(word), count=1)


def key(text: str, language: Language) -> Key:
    """Return the words that carry meaning, without their case, accents or plural ending."""
    return tuple(_plain(word[0]) for word in reading.meaningful(text, language))


def _words_of(note: str, language: Language) -> Key:
    return key(cleaned(without_markup(language.parted(note)[0])), language)


def _as_written(text: str) -> str:
    return " ".join(text.lower().split())


class _Finder:
    def __init__(self, keys: Iterable[Key]) -> None:
        self.keys = set(keys)
        self._by_word = defaultdict(list)
        for each in self.keys:
            self._by_word[max(each, key=len)].append(each)  # a long word is a rare one

    def verbatim(self, words: Key) -> Iterator[tuple[int, Key]]:
        """Yield each phrase that stands word for word, with its start."""
        for start in range(len(words)):
            for end in range(start + 1, min(start + MOST_WORDS, len(words)) + 1):
                if words[start:end] in self.keys:
                    yield start, words[start:end]

    def scattered(self, words: Key) -> set[Key]:
        """Return the phrases whose words all stand near each other, in any order."""
        found: set[Key] = set()
        for at, word in enumerate(words):
            if phrases := self._by_word.get(word):
                near = set(words[max(0, at - _NEAR) : at + _NEAR + 1])
                found.update(filter(near.issuperset, phrases))
        return found


def counted(
    evidence: pd.DataFrame, texts: Sequence[str], gold: Sequence[set[str]], language: Language
) -> pd.DataFrame:
    """Count how many of the notes have each phrase, and how many of those have its label.

    `evidence` has note (its number), label and phrase. Return a row for each label and distinct phrase:
    label, name, source (the one note that gave it, or SHARED), notes, hits, and those two if scattered.
    """
    given: dict[tuple[str, Key], tuple[str, set[int]]] = {}
    for note, label, phrase in evidence[["note", "label", "phrase"]].itertuples(index=False):
        if label in gold[note] and 0 < len(words := key(phrase, language)) <= MOST_WORDS:
            given.setdefault((label, words), (_as_written(phrase), set()))[1].add(note)
    finder = _Finder(words for _, words in given)
    verbatim = defaultdict(set)
    scattered = defaultdict(set)
    for note, text in enumerate(texts):
        words = _words_of(text, language)
        for _, found in finder.verbatim(words):
            verbatim[found].add(note)
        for found in finder.scattered(words):
            scattered[found].add(note)

    rows = []
    for (label, words), (name, sources) in given.items():
        rows.append([label, name, SHARED if len(sources) > 1 else min(sources)])
        for notes in (verbatim[words], scattered[words]):
            rows[-1] += len(notes), sum(label in gold[note] for note in notes)
    columns = ["label", "name", "source", "notes", "hits", "scattered_notes", "scattered_hits"]
    return pd.DataFrame(rows, columns=columns)


def owners(names: Iterable[str], notes: Iterable[tuple[str, str]], language: Language) -> dict[str, set[str]]:
    """Return, for each phrase, the patients whose notes have it. `notes` are pairs of patient and text.

    It must stand there letter for letter, since its key leaves out numbers and fillers, which it may quote.
    """
    patients: dict[str, set[str]] = {name: set() for name in names}
    spellings = defaultdict(list)
    for name in patients:
        spellings[key(name, language)].append(name)
    finder = _Finder(filter(None, spellings))
    for patient, text in notes:
        written = _as_written(text)
        for words in {words for _, words in finder.verbatim(_words_of(text, language))}:
            for name in spellings[words]:
                if name in written:
                    patients[name].add(patient)
    return patients


class Rates:
    """The signals that `counted` phrases give to a note's codes."""

    def __init__(self, phrases: pd.DataFrame, labels: pd.Index, language: Language) -> None:
        self._rows = defaultdict(list)
        for row in phrases.assign(code=labels.get_indexer(phrases["label"])).itertuples():
            self._rows[key(row.name, language)].append(row)
        self._finder = _Finder(self._rows)

    def of(self, note: Reading, own: Own | None = None) -> dict[int, Rated]:
        """Rate each code that has a phrase in the note, the best first."""
        words = tuple(map(_plain, note.words))
        verbatim = [(at, each) for at, each in self._finder.verbatim(words) if any(self._rates(each, own))]
        reach = np.zeros(len(words) + 1, int)  # the furthest end of a phrase that starts here
        for start, each in verbatim:
            reach[start] = max(reach[start], start + len(each))
        earlier = np.r_[0, np.maximum.accumulate(reach)]
        alone = np.flatnonzero(note.word_range[:, 1] - note.word_range[:, 0] == 1)
        span_of = dict(zip(note.word_range[alone, 0].tolist(), alone.tolist(), strict=True))  # by word

        found: dict[int, Rated] = defaultdict(lambda: Rated([0.0] * len(SIGNALS), []))
        for start, each in verbatim:
            first, last = span_of.get(start), span_of.get(start + len(each) - 1)
            if first is None or last is None or not _in_one_item(note, first, last):
                continue
            # "Pain" in "abdominal pain" is not free: the longer phrase has a code of its own.
            is_free = earlier[start] < start + len(each) == reach[start]
            where = note.characters[first, 0].item(), note.characters[last, 1].item(), note.assertions[first]
            for code, rate, notes in self._rates(each, own):
                row, mentions = found[code]
                mentions.append(Mention(rate, *where))
                row[:2] = max(row[:2], [rate, notes])
                if is_free:
                    row[2] = max(row[2], rate)
                row[3] = np.log1p(len(mentions))
        for each in self._finder.scattered(words):
            for code, rate, notes in self._rates(each, own, "scattered_"):
                found[code].signals[4:] = max(found[code].signals[4:], [rate, notes])
        return dict(sorted(found.items(), key=lambda pair: (pair[1].signals, pair[0]), reverse=True))

    def _rates(self, words: Key, own: Own | None, kind: str = "") -> Iterator[tuple[int, float, float]]:
        """Yield each code of a phrase that a note has, its rate, and the log of the count behind that."""
        for row in self._rows[words]:
            notes = getattr(row, f"{kind}notes")
            hits = getattr(row, f"{kind}hits")
            if own and row.source == own.number:
                continue
            if own:
                notes = notes - 1
                hits = hits - (row.code in own.gold)
            yield row.code, hits / (notes + _UNEARNED), np.log(notes + 2)


def _in_one_item(note: Reading, first: int, last: int) -> bool:
    """Say whether the passage of one span reaches to another. A long item's passages overlap."""
    in_passage = note.word_range[note.rows(note.passage[first], note.passage[first] + 1)]
    return bool(in_passage.max() >= note.word_range[last, 1])
