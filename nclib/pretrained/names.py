"""What ICD-10-CM's codes are called, in the tabular list and in the lexicon, as texts to train on."""

import pandas as pd

from nclib.coder import lexicon
from nclib.coder.lexicon import tabular


def table() -> pd.DataFrame:
    """Return each `name` with its billable `code`, and that code's `commonness` from 0 to 3."""
    from nclib.coder.lexicon import building  # it parses the tabular list, which takes seconds

    listed = tabular.load()
    codes = {name: _usual(code, listed) for name, code in building.names()}
    meant = {listed.words.of_name(name): code for name, code in codes.items()}
    for abbreviation, sense, settling_words in lexicon.rows("abbreviations.tsv"):
        words = listed.words.of_name(sense)
        if words and words in meant and not settling_words:
            codes.setdefault(abbreviation.lower(), meant[words])
    rows = [(name, code, listed.stem(code).commonness) for name, code in codes.items()]
    return pd.DataFrame(rows, columns=["name", "code", "commonness"])


def lexicon_codes() -> set[str]:
    return set(table().query("commonness > 0")["code"])


def _usual(code: str, listed: tabular.Tabular) -> str:
    """Give a stem the seventh character that claims least, which is that of a first encounter."""
    if listed.is_billable(code):
        return code
    sevenths = listed.stem(code).sevenths
    return min(sevenths, key=lambda whole: len(sevenths[whole]))
