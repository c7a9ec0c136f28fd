"""The words of a note that may say more of a mention: its phrase, its label, and a side from elsewhere."""

from collections import Counter
from collections.abc import Sequence

from nclib.coder.guidelines import cues
from nclib.coder.guidelines.sentences import Sentence
from nclib.coder.guidelines.tables import SITES
from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.mentions import SIDES, Mention
from nclib.coder.lexicon.tabular import Name
from nclib.coder.text.assertions import AFFIRMED

_MOST_PHRASES = 3  # after a mention, that only say more of it
_MOST_WORDS = 4  # of each
_SIDE_REACH = 3  # words from a side to its site


class Surroundings:
    def __init__(self, text: str, sentences: Sequence[Sentence]) -> None:
        self.text = text
        self.sentences = sentences
        self._sides = _sides_of_sites(sentences)

    def of(self, number: int, mention: Mention) -> Name:
        """Return the words for a mention in the sentence of that number."""
        words = _in_its_phrases(self.sentences[number], mention)
        before = self.sentences[number - 1]
        if number and self.text[before.placed.item.end - 1] == ":" and not before.mentions:
            words |= {word.form for word in before.words}  # "Right ear: tinnitus"
        words |= self._in_the_next_cell(number)
        if not (words | mention.name) & SIDES:
            words |= self._usual_side((tabular.load().stem(mention.code).claims | mention.name) & SITES)
        return words

    def encounter(self, number: int) -> Name:
        """Return what a sentence and its neighbours say of the encounter. A plan to follow up is no part."""
        items = [each.placed.item for each in self.sentences[max(0, number - 1) : number + 2]]
        end = self.sentences[number].placed.item.end
        said = " ".join(
            [self.text[items[0].start : end], *cues.HEALING.findall(self.text, end, items[-1].end)]
        )
        return frozenset(word for word, cue in cues.LATER_ENCOUNTERS.items() if cue.search(said))

    def _in_the_next_cell(self, number: int) -> Name:
        """Return the few words that follow a row's one finding in a table, if they name nothing."""
        own, *others = self.sentences[number : number + 2]
        if not others or others[0].mentions or len(own.mentions) > 1 or len(others[0].words) > _MOST_WORDS:
            return frozenset()
        gap = self.text[own.placed.item.end : others[0].placed.item.start]
        return frozenset(word.form for word in others[0].words if gap.strip(" ") in ("\t", "|"))

    def _usual_side(self, sites: Name) -> Name:
        """Return the side that the rest of the note gives to a site, if it hardly gives it another."""
        counts = sorted((sum(self._sides[side, site] for site in sites), side) for side in SIDES)
        (second, _), (most, side) = counts[-2:]
        return frozenset([side] if most > 2 * second else [])


def _in_its_phrases(sentence: Sentence, mention: Mention) -> Name:
    """Return the words of its phrase, and of the short ones beside it that name nothing themselves."""
    words = sentence.words
    others = {place for each in sentence.mentions for place in each.places} - set(mention.places)
    taken = {words[place].phrase for place in others}
    sizes = Counter(word.phrase for word in words)
    first, last = words[mention.places[0]].phrase, words[mention.places[-1]].phrase
    end = last
    while end < last + _MOST_PHRASES and end + 1 not in taken and sizes[end + 1] <= _MOST_WORDS:
        end += 1
    has_side = any(word.form in SIDES for word in words if first <= word.phrase <= last)
    if first - 1 not in taken and sizes[first - 1] == 1 and (has_side or first - 1 == words[0].phrase):
        first -= 1  # "right and left knee pain"
    near = [
        word
        for place, word in enumerate(words)
        if first <= word.phrase <= end and place not in others and sentence.assertions[place] == AFFIRMED
    ]
    forms = frozenset(word.form for word in near)
    own_sides = SIDES & {word.form for word in near if word.phrase <= last}
    return forms - SIDES | own_sides if own_sides else forms


def _sides_of_sites(sentences: Sequence[Sentence]) -> Counter[tuple[str, str]]:
    found: Counter[tuple[str, str]] = Counter()
    for sentence in sentences:
        for at, word in enumerate(sentence.words):
            if word.form in SIDES and sentence.assertions[at] == AFFIRMED:
                following = sentence.words[at + 1 : at + 1 + _SIDE_REACH]
                found.update((word.form, each.form) for each in following if each.phrase == word.phrase)
                if len(sentence.words) == 1:  # a form's "Side: left" holds for every site
                    found.update((word.form, site) for site in SITES)
    return found
