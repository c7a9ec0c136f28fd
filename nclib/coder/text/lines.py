"""Which line ends of a note end something, and which only wrap a sentence.

A list of bare diagnoses and a wrapped sentence can look alike. The sentence gives itself away: a line stops
on a word like "of", or its lines are full and lead to a full stop.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from nclib.coder.text import forms, sentences
from nclib.coder.text.wording import COUNTED, HEADING, LABEL, PROSE, dangles

_NARROWEST, _USUAL, _WIDEST = 45, 70, 130  # characters to a wrapped line. MIMIC has 60 to 80.
_INK = re.compile(r"[^\s=_*#~|+–—-]")
_HEADING = re.compile(rf"\W{{0,4}}(?:{HEADING})\W{{0,4}}", re.IGNORECASE)
_CONNECTOR = re.compile(r"(?:or|nor|and|but|of|with|to|for|is|are|was|were|been|that|which|who|includes?)\b")
_OPENER = re.compile(r"(?:The|There|This|S?[Hh]e|Her|His|They|We|It|Patient|Pt|No|Denies|Has|Admitted)\b")


class Block(NamedTuple):
    """A line, or several that wrap."""

    start: int
    end: int
    indent: int
    blank_lines: int  # before it


class _Line(NamedTuple):
    block: Block
    text: str  # squeezed
    is_form: bool
    is_open: bool  # its last word needs another
    is_cell: bool  # it ends in a tab, as a row of a table or a block of HTML does


class _Paragraph(NamedTuple):
    width: int
    is_prose: bool
    is_wrapped: bool
    has_capitals: bool  # to begin its sentences


def blocks(text: str) -> Iterator[Block]:
    """Yield the lines of a `plain` text, with wrapped lines joined."""
    paragraph: list[_Line] = []
    start = blank_lines = 0
    for raw in text.split("\n"):
        words = " ".join(raw.split()) if _INK.search(raw) else ""  # a rule of dashes is a blank line
        if words:
            if blank_lines:
                yield from _joined(paragraph)
                paragraph = []
            block = Block(start, start + len(raw), len(raw) - len(raw.lstrip()), blank_lines)
            is_form = bool(forms.fields(words) or (" " not in words and forms.ANSWER_ALONE.fullmatch(words)))
            is_open = not is_form and dangles(words, len(words))
            paragraph.append(_Line(block, words, is_form, is_open, raw.rstrip(" ").endswith("\t")))
        blank_lines = 0 if words else blank_lines + 1
        start += len(raw) + 1
    yield from _joined(paragraph)


def _joined(lines: list[_Line]) -> Iterator[Block]:
    if len(lines) < 2:
        yield from (line.block for line in lines)
        return
    stops = [_stops(line, after.text) for line, after in pairwise(lines)] + [_stops(lines[-1], "")]
    is_wrapped = any(
        line.is_open or (after.text[0].islower() and own and not line.text.islower())
        for (line, after), own in zip(pairwise(lines), stops[1:], strict=True)
    )
    is_prose = is_wrapped or any(
        PROSE.search(line.text) or ". " in line.text[3:] for line in lines if not line.text.endswith(":")
    )
    paragraph = _Paragraph(
        max(len(line.text) for line in lines), is_prose, is_wrapped, lines[0].text[0].isupper()
    )

    # Backwards, since a line end is judged by whether the words after it come to a full stop.
    owners = [0]
    reaches_stop = bool(stops[-1])
    for at in reversed(range(len(lines) - 1)):
        is_over = len(lines[at].text) in stops[at]
        wraps = _wraps(lines[at], lines[at + 1], paragraph, is_over, reaches_stop)
        owners.append(owners[-1] + (not wraps))
        reaches_stop = bool(stops[at]) or (wraps and reaches_stop)
    for _, pairs in groupby(zip(reversed(owners), lines, strict=True), lambda pair: pair[0]):
        group = [line.block for _, line in pairs]
        yield group[0]._replace(end=group[-1].end)


def _stops(line: _Line, following: str) -> list[int]:
    marker = sentences.MARKER.match(line.text)
    ends = sentences.ends(f"{line.text} {following[:20]}")
    return [end for end in ends if (marker.end() if marker else 0) < end <= len(line.text)]


def _wraps(line: _Line, after: _Line, paragraph: _Paragraph, is_over: bool, reaches_stop: bool) -> bool:
    """Say whether `after` goes on with `line`. `is_over` says that a sentence ends where the line does."""
    text = line.text
    word = after.text.split(" ", 1)[0]
    is_lower = word.lstrip("(\"'")[:1].islower()
    is_open = 0.9 * min(paragraph.width, _USUAL) < len(text) + 1 + len(word) and len(text) < _WIDEST
    if forms.ANSWER_ALONE.fullmatch(after.text) and not line.is_form and not text.endswith("."):
        return True
    if sentences.MARKER.match(after.text):
        return word[0].isdigit() and bool(COUNTED.search(text[-8:]))
    if text.endswith(":") or forms.BOX.match(after.text):
        return False
    is_labelled = (
        after.is_form or LABEL.match(after.text) or (not is_lower and _HEADING.fullmatch(after.text))
    )
    if is_labelled and not line.is_open and (not is_lower or line.is_form or LABEL.match(text)):
        return bool(is_lower and reaches_stop and not is_over and after.text.endswith(" no"))
    if is_over:  # it matters only to the section of an inline heading, which runs to the block's end
        return is_open and paragraph.is_wrapped and not line.is_cell
    if line.is_open or text.endswith(".") or _CONNECTOR.match(word.lower() if text.isupper() else word):
        return True
    is_heading = _HEADING.fullmatch(text) and not (text.islower() and paragraph.is_prose and reaches_stop)
    if is_heading or line.is_cell:
        return False
    if not reaches_stop:
        hangs = sentences.MARKER.match(text) and (after.block.indent > line.block.indent or len(text) > 35)
        is_long = is_open and len(text) > _NARROWEST + 10 and (paragraph.is_prose or not text.islower())
        return is_lower and not line.is_form and bool(hangs or is_long)
    is_running = paragraph.is_prose and (paragraph.has_capitals or len(text) > _NARROWEST / 2)
    if is_lower and (is_running or not text.islower()):
        return True
    if word[0].isupper() and word[1:2].islower():  # a name, or the next item
        return is_open and paragraph.is_wrapped and not _OPENER.match(word)
    return is_open and (paragraph.is_prose or paragraph.width >= _NARROWEST)
