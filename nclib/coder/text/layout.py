"""A note as a sequence of items (sentences, list items, headings and form lines), each under its heading."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from nclib.coder.text import forms, lines, sentences
from nclib.coder.text.wording import HEADING, LABEL, RELATIVE, SYSTEM, dangles, plain, squeezed

# Where nothing else ends a section, these do.
MOST_ITEMS = 40
MOST_SENTENCES = 10

_ALONE = re.compile(rf"(?:{HEADING})[\s.*_=#-]*+", re.IGNORECASE)
_INLINE = re.compile(
    rf"(?<![\w'/-])(?P<name>{HEADING})(?:(?P<colon>\*{{0,2}}\s?:\*{{0,2}})|(?P<dash>\s[-–—]|\t)"
    r"|(?=\s(?!of\b|is\b)(?-i:[A-Z][a-z]|[•#]|1\.)))",
    re.IGNORECASE,
)
_ANSWERED = re.compile(r"[:?-]\s(?:no|denie[sd])\s$", re.IGNORECASE)
_NEXT_LABEL = re.compile(r"(?<=[a-z\d)]\s)(?:[A-Z][A-Za-z/&]{1,30}\s){0,3}[A-Z][A-Za-z/&]{1,30}\s?:(?!\d)")
_SUBHEADING = re.compile(rf"\b(?:{RELATIVE})\b|^(?:{SYSTEM})\s?:", re.IGNORECASE)
_SYSTEM = re.compile(rf"(?:{SYSTEM})\s?:", re.IGNORECASE)
_CAPITALS = re.compile(r"[A-Z][A-Z /&]{6,40}")
_WORD = re.compile(r"[^\W_]")


class Item(NamedTuple):
    start: int
    end: int
    kind: str = "sentence"  # or "heading", "listed" (it had a bullet or a number) or "field" (of a form)
    answer: str = ""  # a field's: "yes", "no" or "open"
    heading: str = ""  # the words of the heading that governs it; a heading governs itself


@dataclass
class _Section:
    heading: str
    block: lines.Block
    marker: str
    is_inline: bool
    first: tuple[str, int] | None = None  # the marker and the indent of its first line
    is_double_spaced: bool = True
    has_lower_case: bool = False
    items: int = 0
    sentences: int = 0

    def takes(self, block: lines.Block, marker: str) -> bool:
        """Say whether the next line is still of this section, and note how the section is laid out."""
        is_deeper = block.indent > self.block.indent
        if marker and marker == self.marker and not is_deeper:  # the heading was one item of a list
            return False
        if self.first is None:
            self.first = (marker, block.indent)
            self.is_double_spaced = block.blank_lines > 0
            return not self.is_inline or (not block.blank_lines and bool(marker or is_deeper))
        first_marker, first_indent = self.first
        if (first_marker and not marker and block.indent <= first_indent) or block.blank_lines > 1:
            return False
        if first_indent > self.block.indent and not is_deeper:
            return False
        self.is_double_spaced &= block.blank_lines > 0 and (bool(marker) or not self.sentences)
        return self.is_double_spaced or not block.blank_lines


def items(text: str) -> list[Item]:
    """Return the note's items in order. They hold every word but the numbers, letters and ticks of lists."""
    text = plain(text)
    found = []
    section: _Section | None = None
    for block in lines.blocks(text):
        words, places = squeezed(text, block.start, block.end)
        bullet = sentences.MARKER.match(words)
        marker = re.sub(r"\w+", "1", bullet[0].strip()) if bullet else ""
        pieces = list(_pieces(words))
        if pieces and section and not section.takes(block, marker):
            section = None
        if len(pieces) == 1 and not pieces[0].answer and _is_title(words, section):
            pieces = [pieces[0]._replace(kind="heading")]
        for piece in pieces:
            own = words[piece.start : piece.end]
            if section and not block.blank_lines and _SYSTEM.fullmatch(own):  # "Cardiac:" divides a section
                piece = piece._replace(kind="sentence")
            if piece.kind == "heading":
                section = _Section(own, block, marker, is_inline=piece is not pieces[-1])
            elif section and piece.kind != "field":
                section.items += 1
                section.has_lower_case |= not own.isupper()
                section.sentences += piece.kind == "sentence" and own.endswith(".")
                label = LABEL.match(own) if piece.kind == "sentence" else None
                is_foreign = label and not _SUBHEADING.search(label[0])  # "Ward round:", but not "Mother:"
                if is_foreign or section.items > MOST_ITEMS or section.sentences > MOST_SENTENCES:
                    section = None
            start, end = places[piece.start], places[piece.end - 1] + 1
            found.append(Item(start, end, piece.kind, piece.answer, section.heading if section else ""))
    return found


def _is_title(line: str, section: _Section | None) -> bool:
    """Say whether a line is a heading by its looks alone, whatever its words."""
    if line.startswith("##") or (line.startswith("**") and line.endswith("**")):
        return True
    # Capitals after items that had none. Shorter ones are acronyms, and a list in capitals has no contrast.
    return bool(section and section.has_lower_case and _CAPITALS.fullmatch(line))


def _pieces(text: str) -> Iterator[Item]:
    """Yield the items of one squeezed block, with offsets into it."""
    for start, end in _cut(0, len(text), sentences.numbers(text)):
        marker = sentences.MARKER.match(text, start, end)
        body = marker.end() if marker else start
        for low, high in _cut(body, end, sentences.ends(text[body:end])):
            low = start if low == body else low
            for first, last, kind, answer in _parts(text[low:high]):
                if piece := _trimmed(text, Item(low + first, low + last, kind, answer)):
                    leads_in = text[piece.end - 1] == ":"
                    is_alone = not answer and _ALONE.fullmatch(text, piece.start, piece.end)
                    yield piece._replace(kind="heading") if leads_in or is_alone else piece


def _parts(text: str) -> Iterator[tuple[int, int, str, str]]:
    """Yield the headings, fields and list items that one sentence holds, as it does without its line ends."""
    for start, end, is_heading in _around_headings(text):
        if is_heading:
            yield start, end, "heading", ""
            continue
        done = start
        for low, high, answer in [*forms.fields(text[start:end]), (end - start, end - start, "")]:
            between = text[done : start + low]
            labels = [at.start() for at in _NEXT_LABEL.finditer(between) if not dangles(between, at.start())]
            for first, last in _cut(done, start + low, sorted([*labels, *sentences.bullets(between)])):
                yield first, last, "sentence", ""
            yield start + low, start + high, "field", answer
            done = start + high


def _around_headings(text: str) -> Iterator[tuple[int, int, bool]]:
    """Yield the known headings within a sentence, and the stretches around them."""
    done = 0
    opening = _WORD.search(text, marker.end() if (marker := sentences.MARKER.match(text)) else 0)
    for found in _INLINE.finditer(text):
        name = found["name"]
        start = found.start()
        is_first = opening is not None and start == opening.start()
        if found["colon"]:
            stands_out = is_first or name[0].isupper() or " " in name
        else:
            stands_out = (is_first and found["dash"]) or name.isupper() or (name[0].isupper() and " " in name)
        is_in_phrase = dangles(text, start) and not _ANSWERED.search(text, max(0, start - 10), start)
        if stands_out and not is_in_phrase:
            yield done, start, False
            done = start
            if not forms.ANSWER_NEXT.match(text, found.end()):  # "Allergies: none" is a field
                done = found.end("colon") if found["colon"] else found.end("name")
                yield start, done, True
    yield done, len(text), False


def _cut(start: int, end: int, offsets: Iterable[int]) -> Iterator[tuple[int, int]]:
    """Yield the stretches between some offsets, which count from `start`."""
    return (pair for pair in pairwise([start, *(start + at for at in offsets), end]) if pair[0] < pair[1])


def _trimmed(text: str, item: Item) -> Item | None:
    """Return the item without its bullet, its box and the separators around it, if any word is left."""
    start = item.start
    end = item.end
    kind = item.kind
    while start < end:
        if marker := sentences.MARKER.match(text, start, end) or forms.BOX.match(text, start, end):
            start = marker.end()
            kind = "listed" if kind == "sentence" else kind
        elif text[start] in " \t,;:|)":
            start += 1
        else:
            break
    end = start + len(text[start:end].rstrip(" \t|*"))
    return item._replace(start=start, end=end, kind=kind) if _WORD.search(text, start, end) else None
