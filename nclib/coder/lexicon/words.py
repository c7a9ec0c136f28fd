"""A sentence or a name as the words that are compared: abbreviations in full, and one form of each word."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from nclib.coder import lexicon
from nclib.coder.lexicon.spelling import Speller, is_english
from nclib.coder.text.language import folded

_LETTERS = r"[A-Z]\d[\dA-Z]\.[A-Z][\dA-Z]{0,3}\b|[^\W_]+(?:\.\d\w*)?"  # a typed code, such as E11.9, is one
_TOKEN = re.compile(rf"(?i:secondary to)\b|(?:{_LETTERS})(?:['’]s?(?!\w))?|[,;:()\[\]/+&]|(?<=\s)[-–—](?=\s)")
_JOINTS = {"and", "or", "vs", "versus", "but", *",;:()[]/+&"}  # between the findings of a list
_LINKS = {
    "with",
    "due",
    "secondary to",
    "from",
    "after",
    "following",
    "by",
    "causing",
    "for",
    "without",
    "on",
    *"-–—",
}
_COUNTERS = {"type", "stage", "grade", "class", "degree"}
_NUMERALS = {
    "i": "1",
    "ii": "2",
    "iii": "3",
    "iv": "4",
    "v": "5",
    "one": "1",
    "two": "2",
    "three": "3",
    "four": "4",
}
_NUMERALS |= {"five": "5", "iiia": "3a", "iiib": "3b"}
_COUNTED = {"disease": "stage", "diabetes": "type"}
_ROMAN = re.compile(r"ii|iii[ab]?|iv|v")
_DURATIONS = {"hour", "day", "week", "month", "year"}
_LETTERED = {"hepatitis", "vitamin", "influenza", "group", "type", "hemophilia"}  # "a" after these is a word
_LONGEST_ABBREVIATION = 3  # tokens, as in "n/v" or "a. fib"
_IN_A_LIST = "#list"  # the cue of the sense that is meant among diagnoses


class Word(NamedTuple):
    form: str
    start: int
    end: int
    part: int  # of the sentence. A comma or an "and" begins another.
    phrase: int  # so does a link, such as "with"


class Words:
    def __init__(self, medical: Mapping[str, int]) -> None:
        self.speller = Speller(medical)
        self._same: dict[str, list[str]] = {word: [] for word in ("secondary to", *"-–—")}
        for form, others in lexicon.rows("same_words.tsv"):
            self._same |= dict.fromkeys(others.split(), form.split())
        self._senses = defaultdict(list)
        for short, meaning, cues in lexicon.rows("abbreviations.tsv"):
            self._senses[_squeezed(short)].append((meaning, set(cues.split("|"))))
        self._in_any_case = {short.lower(): short for short in sorted(self._senses, reverse=True)}
        self._beginnings = {short[:end] for short in self._in_any_case for end in range(1, len(short) + 1)}

    def of_name(self, name: str) -> frozenset[str]:
        return frozenset(word.form for word in self.of(name, is_listed=True))

    def spelled_out(self, text: str) -> str:
        """Return a diagnosis in lower case, with its abbreviations in full."""
        return " ".join(written for written, *_ in self._spelled_out(text, is_listed=True))

    def of(self, text: str, offset: int = 0, is_listed: bool = False) -> list[Word]:
        """Return the words of one item that carry meaning. `is_listed` says that it is among diagnoses."""
        words: list[Word] = []
        part = phrase = 0
        for written, start, end in self._spelled_out(text, is_listed):
            before = words[-1].form if words and words[-1].phrase == phrase else ""
            number = _NUMERALS.get(written, written)
            if written in _JOINTS:
                part += 1
                phrase += 1
            elif written == "history" and before in _DURATIONS:  # "a 3-day history of" tells of nothing past
                continue
            elif before == "non" or (before in _COUNTERS and re.fullmatch(r"\d[a-c]?", number)):
                words[-1] = words[-1]._replace(form=before + self.speller.plain(number), end=offset + end)
            elif (counter := _COUNTED.get(before)) and _ROMAN.fullmatch(written):  # "CKD IV"
                words.append(Word(counter + number, offset + start, offset + end, part, phrase))
            else:
                if written in _LINKS:
                    phrase += 1
                forms = [written] if written == "a" and before in _LETTERED else self._forms(written)
                words += [Word(form, offset + start, offset + end, part, phrase) for form in forms]
        return words

    def _forms(self, written: str) -> list[str]:
        if written in self._same:
            return self._same[written]
        plain = self.speller.plain(written)
        return self._same.get(plain, [plain])

    def _spelled_out(self, text: str, is_listed: bool) -> Iterator[tuple[str, int, int]]:
        """Yield each token in lower case, and for an abbreviation the words of its meaning."""
        tokens = list(_TOKEN.finditer(text))
        around = {token[0].lower() for token in tokens}
        is_shouted = text.isupper() and any(len(token) > 6 for token in around)
        at = 0
        while at < len(tokens):
            count, senses = self._abbreviation(text, tokens[at : at + _LONGEST_ABBREVIATION])
            start, end = tokens[at].start(), tokens[at + count - 1].end()
            written = folded(tokens[at][0]).replace("’", "'").partition("'")[0]
            is_numeral = (
                written in _NUMERALS and at and tokens[at - 1][0].lower() in {*_COUNTERS, "ckd", "dm"}
            )
            is_plain_word = (
                is_shouted and count == 1 and (self._same.get(written) == [] or written in _JOINTS)
            )
            if senses and not (is_numeral or is_plain_word):
                fits = [len(cues & around) + (is_listed and _IN_A_LIST in cues) / 2 for _, cues in senses]
                meaning = senses[fits.index(max(fits))][0]
                yield from ((word.removesuffix("'s"), start, end) for word in _TOKEN.findall(meaning))
                at += count
            else:
                yield written, start, tokens[at].end()
                at += 1

    def _abbreviation(self, text: str, tokens: list[re.Match[str]]) -> tuple[int, list[tuple[str, set[str]]]]:
        """Return how many of the tokens are the longest abbreviation that they begin with, and its senses."""
        first = tokens[0][0].lower()
        if first not in self._beginnings and first.rstrip("s'’") not in self._beginnings:
            return 1, []
        for count in range(len(tokens), 0, -1):
            written = text[tokens[0].start() : tokens[count - 1].end()]
            if (
                " " in written and len(first) > 1 and not tokens[count - 1][0][0].isdigit()
            ):  # "to a" is no TOA
                continue
            short = _squeezed(written)
            for spelling in (short, re.sub(r"(?<=[A-Z]{2})['’]?s$", "", short)):
                if spelling in self._senses:
                    return count, self._senses[spelling]
            lower = short.lower()
            if len(short) == 2 and lower in self._senses:  # "Fx" is "fx", but "ms" is not "MS"
                return count, self._senses[lower]
            if len(short) > 2 and lower in self._in_any_case and not is_english(lower):
                return count, self._senses[self._in_any_case[lower]]
        return 1, []


def _squeezed(short: str) -> str:
    """Return one spelling of "A. fib", "A-fib" and "Afib", and of "CKD 3" and "CKD3"."""
    return re.sub(r"[\s.-]", "", short)
