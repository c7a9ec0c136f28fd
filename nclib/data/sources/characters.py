"""Characters that PDFs, web pages and East Asian keyboards put in place of a word's plain spelling.

Unicode's NFKC would do too much: it turns 10⁹ into 109, and m² into m2.
"""

import unicodedata

_LIGATURES = {each: unicodedata.normalize("NFKC", each) for each in "ﬀﬁﬂﬃﬄﬅﬆĲĳ"}
_FULL_WIDTH = {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFF5F)}
_LETTERS = _FULL_WIDTH | dict.fromkeys("\u2010\u2011\u2212", "-")
REPLACEMENTS = _LIGATURES | _LETTERS
# A soft hyphen, with the line end that it stands before; and characters of no width.
INVISIBLE = "\xad(?:\r?\n)?|[\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]"
# Accents that stand apart, Korean's letters, and second spellings such as the ohm sign. Composing is slow.
_UNCOMPOSED = "[\\p{M}\u1100-\u11ff\u037e\u0387\u1f71-\u1ffd\u2126\u212a\u212b\uf900-\ufaff]"


def plain(text: str) -> str:
    """Return SQL that spells a text plainly, with each accent joined to its letter."""
    replaced = f"regexp_replace({text}, '{INVISIBLE}', '', 'g')"
    for ligature, letters in _LIGATURES.items():
        replaced = f"replace({replaced}, '{ligature}', '{letters}')"
    usual = "".join(_LETTERS.values()).replace("'", "''")
    replaced = f"translate({replaced}, '{''.join(_LETTERS)}', '{usual}')"
    odd = f"{INVISIBLE}|{_UNCOMPOSED}|[{''.join(REPLACEMENTS)}]"
    return f"if(regexp_matches({text}, '{odd}'), nfc_normalize({replaced}), {text})"
