"""A note with markup as plain text of the same length, so that an offset into one is one into the other."""

import html
import re
from html.entities import html5

from nclib.coder.text import columns
from nclib.errors import UserError

_TITLES = {f"h{level}" for level in range(1, 7)}
_PARAGRAPHS = _TITLES | {"p", "blockquote", "pre", "section", "article", "hr", "title"}
_LINES = {"div", "ul", "ol", "dl", "table", "caption", "header", "footer", "fieldset", "legend", "body"}
_ROWS = {"tr", "li", "dt", "dd"}
_CELLS = {"td", "th"}
_STYLES = "span|font|strong|em|b|i|u|a|sub|sup|small|big|mark|abbr|code|tt|ins|img|input|label|br"
_KNOWN = "|".join([*sorted(_PARAGRAPHS | _LINES | _ROWS | _CELLS), _STYLES, "html|head|meta|script|style"])
_INLINE = re.compile(rf"{_STYLES}|content|\w+:\w+")  # the last are Word's
_BLOCK_END = "\t\n"  # the tab tells this line end from one that only wraps a sentence

# "<b and c>" is no proof of HTML: a tag is, if it is bare or gives an attribute a value.
_PROOF = re.compile(rf"</?(?:{_KNOWN})(?:\s*+/?>|\s++[\w-]++=)|<!doctype\s|<\?xml\s", re.IGNORECASE)
# No alternative reads past the next "<" and then fails, so the search is linear.
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(?P<code>script|style)\b[^<>]*+>.*?(?:</(?P=code)\s*+>|\Z)|<[!?][^<>]*+>"
    r"""|<(?P<name>/?[a-z][\w:-]*+)(?:[\s/](?:"[^"<]*+"|'[^'<]*+'|[^<>])*+)?>""",
    re.IGNORECASE | re.DOTALL,
)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|(?P<name>[A-Za-z]\w{1,30}));")
_BOX = re.compile(r"""<input\b[^<]*?type=["']?(?:checkbox|radio)""", re.IGNORECASE)
_ESCAPED_LINE_END = re.compile(
    r"\\(?:\.br|\.sp\d?|X0D0A|X0D\\\\X0A|X0[AD])\\|(?:\\r)?\\n|_x000D_\n?"
)  # HL7, JSON, Excel
_RTF = re.compile(r"[\s\ufeff]*+\{\\rtf")


def refuse_rtf(text: str) -> None:
    if _RTF.match(text):
        raise UserError("this note is in RTF, which is not read: save it as plain text or HTML")


def without_markup(text: str) -> str:
    """Return the text with its HTML blanked, and its entities, escapes and ticks read, at the same length."""
    text = _ESCAPED_LINE_END.sub(lambda escape: "\n".rjust(len(escape[0])), text)
    if _PROOF.search(text) or "-->" in text.partition("<!--")[2]:
        text = _without_tags(text)
    return columns.with_answers(_ENTITY.sub(_character, text))


def _without_tags(text: str) -> str:
    runs: list[list[re.Match[str]]] = []  # of tags with only white space between them
    for tag in _TAG.finditer(text):
        if not runs or text[runs[-1][-1].end() : tag.start()].strip():
            runs.append([])
        runs[-1].append(tag)
    parts = []
    done = 0
    for run in runs:
        start = done + len(text[done : run[0].start()].rstrip())
        end = run[-1].end()
        while end < len(text) and text[end].isspace():
            end += 1
        # The line end comes last, or the blanks would look like the next line's indentation.
        parts += [text[done:start], _separator(run, text[start:end]).rjust(end - start)]
        done = end
    return "".join(parts) + text[done:]


def _separator(run: list[re.Match[str]], source: str) -> str:
    """Return what a browser would show for some adjacent tags. It is never longer than they are."""
    tags = [(tag["name"] or "").lower() for tag in run]
    names = {name.lstrip("/") for name in tags}
    boxes = ["[x]" if "checked" in tag[0].lower() else "[ ]" for tag in run if _BOX.match(tag[0])]
    if _TITLES.intersection(tags):
        gap = "\n\n\n"  # two blank lines end any section, whatever the new title says
    elif names & _ROWS:
        gap = "\n\n" if {"/ul", "/ol", "/table"}.intersection(tags) and "li" not in tags else _BLOCK_END
    elif names & _CELLS:
        gap = "\t" * max(1, sum(map(tags.count, _CELLS)))  # an empty cell keeps its column
    elif names & _PARAGRAPHS or tags.count("br") > 1:
        gap = "\n\n"
    elif names & _LINES or any(tag.startswith("/") and not _INLINE.fullmatch(tag[1:]) for tag in tags):
        gap = _BLOCK_END
    elif "br" in names:
        gap = "\n"
    else:
        gap = "\n" * min(3, source.count("\n") or source.count("\r"))
    return gap + "".join(boxes)


def _character(entity: re.Match[str]) -> str:
    if entity["name"] and f"{entity['name']};" not in html5:
        return entity[0]
    return html.unescape(entity[0]).replace("\xa0", " ").ljust(len(entity[0]))
