"""Every condition that a note affirms, with its billable code and its standing in the note."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nclib.coder.guidelines import context, cues, detail, tables
from nclib.coder.guidelines.context import Around
from nclib.coder.guidelines.sentences import Sentence, is_typed
from nclib.coder.guidelines.structure import Standing
from nclib.coder.guidelines.surroundings import Surroundings
from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.mentions import Mention
from nclib.coder.lexicon.tabular import Name
from nclib.coder.text.assertions import AFFIRMED, FAMILY, HYPOTHETICAL, NEGATED, Parsed

# With one of these in its name, a Z code is earned by what has not happened.
_OF_WHAT_IS_NOT = frozenset({"screening", "risk", "prophylaxis", "vaccination", "exposure"})
_OTHER_DIABETES = ("E08", "E09", "E10", "E13")


class Finding(NamedTuple):
    code: str
    name: Name  # the words that it was found by
    spans: tuple[tuple[int, int], ...]  # in the text as it was given
    standing: Standing
    part: tuple[int, int]  # the number of its item in the note, and of its part in that
    assertion: str = AFFIRMED
    is_history: bool = False  # it is told as a part of the patient's history
    is_uncertain: bool = False

    @property
    def is_typed(self) -> bool:
        """Say whether the note has its very code, which is then given as it stands."""
        return is_typed(self.name)


def of(note: Parsed, sentences: Sequence[Sentence]) -> list[Finding]:
    """Return a note's findings, in order."""
    surroundings = Surroundings(note.lined.text, sentences)
    found: list[Finding] = []
    for number, sentence in enumerate(sentences):
        if sentence.mentions and sentence.placed.standing != Standing.ASIDE:
            found += _of_sentence(note, surroundings, number)
    return _of_the_stated_type(found)


def _of_sentence(note: Parsed, surroundings: Surroundings, number: int) -> Iterator[Finding]:
    text, starts, ends = note.lined
    (item, standing, role), words, said, mentions = surroundings.sentences[number]
    extents = [(words[each.places[0]].start, words[each.places[-1]].end) for each in mentions]
    arounds = [Around.of(text, item[:2], extent) for extent in extents]
    sought = context.sought(arounds, [text[end:start] for (_, end), (start, _) in pairwise(extents)])
    encounter = surroundings.encounter(number)
    for mention, (start, end), around, is_sought in zip(mentions, extents, arounds, sought, strict=True):
        if not _is_a_finding(mention, around, is_sought):
            continue
        assertion = _assertion(mention, said)
        codes = _codes(mention, assertion, surroundings.of(number, mention) | encounter)
        is_cured = role == "operations" or context.was_operated_on(around)
        is_history = is_cured or role == "past" or context.is_past(around, standing == Standing.LISTED)
        if encounter and mention.code[0] in "ST" and not role:  # an injury that is still being seen to
            is_history = False
        if is_history and assertion == AFFIRMED and not is_typed(mention.name):
            codes = [past for code in codes for past in tables.when_past(code, mention.name, is_cured)]
        for code in codes:
            yield Finding(
                code,
                mention.name,
                spans=((int(starts[start]), int(ends[end - 1])),),
                standing=min(standing, Standing.ASSESSED) if cues.REASON.search(around.before) else standing,
                part=(number, words[mention.places[0]].part),
                assertion=assertion,
                is_history=is_history,
                is_uncertain=context.is_uncertain(around),
            )


def _is_a_finding(mention: Mention, around: Around, is_sought: bool) -> bool:
    if mention.code == tabular.NO_CODE or (is_sought and not mention.code.startswith("Z")):
        return False
    if tables.is_a_reaction(mention.code) and around.follows(cues.ALLERGY):
        return False
    if tables.is_an_infection(mention.code) and context.is_vaccinated_against(around):
        return False
    if mention.code.startswith("Y93"):
        return context.is_what_was_done(around)
    in_full = (mention.name | {word} for word in ("disease", "syndrome"))
    is_eponym = len(mention.name) == 1 and any(name in tabular.load().codes for name in in_full)
    return not context.is_a_proper_name(around, is_eponym)


def _assertion(mention: Mention, said: Sequence[str]) -> str:
    """Return the assertion of a mention's words. That of "migraine without aura" is its first word's."""
    kinds = [said[place] for place in mention.places]
    if "without" in mention.name:
        kinds = kinds[:1]
    return next((kind for kind in (NEGATED, HYPOTHETICAL, FAMILY) if kind in kinds), AFFIRMED)


def _codes(mention: Mention, assertion: str, around: Name) -> list[str]:
    listed = tabular.load()
    if assertion == FAMILY and "family" not in mention.name:
        names = [mention.name, *listed.stem(mention.code).names]
        of_family = (listed.codes.get(name | {"family", "history"}) for name in names)
        return [code for code in of_family if code][:1]
    is_earned = assertion == HYPOTHETICAL and mention.code.startswith("Z") and mention.name & _OF_WHAT_IS_NOT
    if assertion in (NEGATED, HYPOTHETICAL) and not is_earned:
        return []
    if is_typed(mention.name) and listed.is_billable(mention.code):
        return [mention.code]
    codes = detail.supported(listed, mention.code, mention.name, around)
    if "chronic" in around and any(map(tables.is_a_pain, codes)):
        codes.append(tables.CHRONIC_PAIN)
    return codes


def _of_the_stated_type(found: list[Finding]) -> list[Finding]:
    """Give diabetes and its complications the type that the note states. Type 2 is only the default."""
    stated = [each.code[:3] for each in found if each.code.startswith(_OTHER_DIABETES)]
    if not stated:
        return found
    moved = []
    for each in found:
        code = stated[0] + each.code[3:]
        is_default = each.code.startswith("E11") and "type2" not in each.name and not each.is_typed
        moved.append(each._replace(code=code) if is_default and tabular.load().is_billable(code) else each)
    return moved
