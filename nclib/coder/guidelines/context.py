"""What a sentence says of a mention besides its assertion: that it is past, doubtful or no finding at all."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from nclib.coder.guidelines import cues

_REACH = 200  # characters


class Around(NamedTuple):
    """A mention within its item."""

    before: str
    words: str
    after: str

    @classmethod
    def of(cls, text: str, item: tuple[int, int], mention: tuple[int, int]) -> Self:
        start, end = mention
        before = text[max(item[0], start - _REACH) : start]
        after = text[end : min(item[1], end + _REACH)]
        return cls(*(re.sub(r"\s+", " ", part) for part in (before, text[start:end], after)))

    @property
    def own_part(self) -> str:
        """Return what follows it, up to the next finding of a list or the next clause."""
        return cues.NEXT_FINDING.split(self.after)[0]

    def follows(self, cue: re.Pattern[str], until: re.Pattern[str] = cues.NEXT_CLAUSE) -> bool:
        """Say whether a cue stands before it, with no new clause between them."""
        found = list(cue.finditer(self.before))
        return bool(found) and not until.search(cues.OWN_VERB.sub("", self.before[found[-1].end() :]))


def is_past(mention: Around, is_listed: bool) -> bool:
    """Say whether it is told as past. Among the diagnoses, "resolved" is only how this very stay ended."""
    if cues.GOING_ON.search(mention.own_part) or cues.DIAGNOSED.search(mention.before):
        return False
    if cues.PAST_AFTER.search(mention.own_part) or (not is_listed and cues.RESOLVED.search(mention.own_part)):
        return True
    return bool(cues.PAST_ADJECTIVE.search(mention.before)) or mention.follows(cues.PAST_BEFORE)


def was_operated_on(mention: Around) -> bool:
    """Say whether it is named only as what a past operation was for."""
    clause = mention.before + mention.own_part
    if cues.PLANNED.search(clause) or cues.GOING_ON.search(mention.own_part):
        return False
    if cues.OPERATION_AFTER.match(mention.after):
        return True
    return bool(cues.OPERATION_FOR.search(mention.before + mention.words) and cues.LONG_AGO.search(clause))


def is_uncertain(mention: Around) -> bool:
    return mention.follows(cues.DOUBT_BEFORE, cues.DOUBT_ENDS) or bool(cues.DOUBT_AFTER.match(mention.after))


def sought(mentions: Sequence[Around], gaps: Sequence[str]) -> list[bool]:
    """Say of each mention whether it is only what a test, a vaccine or an order is for.

    `gaps` has the text between each and the next, since a list may end on its tests: "flu and RSV swabs".
    """
    found = list(map(_is_sought, mentions))
    is_shared = False
    for at in reversed(range(len(gaps))):
        is_shared = (is_shared or _shares_its_test(mentions[at + 1])) and bool(
            cues.AND_ANOTHER.fullmatch(gaps[at])
        )
        found[at] |= is_shared or (gaps[at] == "/" and found[at + 1])
    return found


def _is_sought(mention: Around) -> bool:
    if cues.POSITIVE.search(mention.own_part) or cues.POSITIVE_BEFORE.search(mention.before):
        return False
    if cues.TEST_AFTER.match(mention.after) or mention.follows(cues.TEST_BEFORE):
        return True
    return bool(cues.REASON.search(mention.before) and cues.AS_NEEDED.match(mention.after))


def _shares_its_test(mention: Around) -> bool:
    test = cues.TEST_AFTER.match(mention.after) or cues.TEST_AFTER.search(mention.words)  # as in a decoy
    return bool(test and cues.OF_SEVERAL.search(test["test"]) and not cues.POSITIVE.search(mention.own_part))


def is_vaccinated_against(infection: Around) -> bool:
    """Say whether an infection is in a sentence on vaccines, which does not say that the patient has it."""
    return bool(cues.VACCINE.search(f"{infection.before} {infection.after}")) and not cues.HAS_IT.search(
        infection.before
    )


def is_a_proper_name(mention: Around, is_eponym: bool) -> bool:
    """Say whether it is a person or a place, as Parkinson and Huntington may be."""
    if not mention.words[0].isupper() or mention.words.isupper():
        return False
    if cues.TITLE.search(mention.before):
        return True
    if not (is_eponym and mention.words.isalpha()) or mention.words.endswith("s"):
        return False
    return not cues.AS_A_DISEASE.search(mention.before) or bool(cues.SURNAME_AFTER.match(mention.after))


def is_what_was_done(activity: Around) -> bool:
    """Say whether an activity is told as what the patient was doing when something happened."""
    doing = cues.WHILE.search(activity.before)
    return bool(doing and (doing[0].endswith(("playing ", "doing ")) or "ing" in activity.words))
