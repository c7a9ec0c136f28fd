"""A diagnosis in words that are no name gets the code whose name is nearest in meaning."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from nclib.coder.guidelines.sentences import Sentence
from nclib.coder.guidelines.structure import Standing
from nclib.coder.guidelines.tables import SITES
from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.mentions import MODIFIERS, Mention
from nclib.coder.text.assertions import AFFIRMED

Nearest = Callable[[Sequence[str]], Sequence[tuple[str, float]]]  # for each text, a code and its cosine

LEAST_COSINE = 0.8
_ALL_IS_WELL = {"normal", "unremarkable", "negative", "healthy", "intact", "clear", "nontender"}
_ORDERS = {"continue", "start", "stop", "take", "increase", "order", "refer", "recheck", "return", "follow"}
_WORDS = range(2, 11)  # of a diagnosis. One word that is no name is most often an organ or a procedure.
_MOST_PARTS = 100  # of a note


def linked(text: str, sentences: Sequence[Sentence], nearest: Nearest) -> list[Sentence]:
    """Return the sentences with new mentions in the lines of the diagnoses, or in a note that is one line."""
    is_one_line = len(sentences) == 1 and len(sentences[0].words) < _WORDS.stop
    asked = [
        (number, places)
        for number, sentence in enumerate(sentences)
        if sentence.placed.standing == Standing.LISTED or is_one_line
        for places in _unnamed(sentence, is_one_line)
    ][:_MOST_PARTS]
    worded = [[sentences[number].words[place] for place in places] for number, places in asked]
    matches = nearest(
        [tabular.load().words.spelled_out(text[words[0].start : words[-1].end]) for words in worded]
    )
    found = list(sentences)
    for (number, places), words, (code, cosine) in zip(asked, worded, matches, strict=True):
        if cosine >= LEAST_COSINE:
            mention = Mention(code, frozenset(word.form for word in words) - MODIFIERS, places)
            mentions = sorted([*found[number].mentions, mention], key=lambda each: each.places)
            found[number] = found[number]._replace(mentions=mentions)
    return found


def _unnamed(sentence: Sentence, is_the_note: bool) -> Iterator[tuple[int, ...]]:
    """Yield the affirmed words of each part of a sentence that has no mention, and may be a diagnosis."""
    words = sentence.words
    named = {words[place].part for each in sentence.mentions for place in each.places}
    for part, own in groupby(range(len(words)), lambda place: words[place].part):
        places = tuple(place for place in own if sentence.assertions[place] == AFFIRMED)
        forms = {words[place].form for place in places}
        is_finding = not forms & (_ALL_IS_WELL | _ORDERS) and not forms <= MODIFIERS | SITES
        if part not in named and is_finding and (len(places) in _WORDS or is_the_note):
            yield places
