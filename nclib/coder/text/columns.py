"""A form with a column for Yes and one for No, rewritten at the same length with an answer in each row."""

import re

_ANSWER = re.compile(
    r"(?<!\S)(?:(?P<yes>yes|y|present|positive|reports)|no|n|absent|negative|denie[sd])(?!\S)", re.I
)
_TICK = re.compile(r"(?<!\S)(?:[x*✓✔√☑☒●]|\[[x✓✔]\]|\([x✓✔]\))(?!\S)", re.IGNORECASE)
_EMPTY_BOX = re.compile(r"\[ ?\]|\( \)|[☐□○]")
_IN_A_SENTENCE = re.compile(
    r"\b(?:no|denie[sd]|negative|present|yes) (?!yes|no\b)\w|[\[(]\s?x?\s?[\])]", re.IGNORECASE
)
_SEPARATORS = "\t|;,"
_AS_SPACES = str.maketrans(_SEPARATORS, " " * len(_SEPARATORS))
_LONGEST_ROW = 300  # characters
_LONGEST_HEADER = 8  # words


def with_answers(text: str) -> str:
    """Turn each tick under Yes into Y, and each under No into N."""
    lines = text.splitlines(keepends=True)
    header = ""
    for number, line in enumerate(lines):
        if len(line) > _LONGEST_ROW:
            header = ""
        elif _is_header(line):
            header = line
            lines[number] = _blank(line)  # its No would deny the first row
        elif line.isspace() and lines[number - 1].strip():  # the table has had its rows
            header = ""
        elif header:
            lines[number] = _answered(line, header)
    return "".join(lines)


def _is_header(line: str) -> bool:
    spaced = line.translate(_AS_SPACES)
    answers = list(_ANSWER.finditer(spaced))
    if len(answers) != 2 or len(spaced.split()) > _LONGEST_HEADER:
        return False
    first, second = answers
    is_pair = bool(first["yes"]) != bool(second["yes"]) and spaced[first.end() : second.start()].isspace()
    return is_pair and not _IN_A_SENTENCE.search(line)


def _answered(row: str, header: str) -> str:
    ticks = list(_TICK.finditer(row.translate(_AS_SPACES)))
    if not ticks:
        return row
    tick = ticks[-1]
    answers = _ANSWER.finditer(header.translate(_AS_SPACES))
    if separator := _separator(row, header):
        cell = row.count(separator, 0, tick.start())
        above = next((each for each in answers if header.count(separator, 0, each.start()) == cell), None)
    elif row[: tick.start()].endswith("  "):  # the columns are aligned with spaces
        above = min(answers, key=lambda each: abs(sum(each.span()) - sum(tick.span())))
    else:
        above = None
    if not above:  # a tick under "Unsure" affirms nothing
        return _blank(row) if separator and cell else row
    label = _EMPTY_BOX.sub(lambda box: " " * len(box[0]), row[: tick.start()])
    rest = _EMPTY_BOX.sub(lambda box: " " * len(box[0]), row[tick.end() :])
    name = label.rstrip(f" {_SEPARATORS}")
    gap = "\t".ljust(len(label) - len(name))[: len(label) - len(name)]
    answer = ("Y" if above["yes"] else "N").ljust(len(tick[0]))
    return name + gap + answer + re.sub(r"[;,|](?=\W*$)", " ", rest)


def _separator(row: str, header: str) -> str:
    return next((each for each in _SEPARATORS if each in header and each in row), "")


def _blank(line: str) -> str:
    return re.sub(r"[^\r\n]", " ", line)
