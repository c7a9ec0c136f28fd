"""The most specific code that the words around a mention support: its side, stage, type and encounter."""

from nclib.coder.guidelines.tables import SITES
from nclib.coder.lexicon.mentions import SIDES
from nclib.coder.lexicon.tabular import Name, Stem, Tabular


def supported(listed: Tabular, code: str, name: Name, around: Name) -> list[str]:
    """Return the billable code for a name and the words around it, or two if both sides have their own."""
    if len(around & SIDES) > 1:
        around = around - SIDES | {"bilateral"}
    found = _most_specific(listed, code, name, around)
    if "bilateral" in around and "bilateral" not in claims(listed, found) | name:
        each = [_most_specific(listed, code, name, around - SIDES | {side}) for side in ("right", "left")]
        return list(dict.fromkeys(each))
    return [found]


def claims(listed: Tabular, code: str) -> Name:
    stem = listed.stem(code)
    return stem.claims | stem.sevenths.get(code, frozenset())


def _most_specific(listed: Tabular, code: str, name: Name, around: Name) -> str:
    """Move to the code of the category that accounts for most of the words, and keeps all that was said."""
    first = listed.stem(code)
    implied = first.claims | name
    new = around - implied
    if implied & SIDES:
        new -= SIDES
    known = implied | new
    best, most = first, (0, 0, 0, False)
    for stem in listed.categories[first.code[:3]] if new else ():
        gained = max((len(each & new) for each in stem.names if each <= known), default=0)
        if gained and stem is not first and keeps(stem, first, name):
            shared = max(end for end in range(len(stem.code)) if stem.code[:end] == first.code[:end])
            rank = (
                gained,
                len(stem.claims & (name | new)),
                shared,
                stem.is_vague,
            )
            if rank > most:
                best, most = stem, rank
    return _with_seventh(best, code, known)


def keeps(stem: Stem, broader: Stem, name: Name) -> bool:
    """Say whether a code says all that a broader one does, or all of the name that it was found by."""
    words = stem.claims.union(*stem.names)
    if "bilateral" in words:  # such a title leaves out its "eye" or "ear"
        words |= SITES
    return broader.claims - {"disease"} <= words or (broader.is_vague and name <= words)


def _with_seventh(stem: Stem, given: str, known: Name) -> str:
    if not stem.sevenths:
        return stem.code
    fitting = [code for code, words in stem.sevenths.items() if words <= known | {"eye", "stage"}]
    fitting = fitting or list(stem.sevenths)
    return max(
        fitting, key=lambda code: (len(stem.sevenths[code] & known - stem.claims), code[7:] == given[7:])
    )
