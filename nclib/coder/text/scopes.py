"""How far each cue reaches within one squeezed item.

No scope runs past the next cue of its kind, which takes over. So a sentence of many cues is read only once.
"""

import re
from collections.abc import Iterator

from nclib.coder.text import cues

Range = tuple[int, int]
_LONGEST_ITEM = 6  # words. A longer one is a clause, unless an "or" further on shows that the list goes on.


def negated(text: str) -> Iterator[Range]:
    """Yield the ranges that the item denies. They leave out the cue."""
    unbracketed = cues.ASIDE.sub(r" \1 ", text)
    for cue, _, limit in _each(cues.NEGATION, text):
        start = cue.end()
        if cues.PSEUDO.match(text, start + 1):
            continue
        if complete := cues.COMPLETE.search(text, start, limit):
            limit = limit if cue["list"] or "," in text[start : complete.start()] else complete.end()
        is_sure = bool(cue["list"] or cues.EVIDENCE.search(text, start, min(limit, start + 40)))
        is_list = is_sure or not cue["short"] or (cue[0][0] in "wW" and _follows(cues.EXAMINED, text, cue))
        yield start, _forward(unbracketed, start, limit, is_sure, is_list)
    for cue, earliest, _ in _each(cues.NEGATED_BEFORE, text):
        end = cue.start()
        verb = (cue["verb"] or cue["short"] or "").lower()
        if verb.startswith("be ") or _follows(cues.DOUBT, text, cue):
            continue
        is_plural = verb.startswith(("are", "were", "have")) or cue[0].lower() == "denied"
        start = _backward(text, earliest, end, is_plural)
        if cue["result"]:
            start = _tested(text, earliest, start, end, bool(verb))
        yield start, end
    yield from (word.span() for word in cues.NEGATED_WORD.finditer(text))


def opens_denied_list(text: str) -> bool:
    """Say whether an item denies one thing, with a cue that governs a list: "Denies chest pain;"."""
    found = list(cues.NEGATION.finditer(text))
    if not found:
        return False
    rest = text[found[-1].end() :]
    if evidence := cues.EVIDENCE.match(rest, 1):
        rest = rest[evidence.end() :]
    return bool(found[-1]["list"] or evidence) and "," not in rest and is_bare(rest.rpartition(":")[2])


def is_bare(text: str) -> bool:
    """Say whether some words are only findings, with nothing said of them."""
    says_more = any(pattern.search(text) for pattern in (cues.CLAUSE, cues.PREDICATE, cues.HINT))
    return not says_more and len(text.split()) <= _LONGEST_ITEM


def family(text: str) -> Iterator[Range]:
    """Yield the ranges that are about a relative. They hold the cue, which family-history codes match."""
    for cue, _, limit in _each(cues.FAMILY_HISTORY, text):
        limit = _until(cues.PATIENT, text, cue.end(), limit)
        yield cue.start(), _until(cues.AFTER_HISTORY, text, cue.end(), limit)
    for cue, _, limit in _each(cues.KIN, text):
        if cue["whose"]:
            yield cue.start(), _forward(text, cue.end(), limit, is_sure=False, is_list=False)
        elif cue["who"] or not _follows(cues.COMPANION, text, cue):
            yield cue.start(), _until(cues.PATIENT, text, cue.end(), limit)
    if cues.KIN_FIRST.match(text):
        yield 0, _until(cues.PATIENT, text, 0, len(text))
    for pattern in (cues.KIN_AFTER, cues.KIN_NOTED):
        for cue, earliest, _ in _each(pattern, text):
            end = _until(cues.OCCURS, text, earliest, cue.start())
            is_list = pattern is cues.KIN_AFTER and " and " in text[earliest:end]
            yield _backward(text, earliest, end, is_list), cue.end()


def risks(text: str) -> Iterator[Range]:
    """Yield the ranges of what is feared, prevented or looked for."""
    for cue, _, limit in _each(cues.RISK, text):
        end = _forward(text, cue.end(), limit, is_sure=True, is_list=True, is_subject=True)
        if not cues.CAME_TRUE.match(text, end):
            yield cue.end(), end
    yield from (word.span() for word in cues.RISK_AFTER.finditer(text))
    for cue, earliest, _ in _each(cues.PENDING, text):
        yield _backward(text, earliest, cue.start(), is_list=True), cue.start()


def conditions(text: str) -> Iterator[Range]:
    """Yield the ranges of clauses such as "if you have a fever", which have verbs of their own."""
    for cue, _, limit in _each(cues.CONDITION, text):
        if text.startswith(" no ", cue.end()) and cues.PSEUDO.match(text, cue.end() + 4):
            continue  # "if no improvement in the cough"
        course = cues.ITS_COURSE.match(text, cue.end() + 1, limit)
        start = course.end() if course else cue.end()
        end = _until(cues.CONSEQUENCE, text, start, limit)
        if text[cue.start() - 1 : cue.start()] == "(":
            end = _until(cues.BREAK, text, start, end)
        yield start, end


def _each(pattern: re.Pattern[str], text: str) -> Iterator[tuple[re.Match[str], int, int]]:
    """Yield each cue, with the end of the one before it and the start of the next."""
    found = list(pattern.finditer(text))
    ends = [0, *(cue.end() for cue in found)]
    starts = [*(cue.start() for cue in found[1:]), len(text)]
    return zip(found, ends, starts, strict=False)


def _follows(pattern: re.Pattern[str], text: str, cue: re.Match[str]) -> bool:
    return bool(pattern.search(text, max(0, cue.start() - 40), cue.start()))


def _until(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    found = pattern.search(text, start, limit)
    return found.start() if found else limit


def _forward(
    text: str, start: int, limit: int, is_sure: bool, is_list: bool, is_subject: bool = False
) -> int:
    """Return where the list that follows a cue ends.

    "Or" shows that all before it is one list. Without it, commas go on only if `is_list`, and only over bare
    findings. `is_sure` goes on after "or" and "and" too. `is_subject` lets a plural verb follow the list.
    """
    limit = _until(cues.BREAK, text, start + 2, max(limit, start))
    clause = cues.CLAUSE.search(text, start, limit)
    limit = clause.start() if clause else limit
    joints = list(cues.NEXT_ITEM.finditer(text, start, limit))
    has_verb = clause and clause["verb"] and not (is_subject and clause["plural"])
    if clause and len(joints) > 1 and cues.WAS_SEEN.match(text, clause.end()):
        has_verb = False
    end = joints[0].start() if joints else limit
    is_list = is_list and (is_sure or not cues.OR.search(text, start, end))
    stops = [*(joint.start() for joint in joints), limit][1:]
    for at, (joint, stop) in enumerate(zip(joints, stops, strict=True)):
        item = text[joint.end() : stop]
        predicate = cues.PREDICATE.search(item)
        if cues.OR.search(item, 0, predicate.start() if predicate else len(item)):
            end = stop
            is_list = is_list and is_sure
            continue
        # "No murmurs, rubs, gallops heard" is a list, where "no fever, pneumonia seen" is not.
        is_shared = at and predicate and predicate["seen"] and not item[predicate.end() :].strip(" .")
        if (predicate and not is_shared) or (has_verb and stop == limit) or not item.strip():
            break
        is_pair = at or len(text[start:stop].split()) <= 3  # "no nausea and vomiting"
        is_loose = joint[0].lower() == "and" and not (is_sure or is_pair)
        bare = cues.IN_A_NAME.sub("", item) if is_sure else item
        is_list = is_list and not (is_loose or cues.HINT.search(bare) or len(bare.split()) > _LONGEST_ITEM)
        end = stop if is_list else end
    return end


def _backward(text: str, earliest: int, end: int, is_list: bool) -> int:
    """Return where the subject that stands before a cue begins."""
    openings = list(cues.OPENING.finditer(text, earliest, end))
    start = openings[-1].end() if openings else earliest
    start = max(start, *(text.rfind(mark, start, end - 1) + 1 for mark in "(:"))
    joints = list(cues.NEXT_ITEM.finditer(text, start, end))
    if not joints:
        return start
    if not is_list:
        return joints[-1].end()
    # In "admitted with gout, MI and PE were ruled out", the first item belongs to the earlier words.
    return joints[0].end() if openings and openings[-1]["governs"] else start


def _tested(text: str, earliest: int, start: int, end: int, has_verb: bool) -> int:
    """Return where the subject of "negative" begins, or `end` if the word denies no finding."""
    tests = list(cues.TEST.finditer(text, earliest, end))
    if tests and not cues.OPENING.search(text, tests[-1].end(), end):
        return tests[-1].end()
    if cues.NOT_A_RESULT.search(text, max(earliest, start - 20), end):
        return end
    words = text[start:end].split()
    # In "breast cancer ER negative", only the last word is.
    return start if has_verb or len(words) <= 2 else end - len(words[-1]) - 1
