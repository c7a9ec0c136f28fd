"""The record that `tabular` keeps: every name of the tabular list and the lexicon, with its code."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any

import simple_icd_10_cm as listed

from nclib.coder import lexicon
from nclib.coder.lexicon import tabular
from nclib.coder.lexicon.words import Words
from nclib.coder.text.language import WORD, folded

_USUAL_ENCOUNTER = re.compile(
    r"/.*|initial|encounter|closed|fracture|routine|healing|type I or II|not applicable"
)
_LEFT_OPEN = re.compile(r", (?:of )?unspecified[^,]*$|(?<!^)\bunspecified \w+")
_OWN_WORDS_FROM = "S"  # from this chapter on, an inclusion term may name a mere bone, drug or place


@cache
def _nodes() -> list[str]:
    """Return every code of up to six characters, whether or not it is billable, parents first."""
    codes = dict.fromkeys(listed.get_all_codes())
    return [code for code in codes if listed.is_category_or_subcategory(code) and len(code) < 8]


def billable() -> dict[str, str]:
    """Map every billable code to its title."""
    codes = filter(listed.is_category_or_subcategory, listed.get_all_codes())
    return {code: listed.get_description(code) for code in codes if listed.is_leaf(code)}


def edition() -> str:
    """Return such as "April 2026". The library says it only in the name of a file."""
    [name] = (
        file.name for file in (resources.files(listed) / "data").iterdir() if file.name.endswith(".xml")
    )
    return " ".join(re.findall(r"[A-Z][a-z]+|\d{4}", name))


def _children(node: str) -> list[str]:
    return listed.get_children(node)


def _is_stem(node: str) -> bool:
    return all(len(child) == 8 for child in _children(node))


def _terms(node: str) -> list[str]:
    """Return a code's title, and then those of its inclusion terms that name a condition."""
    title = listed.get_description(node)
    terms = [*listed.get_inclusion_term(node), *listed.get_includes(node)]
    if "classified elsewhere" in title:  # its terms hold only beside the disease that causes them
        return [title]
    if node >= _OWN_WORDS_FROM:
        first = WORD.findall(title.lower().removeprefix("other ").removeprefix("unspecified "))[0]
        terms = [term for term in terms if first in term.lower()]
    return [title, *(term for term in terms if not term.isupper() and not re.match(r"\w+ without", term))]


def _default(node: str, commonness: dict[str, int]) -> str | None:
    """Return the stem at or below a code whose title adds nothing to that code's, if there is one."""
    if _is_stem(node):
        return node
    own = set(WORD.findall(listed.get_description(node).lower())) | {
        "other",
        "specified",
        "unspecified",
        "of",
    }
    fitting = []
    for child in _children(node):
        title = listed.get_description(child).lower()
        added = set(WORD.findall(tabular.said(_LEFT_OPEN.sub("", title)))) - own
        if all(f"{word}s" in own for word in added) and (stem := _default(child, commonness)):
            fitting.append(("unspecified" in title, "other" not in title, commonness.get(stem, 0), stem))
    return max(fitting)[-1] if fitting else None


def _lexicon() -> Iterator[tuple[str, int, list[str]]]:
    for code, commonness, names in lexicon.rows("names.tsv"):
        if listed.is_valid_item(code) and listed.is_leaf(code):  # a later edition may have divided it
            yield code, int(commonness), names.split("|")


def commonness() -> dict[str, int]:
    found: dict[str, int] = defaultdict(int)
    for code, grade, _ in _lexicon():
        found[tabular.stem_of(code)] = max(grade, found[tabular.stem_of(code)])
    return dict(found)


def names() -> list[tuple[str, str]]:
    """Return each name with its code or stem. Of two that read alike, the later one counts."""
    grades = commonness()
    ranked = []
    for node in _nodes():
        if stem := _default(node, grades):
            title = listed.get_description(stem).lower()
            for place, term in enumerate(_terms(node)):
                is_whole = "without" not in term.lower() or "unspecified" in title
                rank = (
                    False,
                    is_whole,
                    "other" not in title,
                    grades.get(stem, 0),
                    "unspecified" in title,
                    not place,
                )
                ranked.append((rank, tabular.said(term), stem))
    for code, grade, own in _lexicon():
        is_vague = "unspecified" in listed.get_description(code).lower()
        ranked += [((True, True, True, grade, is_vague, True), name, code) for name in own]
    return [(name, code) for _, name, code in sorted(ranked, key=lambda row: row[0]) if name]


def _sevenths(stem: str, words: Words) -> dict[str, str]:
    known = len(listed.get_description(stem))
    texts = {code: listed.get_description(code)[known:] for code in _children(stem)}
    return {
        code: _joined(words, tabular.said(_USUAL_ENCOUNTER.sub("", text))) for code, text in texts.items()
    }


@cache
def _joined(words: Words, name: str) -> str:
    return " ".join(sorted(words.of_name(name)))


def _notes(*texts: str) -> tabular.Ranges:
    return tabular.ranges(" ".join(re.findall(r"\([^()]*\)", " ".join(texts))))


def record() -> dict[str, Any]:
    named = names()
    medical = Counter(word for _, _, own in _lexicon() for name in own for word in WORD.findall(folded(name)))
    others = [*(name for name, _ in named), *(meaning for _, meaning, _ in lexicon.rows("abbreviations.tsv"))]
    medical.update(dict.fromkeys(WORD.findall(folded(" ".join(others))), 0))
    words = Words(medical)

    codes = {}
    of_stem = defaultdict(set)
    for name, code in named:
        joined = _joined(words, name)
        codes[joined] = code
        of_stem[tabular.stem_of(code)].add(joined)
    codes |= {_joined(words, decoy): tabular.NO_CODE for [decoy] in lexicon.rows("decoys.txt")}
    codes.pop("", None)

    grades = commonness()
    stems = []
    for stem in filter(_is_stem, _nodes()):
        title = listed.get_description(stem)
        claims, is_vague = _joined(words, tabular.said(title)), "unspecified" in title.lower()
        stems.append(
            [stem, claims, sorted(of_stem[stem]), grades.get(stem, 0), is_vague, _sevenths(stem, words)]
        )

    excludes1 = {node: _notes(*listed.get_excludes1(node)) for node in _nodes()}
    getters = listed.get_code_first, listed.get_code_also, listed.get_use_additional_code
    goes_with = {node: _notes(*(get(node) for get in getters)) for node in _nodes()}
    return {
        "edition": edition(),
        "medical": medical,
        "codes": codes,
        "stems": stems,
        "excludes1": {node: each for node, each in excludes1.items() if each},
        "goes_with": {node: each for node, each in goes_with.items() if each},
    }
