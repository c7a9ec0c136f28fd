"""What each item of a note is for: a line of the diagnoses, the prose around them, the story, or an aside."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from nclib.coder.guidelines import cues
from nclib.coder.text.assertions import Parsed
from nclib.coder.text.layout import Item
from nclib.coder.text.wording import HEADING, LABEL


class Standing(IntEnum):
    ASIDE = 0  # under allergies, medications, vaccines or orders
    TOLD = 1
    ASSESSED = 2  # in the prose of an assessment
    LISTED = 3  # as one of the diagnoses


class Placed(NamedTuple):
    item: Item
    standing: Standing
    role: str | None  # of the heading or the label that governs it


_KNOWN = re.compile(HEADING, re.IGNORECASE)
_LONGEST_HEADING = 80  # characters
_LONGEST_PROBLEM = 5  # words, of a line of the plan that repeats a diagnosis
_BESIDE_A_HEADING = re.compile(r"\([^()]*\)|\d+[/.-]\d+[/.-]\d+")  # a remark or a date
_AFTER_A_HEADING = re.compile(r"[:\n]| [-–—] | ?\.{3,}| ?\*\*|\Z")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_LINE_END = re.compile(r"[^\w\n]*(?:\n|\Z)")
_LINE_START = re.compile(r"(?:\A|\n)[^\w\n]*(?:\w{1,2}[.)][^\w\n]*)?\Z")


def _role(heading: str) -> str | None:
    """Return a key of `cues.ROLES`, or None for words that are no heading."""
    name = " ".join(_BESIDE_A_HEADING.sub(" ", heading.lower()).strip(" \t\n:.*_=#-|[]").split())
    is_known = _KNOWN.fullmatch(name)
    if len(name) > _LONGEST_HEADING or not (is_known or cues.ONLY_HEADING_WORDS.fullmatch(name)):
        return None
    roles = (role for role, words in cues.ROLES.items() if words.search(name))
    return "other" if cues.NOT_THE_PATIENTS.search(name) else next(roles, "other" if is_known else None)


def _label_end(text: str, item: Item, begins_line: bool) -> int:
    """Return where the heading or the label that an item begins with ends, or its start if it has none."""
    opening = text[item.start : item.start + _LONGEST_HEADING + 1]
    if begins_line and item.kind != "listed" and (mark := _AFTER_A_HEADING.search(opening)):
        words = opening[: mark.start()]
        if _role(words) and (len(words.split()) > 1 or mark[0].strip() or words.isupper() or "[" in words):
            return item.start + len(words + mark[0].rstrip())
    if item.kind == "heading":
        return item.end
    label = LABEL.match(text, item.start, item.end)
    return label.end() if label else item.start


def _is_a_problem(text: str, item: Item, label_end: int) -> bool:
    """Say whether what looks like a heading is one of an assessment's problems: "2. Allergies."."""
    line = text[max(0, item.start - 8) : label_end].rpartition("\n")[2].strip()
    return (
        bool(_LINE_END.match(text, label_end))
        and (line.endswith(".") or line[:1].isdigit())
        and line[-1] != ":"
    )


def _items(note: Parsed) -> list[Item]:
    """Return the items, with a label such as "Acute diastolic CHF:" in one piece again."""
    text = note.lined.text
    items: list[Item] = []
    for item in note.items:
        label = LABEL.match(text, item.start, item.end)
        goes_on = items and text[items[-1].end : item.start] == " " and text[items[-1].end - 1].isalpha()
        if label and goes_on and not _role(label[0]) and LABEL.match(text, items[-1].start, item.end):
            items[-1] = items[-1]._replace(end=item.end)
        else:
            items.append(item)
    return items


@dataclass
class _Place:
    """What governs the next item."""

    section: str | None = None  # "diagnoses" or "plan", from an assessment's heading until another's
    on_line: str | None = None  # the role of a label, which holds to the end of its line
    under: str | None = None  # the role of the last heading
    is_block: bool = False  # that heading had a line of its own, so it governs until a blank line at least
    ends_at_prose: bool = False  # the section is a list of diagnoses, and no assessment

    @property
    def role(self) -> str | None:
        return self.on_line or self.under

    def enter(self, role: str | None, is_alone: bool = False) -> None:
        """Pass a heading, which may be alone on its line. None is the story, which needs no heading."""
        if role == "diagnoses" or (role == "plan" and self.section):
            self.section, role = role, None
        elif is_alone:
            self.section = None
        self.on_line = self.under = role
        self.is_block = is_alone

    def of(self, text: str, item: Item, begins_line: bool) -> Placed:
        words = text[item.start : item.end]
        is_bare = not self.role and not cues.PROSE.search(words)
        if self.role == "aside":
            standing = Standing.ASIDE
        elif not self.section or self.role not in (None, "problem"):
            standing = Standing.TOLD
        elif self.section == "diagnoses":
            standing = Standing.LISTED if is_bare else Standing.ASSESSED
        elif is_bare and begins_line and len(words.split()) <= _LONGEST_PROBLEM:
            standing = Standing.LISTED
        else:
            standing = Standing.TOLD
        return Placed(item, standing, self.role)


def _story(text: str, item: Item, is_in_a_block: bool) -> re.Match[str] | None:
    """Find where an item goes back to the patient's story. After a mere label, a pronoun shows that."""
    story = cues.STORY.search(text, item.start, item.end)
    if story or is_in_a_block or "." not in text[item.start - 3 : item.start]:
        return story
    return cues.PRONOUN.search(text, item.start, item.end)


def placed(note: Parsed) -> Iterator[Placed]:
    """Yield a note's items without its headings. A label, such as "Gout:", is an item of its own."""
    text = note.lined.text
    assessments = [item.start for item in note.items if cues.ASSESSMENT.match(text, item.start)]
    place = _Place()
    done = 0
    for item in _items(note):
        if item.end <= done:  # a cell of a table's header
            continue
        begins_line = bool(_LINE_START.search(text[max(0, item.start - 40) : item.start]))
        if begins_line or item.kind == "listed":
            place.on_line = None
        if _BLANK_LINE.search(text, done, item.start):
            place.is_block = False
            if (
                place.ends_at_prose
                and item.kind != "listed"
                and cues.PROSE.search(text, item.start, item.end + 80)
            ):
                place.section = None
        if not item.heading and not place.is_block:
            place.under = None
        start = _label_end(text, item, begins_line)
        if place.section == "diagnoses" and _is_a_problem(text, item, start):
            start = item.start
        label, done = text[item.start : start], max(start, item.end)
        if role := _role(label):
            is_a_scans = "impression" in label.lower() and assessments and item.start < assessments[-1]
            place.enter("other" if is_a_scans else role, bool(_LINE_END.match(text, start)))
            if role == "diagnoses":
                place.ends_at_prose = bool(cues.A_LIST.search(label))
        elif label:
            if item.kind == "heading" and not place.is_block:
                place.under = None
            yield place.of(text, item._replace(end=start), begins_line)
            place.on_line = place.role or ("remark" if cues.HANDLING.search(label) else "problem")
        elif place.role in ("aside", "operations") and (story := _story(text, item, place.is_block)):
            start = max(start, text.rfind("\n", start, story.start()) + 1)
            place.enter(None)
        if text[start : item.end].strip():
            yield place.of(text, item._replace(start=start), begins_line and not label)
        if role and item.kind == "field":  # "Allergies: none" is all that there is to say
            place.enter(None)
