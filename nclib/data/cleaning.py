"""A note as the encoders read it: no placeholders, one line, and each word in its plain spelling.

PDFs, web pages and East Asian keyboards put odd characters in words. Unicode's NFKC would do too much
about those: it turns 10⁹ into 109, and m² into m2.
"""

import unicodedata

_LIGATURES = {each: unicodedata.normalize("NFKC", each) for each in "ﬀﬁﬂﬃﬄﬅﬆĲĳ"}
_FULL_WIDTH = {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF01, 0xFF5F)}
_LETTERS = _FULL_WIDTH | dict.fromkeys("\u2010\u2011\u2212", "-")
REPLACEMENTS = _LIGATURES | _LETTERS
# A soft hyphen, with the line end that it stands before; and characters of no width.
INVISIBLE = "\xad(?:\r?\n)?|[\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]"
# Composing is slow, so it is done only in a text with one of the above, with an accent that stands apart,
# or with one of these: Korean's letters, and second spellings such as the ohm sign.
_UNCOMPOSED = "\u1100-\u11ff\u037e\u0387\u1f71-\u1ffd\u2126\u212a\u212b\uf900-\ufaff"
ODD = f"{INVISIBLE}|[{_UNCOMPOSED}{''.join(REPLACEMENTS)}]"
PLACEHOLDER = r"\[\*\*[^\]]*\*\*\]"  # MIMIC's, such as [**Name 123**]


def plain(text: str) -> str:
    """Return SQL that spells a text plainly, with each accent joined to its letter."""
    replaced = f"regexp_replace({text}, '{INVISIBLE}', '', 'g')"
    for ligature, letters in _LIGATURES.items():
        replaced = f"replace({replaced}, '{ligature}', '{letters}')"
    usual = "".join(_LETTERS.values()).replace("'", "''")
    replaced = f"translate({replaced}, '{''.join(_LETTERS)}', '{usual}')"
    return rf"if(regexp_matches({text}, '{ODD}|\p{{M}}'), nfc_normalize({replaced}), {text})"


_ODD_SPACE = "\t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
SPACE = f" {_ODD_SPACE}"
# A lone space is not matched, since replacing each with itself would take most of the time.
GAP = f"[{SPACE}]{{2,}}|[{_ODD_SPACE}]"
# SQL, with {} for a text: spell it plainly, delete the placeholders, and keep the lines.
LINED = f"trim(regexp_replace({plain('{}')}, '{PLACEHOLDER}', '', 'g'), '{SPACE}')"
# SQL, with {} for such a text: put it on one line, as the encoders read it and as copies are compared.
_FLAT = f"regexp_replace({{}}, '{GAP}', ' ', 'g')"
FLAT_TEXT = _FLAT.replace("{}", "text")
CLEAN = _FLAT.replace("{}", LINED)
