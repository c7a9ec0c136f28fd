"""Every code that the retriever can answer with, and the names that it is known by."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nclib import icd
from nclib.code_systems import ICD10CM, CodeSystem, Edition
from nclib.coder.phrases import SHARED
from nclib.coder.text.language import ENGLISH, Language
from nclib.data import labels
from nclib.params import Wording

# What a title says about the coding and not about the patient. No note has these words.
_CLERICAL = re.compile(
    r",? unspecified (?:whether|as to) [^,]*"
    r"|,(?: \w+)? unspecified(?: (?!with\b|without\b)[\w'-]+)*(?=,|$| with)"
    r"|,? not elsewhere classified|\b(?:other and )?unspecified\b|\bnos\b|\bnec\b"
    r"|\([a-z]\d\d[^)]*\)|[][()]"
)
_PHRASES = "phrases.parquet"
_STEM = 7  # characters of a dotted ICD-10-CM code before the one that says which encounter it is


def as_name(title: str) -> str:
    return " ".join(_CLERICAL.sub("", title.lower()).split()).strip(" ,") or title.lower()


@dataclass(frozen=True)
class Catalogue:
    codes: pd.DataFrame  # indexed by label: description, training_notes, names (the title's first), form_rate
    phrases: pd.DataFrame | None = None  # as `phrases.counted` returns them
    language: Language = ENGLISH  # of the notes

    @classmethod
    def build(
        cls,
        seen: pd.DataFrame,
        parsing: str = "correct",
        further_names: bool = True,
        systems: Iterable[str] = (),
        own: CodeSystem = ICD10CM,
    ) -> Self:
        """Build the catalogue from a task's training labels, which come first. Dev and test add no code.

        It has every code of those labels' systems, and of any further `systems`.
        """
        described = seen["description"].to_dict()
        if not isinstance(own, Edition):
            return cls(_of_own_system(own, seen, further_names))
        for system in sorted({*systems, *(label.partition(":")[0] for label in seen.index)}):
            for code, title in icd.titles(system).items():
                described.setdefault(labels.of(system, code, parsing), title)
        if any(map(_is_padded_stem, seen.index)):  # this data writes W19.XXX for W19.XXXA
            for stem in sorted(filter(_is_padded_stem, set(map(_stem, described)) - described.keys())):
                described[stem] = labels.describe(stem)
        if any(map(_is_procedure_stem, seen.index)):  # this data writes 0TTB where it knows no more
            described = described | {f"icd10pcs:{s}": title for s, title in icd.procedure_stems().items()}
        ordered = sorted(described)
        branches = {a for a, b in pairwise(ordered) if b.startswith(a)}
        counts = seen["training_notes"].reindex(list(described), fill_value=0).to_numpy()
        names = [list(_names(label, title, further_names)) for label, title in described.items()]
        for row, (label, title) in zip(names, seen["description"].items(), strict=False):
            if title != labels.describe(label) and as_name(title) not in row:  # the data's own dictionary's
                row.insert(0, as_name(title))
        rates = _rates(_numbered(_form(label, label not in branches) for label in described), counts > 0)
        table = dict(
            description=list(described.values()), training_notes=counts, names=names, form_rate=rates
        )
        return cls(pd.DataFrame(table, pd.Index(list(described), name="label")))

    @classmethod
    def read(cls, path: Path) -> Self:
        codes = pd.read_parquet(path)
        phrases = path.with_name(_PHRASES)
        language = ENGLISH
        if stored := codes.attrs.pop("language", None):
            language = Language(stored["code"], Wording(**stored["wording"]), stored["is_translated"])
        return cls(codes, pd.read_parquet(phrases) if codes.attrs.pop("phrases", 0) else None, language)

    def write(self, path: Path) -> None:
        codes = self.codes.copy(deep=False)
        wording = self.language.wording.model_dump(exclude_none=True)
        codes.attrs = {"language": asdict(self.language) | {"wording": wording}}
        path.with_name(_PHRASES).unlink(missing_ok=True)
        if self.phrases is not None:
            self.phrases.to_parquet(path.with_name(_PHRASES), compression="zstd")
            codes.attrs["phrases"] = True
        codes.to_parquet(path, compression="zstd")

    def with_names(self, named: Iterable[tuple[str, str]]) -> Self:
        """Add (label, name) rows. As with titles, a stem's name goes to each of its seventh characters."""
        more = defaultdict(list)
        for label, name in named:
            more[label].append(name)
        own = zip(self.codes.index, self.codes["names"], strict=True)
        names = [
            list(dict.fromkeys([*names, *more.get(label, ()), *more.get(_bare_stem(label), ())]))
            for label, names in own
        ]
        return replace(self, codes=self.codes.assign(names=names))

    def lacks(self, wanted: Iterable[str]) -> set[str]:
        """Return the labels whose names `with_names` would give to no code."""
        return set(wanted) - set(self.codes.index) - set(map(_bare_stem, self.codes.index))

    def with_phrases(self, phrases: pd.DataFrame) -> Self:
        """Add counted phrases as names of their own codes. `is_new` marks those that were none before."""
        known = self.codes["names"][phrases["label"]].tolist()
        is_new = np.array(
            [name not in names for name, names in zip(phrases["name"], known, strict=True)], bool
        )
        is_new &= not self.language.is_translated  # a span matcher that reads English has no use for them
        more = phrases[is_new].groupby("label")["name"].agg(list).to_dict()
        names = [[*names, *more.get(label, ())] for label, names in self.codes["names"].items()]
        return replace(self, codes=self.codes.assign(names=names), phrases=phrases.assign(is_new=is_new))

    @property
    def system_names(self) -> str:
        if "system_name" in self.codes:
            return self.codes["system_name"].iloc[0]
        return labels.system_names(self.codes.index)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def _named(self) -> tuple[np.ndarray, list[str]]:
        places, names = pd.factorize(np.array([name for row in self.codes["names"] for name in row], object))
        return places, names.tolist()

    @property
    def names(self) -> list[str]:
        """Return the distinct names. Many codes share one."""
        return self._named[1]

    @property
    def name_places(self) -> np.ndarray:
        """Return every code's names as indices into `names`, code after code."""
        return self._named[0]

    @cached_property
    def name_starts(self) -> np.ndarray:
        """Return [codes + 1]: where each code's names begin in `name_places`."""
        return np.r_[0, self.codes["names"].map(len).cumsum()]

    def names_of(self, code: int) -> np.ndarray:
        return self.name_places[self.name_starts[code] : self.name_starts[code + 1]]

    @cached_property
    def _sources(self) -> np.ndarray:
        """Return, beside `name_places`, the one training note that gave a code that name, or SHARED."""
        sources = np.full(len(self.name_places), SHARED)
        if self.phrases is not None:
            new = self.phrases[self.phrases["is_new"]]
            for code, name, source in zip(
                self.codes.index.get_indexer(new["label"]), new["name"], new["source"], strict=True
            ):
                sources[self.name_starts[code] + list(self.codes["names"].iloc[code]).index(name)] = source
        return sources

    def by_code(self, name_cosines: np.ndarray, without: int | None = None) -> np.ndarray:
        """Order the cosines as `name_places`. Names learned only from the note `without` never match."""
        cosines = name_cosines[self.name_places]
        return cosines if without is None else np.where(self._sources == without, -1, cosines)

    @cached_property
    def titles(self) -> np.ndarray:
        """Return [codes]: the index in `names` of each code's title."""
        return self.name_places[self.name_starts[:-1]]

    @cached_property
    def counts(self) -> np.ndarray:
        return self.codes["training_notes"].to_numpy()

    @cached_property
    def categories(self) -> np.ndarray:
        """Return [codes]: a number for each, equal within a category: in ICD, three characters."""
        if "category" in self.codes:
            return _numbered(self.codes["category"])
        return _numbered(label[: label.index(":") + 4] for label in self.codes.index.tolist())

    @cached_property
    def families(self) -> np.ndarray:
        """Return [codes]: a number that siblings share. A category without subcodes is its own family."""
        if "family" in self.codes:
            return _numbered(self.codes["family"])
        stems = map(_stem, self.codes.index.tolist())
        return _numbered(stem[: max(stem.index(":") + 4, len(stem) - 1)].rstrip(".") for stem in stems)

    @cached_property
    def form_rates(self) -> np.ndarray:
        return self.codes["form_rate"].to_numpy()

    def near_training(self) -> np.ndarray:
        """Return [codes]: whether it is a training code or the sibling of one."""
        return np.isin(self.families, self.families[self.counts > 0])

    def mining_pool(self, rng: np.random.Generator) -> Self:
        """Return the codes to mine for hard negatives: those near training codes, and a tenth of the rest."""
        return self.only(self.near_training() | (rng.random(len(self)) < 0.1))

    def only(self, kept: np.ndarray) -> Self:
        codes = self.codes[kept]
        phrases = self.phrases
        phrases = None if phrases is None else phrases[phrases["label"].isin(codes.index)]
        return replace(self, codes=codes, phrases=phrases)


def _of_own_system(system: CodeSystem, seen: pd.DataFrame, further_names: bool) -> pd.DataFrame:
    """Return a catalogue's codes. Their kin cannot be told from their spelling, so it is stored with them."""
    codes = list(dict.fromkeys([*(label.partition(":")[2] for label in seen.index), *system.codes()]))
    index = pd.Index([f"{system.key}:{code}" for code in codes], name="label")
    counts = seen["training_notes"].reindex(index, fill_value=0).to_numpy()
    names = [[system.title(code), *(system.further_names(code) if further_names else ())] for code in codes]
    table = {
        "description": list(map(system.title, codes)),
        "training_notes": counts,
        "names": [list(dict.fromkeys(map(as_name, row))) for row in names],
        "form_rate": _rates(_numbered(str(system.is_leaf(code)) for code in codes), counts > 0),
        "category": list(map(system.category, codes)),
        "family": [system.parents.get(code, code) for code in codes],
        "system_name": system.name,
    }
    return pd.DataFrame(table, index)


def _numbered(keys: Iterable[str]) -> np.ndarray:
    return pd.factorize(np.array(list(keys), object))[0]


def _form(label: str, is_leaf: bool) -> str:
    return f"{label.partition(':')[0]} {is_leaf} {_is_padded_stem(label)} {label[len(_stem(label)) :]}"


def _rates(forms: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Return [codes]: log of how much likelier training is to use a code of this form than any code.

    It learns whether the data bills only leaves, and which seventh characters, if any, it writes.
    """
    if not is_used.any():
        return np.zeros(len(forms))
    used = np.bincount(forms, is_used)
    overall = is_used.mean()
    return np.log((used + overall) / (np.bincount(forms) + 1) / overall).clip(-4, 1)[forms]


def _stem(label: str) -> str:
    return label[: len("icd10cm:") + _STEM] if label.startswith("icd10cm:") else label


def _bare_stem(label: str) -> str:
    """Return the code without any padding and seventh character: W19 of W19.XXXA."""
    stem = _stem(label)
    return stem.rstrip("X").rstrip(".") if _is_padded_stem(stem) else stem


def _is_procedure_stem(label: str) -> bool:
    return label.startswith("icd10pcs:") and len(label) == len("icd10pcs:") + 4


def _is_padded_stem(label: str) -> bool:
    return label.startswith("icd10cm:") and len(label) == len("icd10cm:") + _STEM and label.endswith("X")


def _names(label: str, title: str, further: bool) -> list[str]:
    """Return a code's names. A note never says "initial encounter", so a code takes those of its stem."""
    system, _, code = _bare_stem(label).partition(":")
    return _stem_names(code, further) if system == "icd10cm" else [as_name(title)]


@cache
def _stem_names(code: str, further: bool) -> list[str]:
    title = icd.parse(code, "icd10cm").description
    terms = icd.inclusion_terms(code) if further else []
    if further and len(code) > 3 and "unspecified" in title.lower():  # it stands for its parent's subject
        terms = [*terms, *icd.inclusion_terms(code[:-1].rstrip("."))]
    return list(dict.fromkeys(map(as_name, [title, *terms])))
