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


def plain(text: str) -> str:
    """Return SQL that spells a text plainly, with each accent joined to its letter. ASCII costs little."""
    replaced = f"regexp_replace({text}, '{INVISIBLE}', '', 'g')"
    for ligature, letters in _LIGATURES.items():
        replaced = f"replace({replaced}, '{ligature}', '{letters}')"
    usual = "".join(_LETTERS.values()).replace("'", "''")
    replaced = f"translate({replaced}, '{''.join(_LETTERS)}', '{usual}')"
    return f"""CASE WHEN strlen({text}) = length({text}) THEN {text}
                    WHEN regexp_matches({text}, '{INVISIBLE}|[{"".join(REPLACEMENTS)}]')
                    THEN nfc_normalize({replaced}) ELSE nfc_normalize({text}) END"""
