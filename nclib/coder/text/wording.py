"""The words that show a note's structure, and the plain form of a note in which the rules look for them.

The rules read `squeezed` text, where words are one space apart. So no pattern needs `\\s+`, which is
quadratic over a long run of blanks, and wrapping a line changes no match.
"""

import re
from array import array
from collections.abc import Sequence

from nclib.coder.text.cleaning import PLACEHOLDER

RELATIVE = (
    r"(?:(?:step|half|great|grand)[- ]?){0,3}(?:mother|father|parent|brother|sister|sibling|son|daughter"
    r"|aunt|uncle|cousin|niece|nephew|mom|mum|dad|grandma|grandpa|relative|family member|wife|husband"
    r"|spouse)s?(?!-\d)|(?:grand)?children|offspring|(?-i:[MP]G[MF])|(?<=h(?:is|er) )(?:twin|child|partner)"
)
SYSTEM = (
    r"general|constitutional|heent|ent|eyes?|neck|cardiac|cardiovascular|cvs?|heart|resp(?:iratory)?|lungs?"
    r"|pulm(?:onary)?|gi|gastrointestinal|abdomen|gu|genitourinary|renal|msk|musculoskeletal|skin|endocrine"
    r"|neuro(?:logic(?:al)?)?|psych(?:iatric)?|heme|ha?ematologic|oncologic|cancers?|maternal|paternal|other"
)
_MODIFIER = (
    r"past|prior|previous|present(?:ing)?|current|active|chronic|acute|ongoing|known|other|additional|final"
    r"|principal|primary|secondary|main|chief|brief|major|pertinent|relevant|significant|medical|surgical"
    r"|social|family|fam|personal|patient(?:'s)?|psychiatric|obstetric|clinical|physical|hospital|admission"
    r"|admitting|discharge|home|differential|(?:pre|post)-?operative|operative|lab(?:oratory)?|health|problem"
    r"|medication|follow-? ?up|return|warning|danger|vital|ed|icu|interval|working|today's|treatment|risk"
)
_HEAD = (
    r"history|hx|diagnos[ie]s|dx|problems|issues|conditions?|comorbidities|complaints?|list|course|summary"
    r"|exam(?:ination)?|findings|results|impression|assessment|plan|medications|meds|allergies|procedures?"
    r"|instructions|precautions|signs|vitals|labs|imaging|investigations|disposition|recommendations"
    r"|conclusions?|subjective|objective|negatives|positives|factors|review of systems|follow-? ?up"
    r"|immuni[sz]ations?|vaccin(?:es|ations)|surgeries|operations|orders|reason for \w{3,15}"
    r"|hpi|pmhx?|pshx?|f/?hx?|shx?|ros|a[/&\\]p"
)
HEADING = (
    rf"(?:(?:{_MODIFIER})(?: and | & | ?/ ?| )){{0,4}}(?:{_HEAD})"
    r"(?: of (?:the )?present(?:ing)? (?:illness|complaint)| (?:on|at) (?:admission|discharge)"
    r"|(?: and | & | ?/ ?)plan| \([^()]{1,40}\))?"
)
# A phrase cannot end on these. The article is in lower case, since "hepatitis A" can.
_DANGLING = re.compile(
    r"(?:(?<![\w/-])(?:(?-i:a)|an|the|of|or|nor|and|but|with|without|w/o?|for|to|in|on|at|by|from|as|than"
    r"|that|which|who|if|any|no|not|never|neither|is|are|was|were|be|been|has|have|had|his|her|their|your|she"
    r"|he|you|they|den(?:y|ies|ied)|show(?:s|ed)?|reveal(?:s|ed)?|demonstrate[sd]|reports|said|says|including"
    r"|should|will|may|can|cannot|does|did)|[,(/&]|[a-z]{3}-)$",
    re.IGNORECASE,
)
PROSE = re.compile(
    r"\b(?:the|there|is|are|was|were|has|have|had|s?he|you|they|patient|denie[sd]|admitted|treated)\b",
    re.IGNORECASE,
)
LABEL = re.compile(r"[\w'/&-]{1,30}(?:\s[\w'/&-]{1,30}){0,4}\s?:(?!\d)")  # "Ward round:", but not "10:30"
COUNTED = re.compile(r"\b(?:type|stage|grade|class|day|week|level|room|number|of|x) ?$", re.IGNORECASE)

_PLAIN = str.maketrans(dict.fromkeys("\r\v\f\x85\u2028\u2029", "\n") | {"’": "'", "\ufeff": " "})
_SOLID = re.compile(r"\S++(?: \S++)*+")  # words that are one space apart already


def plain(text: str) -> str:
    """Return the text at the same length, with one kind of line end and zeros for MIMIC's placeholders."""
    text = PLACEHOLDER.sub(lambda found: "0" * len(found[0]) if found[1] else found[0], text)
    return text.replace("\r\n", " \n").translate(_PLAIN)


def squeezed(text: str, start: int, end: int) -> tuple[str, Sequence[int]]:
    """Return a part of the text with one space or tab between words, and each character's index in `text`."""
    parts: list[str] = []
    places = array("q")
    for word in _SOLID.finditer(text, start, end):
        if parts:
            gap = text[places[-1] + 1 : word.start()]
            parts.append("\t" if "\t" in gap and "\n" not in gap else " ")
            places.append(places[-1] + 1)
        parts.append(word[0])
        places.extend(range(*word.span()))
    return "".join(parts), places


def dangles(text: str, end: int) -> bool:
    """Say whether the words before `end` need more to follow, as "no history of" does."""
    end -= text[end - 1 : end].isspace()
    return bool(_DANGLING.search(text, max(0, end - 12), end))
