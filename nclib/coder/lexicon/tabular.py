"""The newest tabular list and the lexicon, as sets of words. `building` makes them, and they ship made."""

import json
import lzma
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from nclib.coder import lexicon
from nclib.coder.lexicon.words import Words

RECORD = lexicon.FOLDER / "tabular.json.xz"
Name = frozenset[str]
Ranges = list[tuple[str, str]]  # the first and the last code of each, or what they begin with
NO_CODE = ""  # of a decoy: a phrase such as "stroke volume", which only hides the name in it

# What a note need not say: what is absent, left open or presumed, and the nonessential words in brackets.
_UNSAID = re.compile(
    r"\([^)]*\)|\[[^]]*\]|\bwithout\b[^,]*|\bwith or\b|\buncomplicated\b|\bnot intractable\b|^activity,"
    r"|\bcurrent injury\b|\bnot elsewhere classified\b|\b(?:site )?not specified\b[^,]*"
    r"|\bunspecified (?:whether|as to)\b[^,]*|\b(?:site|stage|type) unspecified\b"
    r"|\bunspecified (?:site|part|type|side|severity|degree|depth|level|stage|trimester|cause|etiology"
    r"|laterality|location|behavior|morphology|duration|time|vessel|place)s?\b"
    r"|\b(?:displaced|closed)(?= (?:[\w']+ ){0,3}fracture)"
)
_CODE = r"[A-Z]\d[\dA-Z](?:\.[\dA-Z]+)?"
_RANGE = re.compile(rf"({_CODE})\.?(?:-+({_CODE}))?")


@dataclass(frozen=True)
class Stem:
    """A billable code, without any seventh character."""

    code: str
    claims: Name  # the words of its title that a note has to say
    names: list[Name]
    commonness: int  # from 0, for a code that the lexicon lacks, to 3
    is_vague: bool  # its title says "unspecified"
    sevenths: dict[str, Name]  # each whole code, and what its seventh character claims


@dataclass(frozen=True)
class Tabular:
    edition: str
    words: Words
    stems: dict[str, Stem]
    codes: dict[Name, str]  # by name
    excluded: dict[str, Ranges]  # by the code that has the note, which holds for all below it too
    added: dict[str, Ranges]  # from "code first", "code also" and "use additional code"

    def excludes1(self, code: str, other: str) -> bool:
        return _is_noted(self.excluded, code, other)

    def goes_with(self, code: str, other: str) -> bool:
        return _is_noted(self.added, code, other)

    def stem(self, code: str) -> Stem:
        return self.stems[stem_of(code)]

    def is_billable(self, code: str) -> bool:
        stem = self.stems.get(stem_of(code))
        return bool(stem and code in (stem.sevenths or [stem.code]))

    @cached_property
    def categories(self) -> dict[str, list[Stem]]:
        found: dict[str, list[Stem]] = {}
        for stem in self.stems.values():
            found.setdefault(stem.code[:3], []).append(stem)
        return found


def stem_of(code: str) -> str:
    """Return W19 for W19.XXXA. A code of fewer than seven characters is its own stem."""
    return code if len(code) < 8 else re.sub(r"\.?X*$", "", code[:7])


def is_within(code: str, ranges: Ranges) -> bool:
    return any(first <= code and code[: len(last)] <= last for first, last in ranges)


def _is_noted(notes: dict[str, Ranges], code: str, other: str) -> bool:
    """Say whether the notes of a code, or of one of its ancestors, list the other."""
    return any(is_within(other, notes[code[:end]]) for end in range(3, len(code) + 1) if code[:end] in notes)


def ranges(text: str) -> Ranges:
    """Return the codes in a text such as "J45.-, I21.0-I21.4"."""
    return [(first, last or first) for first, last in _RANGE.findall(text)]


def said(title: str) -> str:
    """Return a title or an inclusion term without what a note need not say."""
    return " ".join(_UNSAID.sub("", title.lower()).split())


def write(record: dict[str, Any]) -> None:
    RECORD.write_bytes(lzma.compress(json.dumps(record).encode()))


def stored() -> dict[str, Any]:
    return json.loads(lzma.decompress(RECORD.read_bytes()))


@cache
def load() -> Tabular:
    record = stored()

    def name(words: str) -> Name:
        return frozenset(words.split())

    stems = {}
    for code, claims, names, commonness, is_vague, sevenths in record["stems"]:
        claimed = {whole: name(words) for whole, words in sevenths.items()}
        stems[code] = Stem(code, name(claims), list(map(name, names)), commonness, is_vague, claimed)
    codes = {name(words): code for words, code in record["codes"].items()}
    return Tabular(
        record["edition"], Words(record["medical"]), stems, codes, record["excludes1"], record["goes_with"]
    )
