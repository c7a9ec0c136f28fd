"""Where a sentence has a name: all its words close together, in any order. The longest name takes them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.tabular import Name, Tabular
from nclib.coder.lexicon.words import Word

SIDES = frozenset({"right", "left", "bilateral"})
MODIFIERS = SIDES | {
    "acute",
    "chronic",
    "mild",
    "moderate",
    "severe",
    "closed",
    "displaced",
}  # they may stand within any name
_DENIALS = frozenset({"no", "not", "without", "never"})
_REACH = 10  # words on either side of a name's rarest
_MOST_SKIPPED = 2
_SKIP_COST = 0.3  # in words of the name
_BREAK_COST = 0.2
_SIDE_COST = 0.9  # a side says little of which condition it is
_SYMPTOMS = tabular.ranges("R00-R69 M25.4-M25.6 M54.2 M54.5-M54.9 M79.1 M79.6 M79.89 G89 H57.1 H92.0")


class Mention(NamedTuple):
    code: str  # or its stem
    name: Name
    places: tuple[int, ...]  # of its words in the sentence, in order


def is_symptom(code: str) -> bool:
    return tabular.is_within(code, _SYMPTOMS) and not code.startswith(("R65", "R57"))  # sepsis and shock


class Finder:
    def __init__(self, listed: Tabular) -> None:
        self.listed = listed
        uses = Counter(chain.from_iterable(listed.codes))
        self._by_rarest = defaultdict(list)
        for name in listed.codes:
            self._by_rarest[min(sorted(name), key=uses.__getitem__)].append(name)

    def mentions(self, words: Sequence[Word], is_denied: Sequence[bool]) -> list[Mention]:
        """Return a sentence's mentions in order, decoys among them."""
        taken: dict[int, Mention] = {}
        found = []
        for _, mention in sorted(set(self._candidates(words, is_denied)), key=self._order):
            owners = {taken[place] for place in mention.places if place in taken}
            if all(self._may_share(owner, mention, words) for owner in owners):
                found.append(mention)
                taken |= dict.fromkeys(mention.places, mention)
        return sorted(found, key=lambda mention: mention.places)

    def _order(self, candidate: tuple[float, Mention]) -> tuple:
        score, mention = candidate
        commonness = self.listed.stem(mention.code).commonness if mention.code else 4
        return -score, -commonness, mention.places, mention.code

    def _candidates(
        self, words: Sequence[Word], is_denied: Sequence[bool]
    ) -> Iterator[tuple[float, Mention]]:
        for at, word in enumerate(words):
            if word.form not in self._by_rarest:
                continue
            nearest = _nearest(words, at)
            for name in filter(frozenset(nearest).issuperset, self._by_rarest[word.form]):
                mention = Mention(
                    self.listed.codes[name], name, tuple(sorted(nearest[form] for form in name))
                )
                score = _score(mention, words, is_denied)
                if score and self._holds_together(words, mention):
                    yield score, mention

    def _holds_together(self, words: Sequence[Word], mention: Mention) -> bool:
        """Say whether it may cross a comma or an "and": "diabetes, type 2", but not "anxiety, depression"."""
        places = mention.places
        parts = range(words[places[0]].part, words[places[-1]].part + 1)
        if len(parts) == 1:
            return True
        if mention.name & SIDES:  # the side may be another finding's
            return False
        standing_alone = 0
        for part in parts:
            own = {place for place, word in enumerate(words) if word.part == part and word.form not in SIDES}
            standing_alone += self._is_a_name(words, own) or not own <= set(places)
        return standing_alone <= 1

    def _may_share(self, owner: Mention, mention: Mention, words: Sequence[Word]) -> bool:
        """Say whether a mention stands though another has taken some of its words."""
        is_the_same = owner.code[:3] == mention.code[:3] and mention.name <= owner.name
        if is_the_same or tabular.NO_CODE in (owner.code, mention.code):
            return False
        own = set(mention.places) - set(owner.places)
        if not own:  # the kidney disease in "diabetes with chronic kidney disease"
            return self.listed.goes_with(owner.code, mention.code) and not is_symptom(mention.code)
        pairs = [(words[mine], words[theirs]) for mine in own for theirs in owner.places]
        if any(mine.phrase == theirs.phrase for mine, theirs in pairs):
            return False
        is_before = all(mine.part < theirs.part for mine, theirs in pairs)  # "wrist and ankle fractures"
        is_after = all(mine.part > theirs.part for mine, theirs in pairs)  # "pain in the hip and the knee"
        if (is_before or (is_after and is_symptom(owner.code))) and not self._is_a_name(words, own):
            return True
        shared = set(mention.places) - own  # the site in "knee pain due to arthritis"
        return is_symptom(owner.code) and not self._is_a_name(words, shared)

    def _is_a_name(self, words: Sequence[Word], places: set[int]) -> bool:
        return frozenset(words[place].form for place in places) in self.listed.codes


def _nearest(words: Sequence[Word], at: int) -> dict[str, int]:
    """Map each word near a place to its nearest occurrence. One in the same phrase counts as nearer."""

    def distance(place: int) -> int:
        return abs(place - at) + 2 * abs(words[place].phrase - words[at].phrase)

    around = range(max(0, at - _REACH), min(len(words), at + _REACH + 1))
    return {words[place].form: place for place in sorted(around, key=distance, reverse=True)}


def _score(mention: Mention, words: Sequence[Word], is_denied: Sequence[bool]) -> float | None:
    """Count a mention's words, less what parts them. Return None if they are too far apart to be one name."""
    code, name, places = mention
    between = [words[place].form for place in range(places[0], places[-1]) if place not in places]
    skipped = sum(form not in MODIFIERS for form in between)
    breaks = words[places[-1]].phrase - words[places[0]].phrase
    is_decoy = code == tabular.NO_CODE
    is_idiom = is_decoy or code.startswith("Z")  # its words mean it only side by side
    if skipped > (0 if is_idiom else min(_MOST_SKIPPED, len(name) - 1)) or (breaks and is_decoy):
        return None
    is_partly_denied = len({is_denied[place] for place in places}) > 1 and not name & _DENIALS
    if is_partly_denied and (between or breaks):
        return None
    return len(name) - _SIDE_COST * len(name & SIDES) - _SKIP_COST * skipped - _BREAK_COST * breaks
