"""What the explorer's search knows besides the titles. It has no word of a code that is not on the map."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from nclib.code_systems import ICD10CM, CodeSystem
from nclib.coder import lexicon
from nclib.coder.text.language import WORD

_COMMONEST = 3


def of_codes(codes: Sequence[str], titles: Sequence[str], system: CodeSystem) -> dict[str, Any]:
    """Return the codes' `names` and `commonness` by place, and the words and abbreviations that they use.

    `kin` gives the name of a very common code that the map lacks to the other codes of its category.
    """
    places = {code: place for place, code in enumerate(codes)}
    in_category = pd.Series(codes).groupby(list(map(system.category, codes))).indices
    names = {place: list(own) for code, place in places.items() if (own := system.further_names(code))}
    commonness, kin = {}, []
    for code, grade, own in lexicon.rows("names.tsv") if system.key == ICD10CM.key else ():
        if code in places:
            names[places[code]] = [*own.split("|"), *names.get(places[code], ())]
            commonness[places[code]] = int(grade)
        elif int(grade) == _COMMONEST and code[:3] in in_category:
            kin += [(name, in_category[code[:3]].tolist()) for name in own.split("|")]
    texts = [*titles, *(name for own in names.values() for name in own), *(name for name, _ in kin)]
    words = set(WORD.findall(" ".join(texts).lower()))
    same = [
        (word, form.split()) for form, others in lexicon.rows("same_words.tsv") for word in others.split()
    ]
    words.update(word for word, _ in same)
    senses = defaultdict(list)
    for short, meaning, _ in lexicon.rows("abbreviations.tsv"):
        if words.issuperset(WORD.findall(meaning.lower())):
            senses[short.lower()].append(meaning)
    return {
        "names": names,
        "commonness": commonness,
        "kin": kin,
        "same": same,
        "senses": list(senses.items()),
    }
