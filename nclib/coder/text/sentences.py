"""Where a sentence ends, and where a list that is written on one line has its next item."""

import re
from collections.abc import Iterator

from nclib.coder.text import forms
from nclib.coder.text.wording import COUNTED, RELATIVE, dangles

_SPECIES = (
    r"(?i:coli|diff|pylori|aureus|epi|pneumo|influenzae|fa?ec|albicans|aerug|pyog|virid|tuberc|fib|flut)"
)
MARKER = re.compile(
    r"(?:[•·▪◦●○‣■►➢\uf0b7]|[-*–—]++(?!\d)|#++(?:\d{1,2}\b)?[.:)]?|o(?=\s[A-Z])|\d{1,2}\.\)|\d{1,2}\.(?!\d)"
    rf"|\(?(?:\d{{1,2}}|[a-hA-H]|[ivx]{{1,4}})\)|(?:[a-hA-H]|[IVX]{{2,4}})\.(?=\s(?!{_SPECIES})[A-Z]))\s?"
)
_STOP = re.compile(r"""(?<![.!?;…])[.!?;…]++["'”»)\]]*+""")
_NEVER_LAST = re.compile(
    r"(?<![\w/])(?:[Dd]rs?|DR|Mrs?|MRS|Ms|Prof|St|vs|(?i:e\.g|i\.e|eg|ie|cf|approx|incl|esp|fig))$"
)
_SELDOM_LAST = re.compile(
    r"(?<![\w/])(?:[a-z]|[a-z]\.[a-z]{1,2}|etc|pt|hx|dx|tx|sx|fx|abd|neg|pos|mg|mcg|ml|cm|mm|tabs?|hrs?|min"
    r"|yrs?|wks?|bilat|lt|rt|sp|spp|staph|strep|prn|bid|tid|qid|h/o|s/p|jr|sr|inc|prev|sig|evid"
    r"|pulm|resp|card|neuro|psych|fam|hist|dis|ant|post|lat|sup|inf|prox|dist|chr|susp|poss|prob|temp|appt)$",
    re.IGNORECASE,
)
_NAME_GOES_ON = re.compile(rf"\b[A-Z]\.\s?{_SPECIES}")
_LEADER = re.compile(r"\. \.")
_LETTER = re.compile(r"(?<=\s)[A-Za-z]$")
_KIND = re.compile(r"\b(?:hep(?:atitis)?|vitamin|type|group|class|influenza|and|or) [a-e]$", re.IGNORECASE)
_NUMBERED = re.compile(r"(?i)\bno\.\s?\d")
_JOINED = re.compile(  # what begins a sentence with no space before it
    r"[A-Z][A-Za-z]|[AI]\s|(?<=[A-Za-z]{2}\.)\d|(?<=[a-z]{3}\.)(?!(?:com|org|net|edu|gov|txt|pdf)\b)[a-z]{2}"
)
_NUMBER = re.compile(r"(?<![^\s:])\(?(\d{1,2}|[a-h](?=\)))(?:\.\)|\)|\.(?=\s?[^\W\d]|\s\d))")
_BULLET = re.compile(  # or the edge of a cell, unless a relative is in the next
    rf"[•▪◦●‣►➢\uf0b7]|(?:(?<=\s)[*#·–-]\s?(?=[A-Za-z])|(?<![:,])[|\t])(?!\s?(?i:{RELATIVE})\b)"
)
_OWNER = re.compile(rf"\b(?:{RELATIVE}|no|denies)\s?$", re.IGNORECASE)


def ends(text: str) -> Iterator[int]:
    """Yield the offset after each sentence of some squeezed text. A semicolon ends one too."""
    return (stop.end() for stop in _STOP.finditer(text) if _is_end(text, stop))


def _is_end(text: str, stop: re.Match[str]) -> bool:
    start, end = stop.span()
    is_spaced = not text[end : end + 1].strip()
    if stop[0].startswith(("?", "..", "…")) and forms.ANSWER_NEXT.match(text, end):
        return False
    if _LEADER.match(text, start) or _LEADER.match(text, max(0, start - 2)):
        return False
    if stop[0] != ".":
        return is_spaced or (text[end].isalpha() and text[start - 1 : start].isalnum())
    recent = max(0, start - 8)
    if _NEVER_LAST.search(text, recent, start) or _NAME_GOES_ON.match(text, max(0, start - 1)):
        return False
    if _NUMBERED.match(text, max(0, start - 2)):
        return False
    if _LETTER.search(text, recent, start):  # an initial or a genus, unless it names a kind
        if _KIND.search(text, max(0, start - 12), start):
            return is_spaced or text[end].isupper()
        if dangles(text, start - 1) or text[max(0, start - 5) : start - 1] == "Dr. ":
            return False
    if _SELDOM_LAST.search(text, recent, start):
        following = text[end + is_spaced : end + is_spaced + 2]
        return not following or (following[0].isupper() and (is_spaced or following[1:].islower()))
    return is_spaced or bool(_JOINED.match(text, end))


def numbers(text: str) -> Iterator[int]:
    """Yield where each number of a list begins, as in "1. Gout 2. Anemia". It must be in sequence."""
    found = [n for n in _NUMBER.finditer(text) if not COUNTED.search(text, max(0, n.start() - 8), n.start())]
    values = [int(n[1]) if n[1].isdigit() else " abcdefgh".index(n[1]) for n in found]
    last = -1
    for at, (number, value) in enumerate(zip(found, values, strict=True)):
        if not number.start() or value == last + 1 or values[at : at + 2] == [1, 2]:
            last = value
            yield number.start()


def bullets(text: str) -> Iterator[int]:
    """Yield where each bullet within a sentence begins. One dash alone is punctuation."""
    found = [b for b in _BULLET.finditer(text) if not _OWNER.search(text, max(0, b.start() - 24), b.start())]
    is_list = len(found) > 1 and (text.lstrip()[0] == "-" or text[: found[0].start()].rstrip().endswith(":"))
    for bullet in found:
        is_capital = text[bullet.end() : bullet.end() + 1].isupper()
        if bullet[0][0] not in "-–*#" or is_list or (is_capital and (len(found) > 1 or bullet[0][0] in "*#")):
            yield bullet.start()
