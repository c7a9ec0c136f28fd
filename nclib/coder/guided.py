"""What the lexicon and the guidelines say of a catalogue's codes, in ICD-10 or through ICD-9's mapping."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nclib.code_systems import WHO
from nclib.coder import guidelines
from nclib.coder.guidelines import structure
from nclib.coder.guidelines.findings import Finding
from nclib.coder.guidelines.structure import Standing
from nclib.coder.index import Index
from nclib.coder.lexicon import tabular
from nclib.coder.reading import Reading

SIGNALS = ["is_named", "is_billed", "standing", "has_assessment", "beside_named", "under_named", "commonness"]


class Guided(NamedTuple):
    """One note's findings, each with the codes of the catalogue that stand for it."""

    named: list[tuple[Finding, list[int]]]
    billed: list[tuple[Finding, list[int]]]

    def by_code(self) -> dict[int, Finding]:
        """Map each code to its finding, the billed ones first."""
        found: dict[int, Finding] = {}
        for finding, codes in [*self.billed, *self.named]:
            for code in codes:
                found.setdefault(code, finding)
        return found


class Guide:
    def __init__(self, index: Index, links: bool) -> None:
        """If it `links`, the catalogue is the billable ICD-10-CM, and settles what the lexicon cannot."""
        self.index = index
        self.links = links

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Map an ICD-10 code to the catalogue's codes that are it, or that map to it alone."""
        places = defaultdict(list)
        for place, label in enumerate(self.index.catalogue.codes.index.tolist()):
            system, _, code = label.partition(":")
            if system in ("icd10cm", WHO):
                places[code].append(place)
            elif system == "icd9cm":
                for target in _targets(code):
                    places[target].append(place)
        return dict(places)

    @cached_property
    def commonness(self) -> np.ndarray:
        grades = np.zeros(len(self.index.catalogue))
        for code, places in self._places.items():
            if stem := tabular.load().stems.get(tabular.stem_of(code)):
                grades[places] = np.maximum(grades[places], stem.commonness)
        return grades

    def of(self, note: Reading) -> Guided:
        if not (note.english and self._places):
            return Guided([], [])
        coded = guidelines.read(note.english, self._nearest if self.links else None)
        return Guided(*([(each, self._codes(each.code)) for each in findings] for findings in coded))

    def _codes(self, code: str) -> list[int]:
        """Return the code and its ancestors, since data may stop short of a billable code or be older."""
        return [place for end in range(len(code), 2, -1) for place in self._places.get(code[:end], ())]

    def _nearest(self, texts: Sequence[str]) -> list[tuple[str, float]]:
        catalogue = self.index.catalogue
        if not texts:
            return []
        matches = []
        for cosines in self.index.matcher.embed_names(texts) @ self.index.vectors.T:
            [code], [name], found = self.index.best_codes(cosines, 1)
            matches.append((catalogue.codes.index[code].partition(":")[2], found[name]))
        return matches

    def signals(self, guided: Guided, codes: np.ndarray, extents: np.ndarray) -> np.ndarray:
        """Return [codes, SIGNALS]. `extents` are the [codes, 2] characters of each one's best span."""
        findings = guided.by_code()
        is_named = np.isin(codes, list(findings))
        is_billed = np.isin(codes, [code for _, own in guided.billed for code in own])
        standing = [findings[code].standing if code in findings else 0 for code in codes.tolist()]
        has_assessment = any(each.standing > Standing.TOLD for each in findings.values())
        categories = self.index.catalogue.categories
        beside_named = np.isin(categories[codes], categories[list(findings)]) & ~is_named
        spans = np.array([span for each, _ in guided.named for span in each.spans], int).reshape(-1, 2)
        under_named = ((extents[:, :1] < spans[:, 1]) & (spans[:, 0] < extents[:, 1:])).any(1) & ~is_named
        columns = (
            is_named,
            is_billed,
            standing,
            has_assessment,
            beside_named,
            under_named,
            self.commonness[codes],
        )
        return np.stack(np.broadcast_arrays(*columns), 1)


def _targets(code: str) -> list[str]:
    from nclib.intake import gem  # it brings DuckDB, which only ICD-9 has to wait for

    return [each[0] for each in gem.targets(code, keeps_retired=True) if len(each) == 1]


def what_counts(note: Reading) -> Reading:
    """Return only the passages of a note's diagnoses, if it has any, which spares embedding all the rest.

    The lexicon and the guidelines still read the whole text.
    """
    if not note.english:
        return note
    assessed = [each.item[:2] for each in structure.placed(note.english) if each.standing > Standing.TOLD]
    extents = note.english.lined.in_source(np.array(assessed, int).reshape(-1, 2))
    is_assessed = extents.ravel().searchsorted(note.characters[:, 0], "right") % 2 == 1
    return note.only(np.unique(note.passage[is_assessed])) if is_assessed.any() else note
