"""A language as lists of words: its fillers, and the cues that make a finding other than affirmed."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import yaml

from nclib.errors import UserError
from nclib.params import TRANSLATION, Wording

WORD = re.compile(r"[^\W_](?:[^\W_]|[\u0300-\u036f])*")  # an accent may be a character of its own
_TRANSLATION = re.compile(re.escape(TRANSLATION), re.IGNORECASE)
_LEAST_FILLERS = 0.03  # of the words of a long text in the language. In prose they are a third.
_LONG = 150  # words
_JUDGED = 20_000  # characters


@cache
def _shipped() -> dict[str, Wording]:
    lists = yaml.safe_load(Path(__file__).with_name("languages.yaml").read_bytes())
    return {code: Wording(**words) for code, words in lists.items()}


def folded(text: str) -> str:
    """Return the text in lower case and without accents, at the same length."""
    return text.lower() if text.isascii() else "".join(map(_folded, text))


@cache
def _folded(character: str) -> str:
    return unicodedata.normalize("NFD", character.lower())[0]


@dataclass(frozen=True)
class Language:
    code: str
    wording: Wording
    is_translated: bool = False  # a note comes with its translation, which the span matcher reads

    @classmethod
    def of(cls, code: str, own: Wording | None = None, is_translated: bool = False) -> Self:
        """Return a language's shipped lists, with those that the user has set in their place."""
        changed = own.model_dump(exclude_none=True) if own else {}
        if code == "en" and (cues := sorted(changed.keys() - {"fillers"})):
            raise UserError(
                f"wording.{cues[0]}: English is read by rules; set data.language, or only fillers"
            )
        wording = _shipped().get(code, Wording()).model_copy(update=changed)
        if wording.fillers is None or (code != "en" and wording.negation is None):
            raise UserError(
                f"data.language: only {' and '.join(_shipped())} ship with their words; for {code}, "
                "set wording.fillers and wording.negation"
            )
        return cls(code, wording, is_translated)

    @property
    def is_english(self) -> bool:
        return self.code == "en"

    @cached_property
    def fillers(self) -> frozenset[str]:
        return frozenset(word.lower() for word in self.wording.fillers or ())

    def parted(self, text: str) -> tuple[str, int | None]:
        """Return a note without its translation, and where that begins if this language has one."""
        if not self.is_translated:
            return text, None
        if len(lines := list(_TRANSLATION.finditer(text))) != 1:
            raise UserError(
                f"the note must be followed by one line {TRANSLATION} and its English translation"
            )
        return text[: lines[0].start()], lines[0].end()

    def doubts(self, text: str) -> bool:
        """Say whether a text seems to be in another language, by how many of its words are fillers."""
        words = [
            word.lower()
            for word in WORD.findall(self.parted(text)[0][:_JUDGED])
            if len(word) > 1 and word.isalpha()
        ]
        own = sum(word in self.fillers for word in words)
        others = (self.of(code).fillers for code in _shipped() if code != self.code)
        most = max(sum(word in fillers for word in words) for fillers in others)
        if most > 2 * own + 2:
            return True
        return len(words) >= _LONG and own < _LEAST_FILLERS * len(words)

    @cached_property
    def _cues(self) -> re.Pattern[str]:
        """Match any cue or scope end in folded text. The longest wins, so `not_cues` hide those in them."""
        words = sorted(self._kinds, key=len, reverse=True)
        return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, words))})(?!\w)|[;:()]")

    @cached_property
    def _kinds(self) -> dict[str, str]:
        lists = self.wording.model_dump(exclude={"fillers"}, exclude_none=True)
        return {" ".join(folded(word).split()): kind for kind, words in lists.items() for word in words}

    def scopes(self, words: str) -> Iterator[tuple[int, int, str]]:
        """Yield the start and end of what each cue of a squeezed item governs, and the key of its list."""
        found = [(cue, self._kinds.get(cue[0], "scope_ends")) for cue in self._cues.finditer(folded(words))]
        # "Denies: fever" goes on past its colon.
        found = [pair for at, pair in enumerate(found) if not _is_lead_in(found[max(0, at - 1)], pair[0])]
        for at, (cue, kind) in enumerate(found):
            if kind == "negation_after":
                before = found[at - 1][0].end() if at else 0
                yield max(before, words.rfind(",", before, cue.start()) + 1), cue.start(), kind
            elif kind == "family":
                yield cue.start(), len(words), kind
            elif kind not in ("not_cues", "scope_ends"):
                yield cue.end(), found[at + 1][0].start() if at + 1 < len(found) else len(words), kind

    def qualifiers(self) -> re.Pattern[str]:
        """Match the language's "without", and the space after it."""
        words: Iterable[str] = ["without", "w/o"] if self.is_english else self.wording.without or ()
        return re.compile(rf"\b(?:{'|'.join(map(re.escape, words)) or '(?!)'})\s*+", re.IGNORECASE)


def _is_lead_in(before: tuple[re.Match[str], str], cue: re.Match[str]) -> bool:
    return cue[0] == ":" and before[0].end() == cue.start() and before[1] != "negation_after"


ENGLISH = Language.of("en")
