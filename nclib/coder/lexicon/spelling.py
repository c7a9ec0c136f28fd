"""One spelling for each word: American, singular, and without a slip of the keyboard."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache

from spellchecker import SpellChecker

_BRITISH = [
    ("[ao]e", "e"),
    ("our", "or"),
    ("(?<=[bt])re(?=s?$)", "er"),
    ("is(?=e|ing|ation)", "iz"),
    ("ph", "f"),
]
_PLURALS = [("s", ""), ("ies", "y"), ("es", ""), ("es", "is")]
_MENDED_LENGTHS = range(5, 26)  # a shorter word is one slip from too many others


@cache
def _english() -> SpellChecker:
    return SpellChecker()


def is_english(word: str) -> bool:
    return word in _english()


class Speller:
    def __init__(self, medical: Mapping[str, int]) -> None:
        """`medical` has every word of a name, and how many of the lexicon's names have it."""
        self.medical = medical
        self.plain = lru_cache(2**16)(self._plain)
        self._by_letters = defaultdict(list)
        for word in filter(medical.get, medical):
            self._by_letters[_letters(word)].append(word)

    def _plain(self, word: str) -> str:
        """Return the one spelling of a word in lower case."""
        singular = self._singular(self._american(word))
        if (
            singular in self.medical
            or len(word) not in _MENDED_LENGTHS
            or not word.isalpha()
            or is_english(word)
        ):
            return singular
        meant = {each: len(each) for each in self._near(word)}
        if word.endswith("s"):
            meant |= {each: len(each) + 1 for each in self._near(word[:-1])}
        # The commonest slip is a letter left out, so the longest word comes first.
        return self._singular(
            max(sorted(meant), key=lambda each: (meant[each], self.medical[each]), default=word)
        )

    def _american(self, word: str) -> str:
        respelled = word
        for british, american in _BRITISH if len(word) > 5 else ():  # "four" and "poem" are no such words
            respelled = re.sub(british, american, respelled)
            if respelled in self.medical or respelled.removesuffix("s") in self.medical:
                return respelled
        return word

    def _singular(self, word: str) -> str:
        if len(word) < 4 or word.endswith(("ss", "us", "is")):
            return word
        singulars = [word.removesuffix(ending) + own for ending, own in _PLURALS if word.endswith(ending)]
        known = [*filter(self.medical.__contains__, singulars), *filter(is_english, singulars)]
        return known[0] if known else word

    def _near(self, word: str) -> list[str]:
        """Return the lexicon's words that are one slip away, or else have the same letters out of order."""
        near = [each for each in _english().edit_distance_1(word) if self.medical.get(each)]
        return near or [
            each for each in self._by_letters.get(_letters(word), ()) if abs(len(each) - len(word)) < 2
        ]


def _letters(word: str) -> tuple[str, frozenset[str]]:
    return word[0], frozenset(word)
