"""Whether a note says that the patient has a finding, by its sentence and its section.

A finding that is not affirmed is ranked low, so the rules would rather miss a cue than stretch one.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

from nclib.coder.text import cleaning, cues, forms, layout, scopes
from nclib.coder.text.language import ENGLISH, Language
from nclib.coder.text.layout import Item
from nclib.coder.text.markup import refuse_rtf, without_markup
from nclib.coder.text.wording import plain, squeezed
from nclib.errors import UserError

ASSERTIONS = ("affirmed", "negated", "family", "hypothetical")
AFFIRMED, NEGATED, FAMILY, HYPOTHETICAL = ASSERTIONS
Mark = tuple[int, int, str]

# Later ones override earlier ones: "no family history of gout" is negated, "call if no urine" hypothetical.
_RULES = (
    (scopes.family, FAMILY),
    (scopes.risks, HYPOTHETICAL),
    (scopes.negated, NEGATED),
    (scopes.conditions, HYPOTHETICAL),
)
_ANSWERS = {forms.NO: NEGATED, forms.UNANSWERED: HYPOTHETICAL}
_LONGEST_HEADING = 300  # characters, from its end
_LIST_GOES_ON = re.compile(r";|. ?[•·] ")
_RUN = re.compile(rb"\x01+|\x02+|\x03+")
_OF_CUES = {"family": FAMILY, "hypothetical": HYPOTHETICAL}  # the other lists of a language negate


class Parsed(NamedTuple):
    """A note as the rules read it. Items and marks count the characters of `lined`."""

    lined: cleaning.Traced
    items: list[Item]
    marks: list[Mark]


def parsed(text: str, language: Language = ENGLISH) -> Parsed:
    lined = cleaning.spelled_plainly(without_markup(text))
    items = layout.items(lined.text)
    return Parsed(lined, items, marked(lined.text, items, language))


def assertion(text: str, start: int, end: int, language: str = "en") -> str:
    """Return "affirmed", "negated", "family" or "hypothetical" for the characters `text[start:end]`."""
    if not isinstance(text, str):
        raise UserError(f"text must be a string, not {type(text).__name__}")
    if not (isinstance(start, Integral) and isinstance(end, Integral) and 0 <= start < end <= len(text)):
        raise UserError(f"start and end must be whole numbers with 0 <= start < end <= {len(text):,}")
    refuse_rtf(text)
    read_as = Language.of(language)
    (text, starts, ends), _, marks = parsed(text, read_as)
    span = int(ends.searchsorted(start, "right")), int(starts.searchsorted(end))
    return of_spans(text, marks, [span], read_as)[0]


def of_spans(
    text: str, marks: Sequence[Mark], spans: Iterable[Sequence[int]], language: Language = ENGLISH
) -> list[str]:
    """Return the assertion of each (start, end), given what `marked` found in the same text.

    A span takes the assertion of any mark that it touches, so "smoker, no diabetes" is negated. But
    "diabetes without complications" is one finding: a denial is ignored if its "without" is inside the span.
    """
    painted = bytearray(len(text))
    for start, end, kind in marks:
        painted[start:end] = bytes([ASSERTIONS.index(kind)]) * (end - start)
    withouts = {found.end(): found.start() for found in language.qualifiers().finditer(text)}
    runs = [run.span() for run in _RUN.finditer(painted)]
    ends = [end for _, end in runs]
    found = []
    for start, end in spans:
        kinds = set()
        at = bisect_right(ends, start)
        while at < len(runs) and (first := runs[at][0]) < end:
            if withouts.get(first, -1) <= start:
                kinds.add(ASSERTIONS[painted[first]])
            at += 1
        found.append(next((kind for kind in (NEGATED, HYPOTHETICAL, FAMILY) if kind in kinds), AFFIRMED))
    return found


def marked(text: str, items: Sequence[Item], language: Language = ENGLISH) -> list[Mark]:
    """Return the (start, end, assertion) of all that is not affirmed. Later marks override earlier ones."""
    text = plain(text)
    marks = []
    section = AFFIRMED
    has_relative = False
    denies_on = False  # the item before this one left a denied list open, at a semicolon or a bullet
    for item in items:
        words, places = squeezed(text, item.start, item.end)
        words = forms.YES_OR_NO.sub(lambda found: "_" * len(found[0]), words.replace("\t", " "))
        if item.kind == "heading":
            section = _section(words[-_LONGEST_HEADING:], language)
            has_relative = False
        elif not item.heading or (section != AFFIRMED and _ends(section, item, words, has_relative)):
            section = AFFIRMED
        has_relative = section == FAMILY and (has_relative or bool(cues.A_RELATIVE.search(words)))

        found = _in_sentence(words, language)
        if language.is_english:
            is_denied = denies_on and not item.answer and scopes.is_bare(words)
            if is_denied:
                found.append((0, len(words), NEGATED))
            denies_on = bool(_LIST_GOES_ON.match(text, item.end - 1)) and (
                is_denied or scopes.opens_denied_list(words)
            )
        if section != AFFIRMED and (
            section == FAMILY or (item.kind != "heading" and item.answer != forms.YES)
        ):
            turn = (cues.PATIENT if section == FAMILY else cues.BUT).search(words)
            found.insert(0, (0, turn.start() if turn else len(words), section))
        if item.answer in _ANSWERS:
            found.append((0, len(words), _ANSWERS[item.answer]))
        for start, end, kind in found:
            own = words[start:end]
            start, end = end - len(own.lstrip(" ,:")), start + len(own.rstrip(" ,.;"))
            if start < end:
                marks.append((places[start], places[end - 1] + 1, kind))
    return marks


def _in_sentence(words: str, language: Language) -> list[Mark]:
    if not language.is_english:
        return [(start, end, _OF_CUES.get(cue, NEGATED)) for start, end, cue in language.scopes(words)]
    return [(start, end, kind) for rule, kind in _RULES for start, end in rule(words)]


def _section(heading: str, language: Language) -> str:
    """Return the assertion that a heading gives to the items under it."""
    # A lead-in such as "Call if you have:" does to its list what it would do to one more word.
    probe = f"{heading} it"
    kinds = [kind for start, end, kind in _in_sentence(probe, language) if start < end == len(probe)]
    if kinds and kinds[-1] != FAMILY and heading.endswith(":"):
        return kinds[-1]
    name = heading.strip(" :.*_=#-")
    named = (kind for kind, pattern in cues.SECTIONS.items() if pattern.fullmatch(name))
    return next(named, FAMILY if kinds and not cues.FAMILY_HISTORY.search(name) else AFFIRMED)


def _ends(section: str, item: Item, words: str, has_relative: bool) -> bool:
    """Say whether an item goes back to the patient's story, though no heading announces it."""
    if item.kind != "sentence":
        return False
    if section == FAMILY:
        if cues.ANY_KIN.search(words):
            return False
        # After "Mother had asthma", "she" is the mother.
        return bool(cues.STATEMENT.search(words) or (not has_relative and cues.PERSON.search(words)))
    if section == HYPOTHETICAL and (words[:3].lower() == "you" or next(scopes.conditions(words), None)):
        return False
    return any(pattern.search(words) for pattern in (cues.STATEMENT, cues.PERSON, cues.VERB))
