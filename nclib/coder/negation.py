"""Which words of a sentence are negated, by rules of the kind that NegEx made known. English only.

A negated finding is ranked low, so the rules would rather miss a negation than see one that is not there.
"""

import re

_BEFORE = re.compile(
    r"\b(?:no|without|nor|neither|den(?:y|ies|ied|ying)|negative for|free of|absence of|never had"
    r"|(?:not|\w+n't) (?:have|had|show|reveal|present|report))\b"
    r"(?!\s+(?:\w+\s+)?(?:change|improvement|response|increase|relief|success|doubt)s?\b)",
    re.IGNORECASE,
)
_AFTER = re.compile(
    r"\b(?:(?:is|are|was|were|been) (?:ruled out|excluded|absent|denied|not (?:seen|found|present))"
    r"|(?:is|are|was|were)n't (?:seen|found|present)"
    r"|ruled out(?=\s*[.;,]|\s*$))|:\s*(?:no|none|denied|absent)(?=\s*[.;,]|\s*$)",
    re.IGNORECASE,
)
_DOUBT = re.compile(r"(?:not|n't|to|should|must) be(?:en)? $|not $", re.IGNORECASE)  # "cannot be ruled out"
_NEW_CLAUSE = re.compile(
    r"\b(?:but|however|although|though|except|apart|besides|other than|yet|only|with|which|who|that|because"
    r"|due|until|when|while|after|since|despite|he|she|they|patient|has|had|is|was|are|were|present(?:s|ed|ing)"
    r"|admitted|diagnosed|developed|report(?:s|ed)|complain(?:s|ed)|endorses|positive)\b|\w+:|[;()]",
    re.IGNORECASE,
)
_NEXT_ITEM = re.compile(r",|\band\b", re.IGNORECASE)
_LAST_ITEM = re.compile(r"\bn?or\b", re.IGNORECASE)
_REACH = 160  # characters


def negated(sentence: str) -> list[tuple[int, int]]:
    """Return the (start, end) ranges of the sentence's characters that are negated."""
    ranges, sentence = [], sentence.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    for cue in _BEFORE.finditer(sentence):
        scope = _NEW_CLAUSE.split(sentence[cue.end() : cue.end() + _REACH], 1)[0]
        # "No fever, cough or rash" and "denies fever, cough" are lists; "no fever, pneumonia seen" is not.
        last = _LAST_ITEM.search(scope)
        is_list = cue[0].lower().startswith("den")
        stop = None if is_list else _NEXT_ITEM.search(scope, last.end() if last else 0)
        ranges.append((cue.end(), cue.end() + (stop.start() if stop else len(scope))))
    for cue in _AFTER.finditer(sentence):
        before = sentence[max(0, cue.start() - _REACH) : cue.start()]
        if not _DOUBT.search(before):
            scope = _NEXT_ITEM.split(_NEW_CLAUSE.split(before)[-1])[-1]
            ranges.append((cue.start() - len(scope), cue.start()))
    return ranges
