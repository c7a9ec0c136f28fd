"""A code system: its codes, with their titles, further names and parents."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path

from nclib import icd
from nclib.errors import COPY_AGAIN, UserError

FILE, FORMAT = "code_system.json", 1
WHO = "icd10who"
NO_CHAPTER = "Other codes"  # the chapter of a code with neither parent nor child
# For each of ICD-9's chapters in turn, ICD-10's on the same subject. Its sixth became three.
_ICD10_CHAPTERS = "I II IV III V - IX X XI XIV XV XII XIII XVII XVI XVIII XIX XXI XX"
_AS_ICD10 = dict(zip(icd.CHAPTERS, _ICD10_CHAPTERS.split(), strict=False))


def _bare(text: str) -> str:
    return re.sub(r"[\s.]", "", text).upper()


@dataclass(frozen=True, eq=False)
class CodeSystem:
    key: str  # in a label, `key:code`
    name: str  # as tables show it
    titles: Mapping[str, str] = field(default_factory=dict)  # by code
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by code, besides its title
    parents: Mapping[str, str] = field(default_factory=dict)  # by code or group
    groups: Mapping[str, str] = field(default_factory=dict)  # titles of the parents that are no codes

    def codes(self) -> Mapping[str, str]:
        """Map every code to its title."""
        return self.titles

    def find(self, text: str) -> str | None:
        """Return a code as the system spells it, from any case and with or without its dots."""
        return text.strip() if text.strip() in self.titles else self._by_bare.get(_bare(text))

    def spelled(self, text: str) -> str:
        if (code := self.find(text)) is None:
            raise UserError(f"{icd.shown(text)} is not a code of {self.name}")
        return code

    def has(self, code: str) -> bool:
        """Say whether it has a title for a code."""
        return code in self.titles

    def title(self, code: str) -> str:
        return self.titles[code]

    def further_names(self, code: str) -> Sequence[str]:
        return self.names.get(code, ())

    def lineage(self, code: str) -> list[str]:
        """Return a code's ancestors from its chapter down, and then the code."""
        found = [code]
        while found[0] in self.parents:
            found.insert(0, self.parents[found[0]])
        return found

    def is_leaf(self, code: str) -> bool:
        return code not in self._branches

    def chapter(self, code: str) -> str:
        """Return a key of `chapters`."""
        root = self.lineage(code)[0]
        return NO_CHAPTER if self.is_leaf(root) else root

    @cached_property
    def chapters(self) -> Mapping[str, str]:
        """Map each chapter to its title, in the order of the codes."""
        roots = dict.fromkeys(map(self.chapter, self.titles))
        return {root: self.titles.get(root) or self.groups.get(root, root) for root in roots}

    def chapter_title(self, code: str) -> str:
        return self.chapters[self.chapter(code)]

    def block(self, code: str) -> str:
        """Return its ancestor just below the chapter, or the code itself if there is none."""
        return self.lineage(code)[:2][-1]

    def block_title(self, block: str) -> str:
        return self.titles.get(block) or self.groups.get(block, block)

    def category(self, code: str) -> str:
        """Return its ancestor just below the block, or the code itself if there is none."""
        return self.lineage(code)[:3][-1]

    def write(self, folder: Path) -> None:
        record = json.dumps({"format": FORMAT, **asdict(self)}, ensure_ascii=False)
        (folder / FILE).write_text(record, encoding="utf-8")

    @cached_property
    def _branches(self) -> set[str]:
        return set(self.parents.values())

    @cached_property
    def _by_bare(self) -> dict[str, str | None]:
        """Map a code without case and dots to its spelling, or to None if two codes then read alike."""
        found: dict[str, str | None] = {}
        for code in self.titles:
            found[_bare(code)] = None if _bare(code) in found else code
        return found


class Who(CodeSystem):
    """WHO's ICD-10, as exports write it."""

    def find(self, text: str) -> str | None:
        bare = _bare(text).rstrip("†‡*+!")  # the marks of a cause and of its manifestation
        if re.fullmatch(r"[MST]\d{4}|[W-Y]\d{3,4}|V\d{4}", bare):  # optional digits for a site or a place
            return super().find(bare) or super().find(bare[:4]) or super().find(bare[:3])
        return super().find(re.sub(r"(?<=^.{3})[X-]$", "", bare))  # I64X fills I64 up to four characters


class Edition(CodeSystem):
    """One of the four systems of US billing, which `icd` knows. `titles` has only the data's own."""

    def codes(self) -> Mapping[str, str]:
        return icd.titles(self.key) | dict(self.titles)

    def find(self, text: str) -> str | None:
        return icd.dotted(text, self.key) if icd.is_shaped(text, self.key) else None

    def spelled(self, text: str) -> str:
        return icd.dotted(text, self.key)

    def has(self, code: str) -> bool:
        return code in self.titles or icd.parse(code, self.key).origin != "unknown"

    def title(self, code: str) -> str:
        return self.titles.get(code) or icd.parse(code, self.key).description

    def further_names(self, code: str) -> Sequence[str]:
        return icd.inclusion_terms(code) if self.key == "icd10cm" else ()

    def lineage(self, code: str) -> list[str]:
        """Return its prefixes: E, E1, E11 and E11.9."""
        return [code[:end] for end in range(1, len(code) + 1) if code[end - 1] != "."]

    def chapter(self, code: str) -> str:
        return icd.parse(code, self.key).chapter

    @cached_property
    def chapters(self) -> Mapping[str, str]:
        return icd.CHAPTERS

    def chapter_title(self, code: str) -> str:
        """Return ICD-10's title for the subject, since ICD-9's numerals mean other things."""
        if self.key.endswith("pcs"):
            return "Procedures"
        numeral = _AS_ICD10[self.chapter(code)] if self.key == "icd9cm" else self.chapter(code)
        return icd.CHAPTERS.get(numeral, "Nervous system and senses")

    def block(self, code: str) -> str:
        return icd.block(code)

    def block_title(self, block: str) -> str:
        return icd.block_title(block)

    def category(self, code: str) -> str:
        return code[:3]


EDITIONS = {
    "icd10cm": Edition("icd10cm", "ICD-10-CM"),
    "icd10pcs": Edition("icd10pcs", "ICD-10-PCS"),
    "icd9cm": Edition("icd9cm", "ICD-9-CM"),
    "icd9pcs": Edition("icd9pcs", "ICD-9-CM procedures"),
}
ICD10CM = EDITIONS["icd10cm"]


def named(key: str, system: CodeSystem = ICD10CM) -> CodeSystem:
    """Return the system of a label's key: the data's own, or else a US edition."""
    return system if key == system.key else EDITIONS[key]


@cache
def who() -> Who:
    import simple_icd_10 as listed  # it parses the classification as it is imported

    items = listed.get_all_codes()
    titles = {item: listed.get_description(item) for item in items if listed.is_category_or_subcategory(item)}
    blocks = {item: listed.get_description(item) for item in items if listed.is_block(item)}
    parents = {item: listed.get_parent(item) for item in items if not listed.is_chapter(item)}
    return Who(WHO, "WHO ICD-10", titles, {}, parents, blocks | icd.CHAPTERS)


def read(folder: Path) -> CodeSystem:
    """Return the system that was written in a folder."""
    try:
        record = json.loads((folder / FILE).read_bytes())
        if (version := record.pop("format")) > FORMAT:
            raise UserError(f"{folder / FILE} is in format {version}: upgrade notecontrast-workbook")
        kind = Edition if record["key"] in EDITIONS else Who if record["key"] == WHO else CodeSystem
        return kind(**record)
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder / FILE} is missing or damaged; {COPY_AGAIN}") from None
