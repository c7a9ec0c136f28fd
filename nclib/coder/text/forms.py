"""The fields of a form: "Asthma: No", "Gout ..... Y", "[ ] Anemia", one or several to a line."""

import re
from typing import NamedTuple

from nclib.coder.text.wording import PROSE, dangles

YES, NO, UNANSWERED = "yes", "no", "open"

_TICKED = r"\[\s?[xX✓✔√*+Yy]\s?\]|\(\s?[xX✓✔+]\s?\)|[☑☒✓✔✅]"
_BOX = rf"(?:{_TICKED}|\[\s?[-_Nn]?\s?\]|\((?:\s|\s?[-–−]\s?)\)|[☐□⬜])"
_WORD = r"(?:yes|no|y|n)\b"
_NO = (
    r"no(?: (?:known |prior )?(?:history|hx|evidence|signs?)(?: of (?:it|this))?)?|never(?: had(?: it)?)?|nil"
    r"|none(?: (?:known|reported|noted|seen))?|(?:patient |pt )?denie[sd]|neg(?:ative)?|-ve|absent|false|n"
    r"|not (?:present|seen|found|detected|reported|noted|identified)|ruled out|excluded|non-?reactive"
)
_ANSWER = (
    rf"(?P<choice>(?:{_BOX}\s?{_WORD}[\s/|]{{0,3}}){{1,2}}(?<![\s/|])"
    rf"|{_WORD}\s?{_BOX}[\s/|]{{0,3}}{_WORD}\s?{_BOX})"
    r"|(?P<open>\(?y(?:es)?\s?/\s?no?\b\)?|(?P<unsure>unknown|unsure|not asked|n/a))"
    rf"|(?:(?P<no>{_NO})|(?P<yes>yes|y|true|present|positive))(?![\w/'-])"
)
_PROMPT = r"(?:\s?[(\[]?y(?:es)?\s?/\s?no?\b[)\]]?)?"
_REPLY = r"(?:a|answer):\s?"
_LEADER = r"(?<![._…])(?<![._…]\s)[._…](?:\s?[._…])++|…"
_DELIMITER = rf"\s?(?:\?\s{_REPLY}|[:=?|(–—]{{1,2}}|-{{1,2}}>?|{_LEADER})\s?|\t"
_FIELD = re.compile(rf"(?<=\S){_PROMPT}(?:(?P<delimiter>{_DELIMITER})|\s)(?:{_ANSWER})", re.IGNORECASE)
_OVER = r"(?:[\s.!;|]{0,4}$|\s?[,;|()\t]|\s[-–—]\s)"
_IS_OVER = re.compile(_OVER)
_IS_LAST = re.compile(r"[\s.!;|)]{0,4}$")
_NEXT_LABEL = re.compile(r"\s[A-Z][\w'/]{0,30}(?:\s[\w'/]{1,30}){0,2}\s?[:?]")
_LAST_WORD = re.compile(r"(?<=[a-z]{2}\s)[A-Z][a-z]")
ANSWER_NEXT = re.compile(
    rf"{_PROMPT}[\s:]{{0,2}}(?:{_REPLY})?(?:{_ANSWER})(?:{_OVER}|[.!]|(?-i:{_NEXT_LABEL.pattern}))",
    re.IGNORECASE,
)
ANSWER_ALONE = re.compile(rf"(?:{_REPLY})?(?:{_ANSWER})\.?", re.IGNORECASE)
_ANSWER_FIRST = re.compile(rf"\s?(?:{_ANSWER})(?(choice)\s|(?:\s[-–—|]\s|\t))(?=\w)", re.IGNORECASE)
BOX = re.compile(_BOX)
YES_OR_NO = re.compile(rf"yes\s?{_BOX}\s?no\b", re.IGNORECASE)  # whose "no" denies nothing by itself
_TICK = re.compile(_TICKED)
_SHORT = ("no", "n", "y", "none", "never", "denies", "denied")
_LONGEST_LABEL = 80  # characters, between two answers on one line


class Field(NamedTuple):
    start: int
    end: int
    answer: str


def fields(text: str) -> list[Field]:
    """Return the fields of one squeezed sentence or line, in order. Other words may lie between them."""
    if (first := _ANSWER_FIRST.match(text)) and len(BOX.findall(first[0])) != 1 and not PROSE.search(text):
        return [Field(0, len(text), _meaning(first))]
    answers = _answers(text)
    if not answers:
        return _boxes(text)
    found = []
    done = 0
    for match in answers:
        answer = _meaning(match)
        is_result = match[0].lower().endswith(("negative", "neg", "-ve"))
        start = done + _label_start(text[done : match.start()], is_result or not match["delimiter"])
        # What follows the last yes is its detail: "Diabetes: yes, type 2".
        has_detail = answer == YES and not _NEXT_LABEL.match(text, match.end())
        is_last = match is answers[-1] and (has_detail or _IS_LAST.match(text, match.end()))
        done = len(text) if is_last else match.end()
        found.append(Field(start, done, answer))
    return found


def _answers(text: str) -> list[re.Match[str]]:
    """Return the words that answer a label. In "Lungs: no wheeze", "no" does not."""
    answers: list[re.Match[str]] = []
    for match in reversed(list(_FIELD.finditer(text))):
        word = (match["no"] or match["yes"] or "").lower()
        end = match.end()
        delimiter = match["delimiter"]
        if delimiter == "-" and word not in ("yes", "no"):  # "triple-negative"
            continue
        is_bare = not delimiter and "/" not in match[0] and not match["choice"]
        if is_bare and (word not in ("yes", "no", "y", "n") or dangles(text, match.start())):
            continue
        is_in_row = answers and answers[-1]["delimiter"] == delimiter
        if (
            (_IS_LAST if is_bare and len(word) == 1 else _IS_OVER).match(text, end)
            or (is_in_row and answers[-1].start() - end < _LONGEST_LABEL and word in _SHORT)
            or (delimiter and (word == "yes" or _NEXT_LABEL.match(text, end)))
            or (word == "yes" and answers)
            or (match["open"] and not match["unsure"])
            or len(BOX.findall(match[0])) > 1
        ):
            answers.append(match)
    return answers[::-1]


def _meaning(match: re.Match[str]) -> str:
    if not (choice := match["choice"]):
        if match["yes"]:
            return YES
        return NO if match["no"] else UNANSWERED
    words = re.findall(_WORD, BOX.sub(" ", choice).lower())
    ticked = [word for word, box in zip(words, BOX.findall(choice), strict=True) if _TICK.match(box)]
    if len(ticked) != 1:
        return UNANSWERED
    return YES if ticked[0].startswith("y") else NO


def _label_start(label: str, is_narrow: bool) -> int:
    """Return where the label begins, in words that may hold an earlier statement too."""
    if re.match(r"(?i)\W{0,3}(?:do|does|did|have|are|any)\b", label):
        return 0
    starts = [word.start() for word in _LAST_WORD.finditer(label) if not dangles(label, word.start())]
    if is_narrow or ":" in label or PROSE.search(label):
        starts.append(label.rfind(",") + 1)
    return max([label.rstrip(": ").rfind(":") + 1, *starts])


def _boxes(text: str) -> list[Field]:
    """Return the fields of a checklist, whose boxes stand before their labels or after them."""
    boxes = list(BOX.finditer(text))
    if not boxes:
        return []
    answers = [YES if _TICK.match(box[0]) else NO for box in boxes]
    opening = text[: boxes[0].start()].rstrip()
    is_sign = boxes[0][0].strip("( )") in ("+", "-", "–", "−") and not opening.endswith(",")
    if opening and not opening.endswith(":") and (is_sign or _IS_OVER.match(text, boxes[-1].end())):
        starts = [0, *(box.end() for box in boxes)]
        return [
            Field(start + _label_start(text[start : box.start()], is_sign), box.end(), answer)
            for start, box, answer in zip(starts, boxes, answers, strict=False)
        ]
    ends = [*(box.start() for box in boxes[1:]), len(text)]
    return [Field(box.start(), end, answer) for box, end, answer in zip(boxes, ends, answers, strict=True)]
