"""Every code that the retriever can answer with, and the names that it is known by."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nclib import icd
from nclib.data import labels
from nclib.data.tasks import Task
from nclib.params import Matching

# What a title says about the coding and not about the patient. No note has these words.
_CLERICAL = re.compile(
    r",[^,]*\bunspecified\b[^,]*|,? not elsewhere classified|\b(?:other and )?unspecified\b|\bnos\b|\bnec\b"
    r"|\([a-z]\d\d[^)]*\)|[][()]"
)
_STEM = 7  # characters of a dotted ICD-10-CM code before the one that says which encounter it is


def as_name(title: str) -> str:
    return " ".join(_CLERICAL.sub("", title.lower()).split()).strip(" ,") or title.lower()


@dataclass(frozen=True)
class Catalogue:
    codes: pd.DataFrame  # indexed by label: description, training_notes, names (the title's first), form_rate

    @classmethod
    def for_task(cls, task: Task, parsing: str, settings: Matching) -> Self:
        whole = cls.build(task.labels[task.seen], parsing, settings.further_names)
        return whole if settings.catalogue == "whole" else whole.only(whole.near_training())

    @classmethod
    def build(cls, seen: pd.DataFrame, parsing: str = "correct", further_names: bool = True) -> Self:
        """Build the catalogue from a task's training labels, which come first. Dev and test add no code."""
        described = seen["description"].to_dict()
        for system in sorted({label.partition(":")[0] for label in seen.index}):
            for code, title in icd.titles(system).items():
                described.setdefault(labels.of(system, code, parsing), title)
        if any(map(_is_padded_stem, seen.index)):  # this data writes W19.XXX for W19.XXXA
            for stem in sorted(filter(_is_padded_stem, set(map(_stem, described)) - described.keys())):
                described[stem] = labels.describe(stem)
        ordered = sorted(described)
        branches = {a for a, b in pairwise(ordered) if b.startswith(a)}
        counts = seen["training_notes"].reindex(list(described), fill_value=0).to_numpy()
        names = [_names(label, title, further_names) for label, title in described.items()]
        rates = _rates(_numbered(_form(label, label not in branches) for label in described), counts > 0)
        table = dict(
            description=list(described.values()), training_notes=counts, names=names, form_rate=rates
        )
        return cls(pd.DataFrame(table, pd.Index(list(described), name="label")))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(pd.read_parquet(path))

    def write(self, path: Path) -> None:
        self.codes.to_parquet(path, compression="zstd")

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
    def titles(self) -> np.ndarray:
        """Return [codes]: the index in `names` of each code's title."""
        return self.name_places[self.name_starts[:-1]]

    @cached_property
    def counts(self) -> np.ndarray:
        return self.codes["training_notes"].to_numpy()

    @cached_property
    def categories(self) -> np.ndarray:
        """Return [codes]: a number for each, equal where the first three characters are."""
        return _numbered(label[: label.index(":") + 4] for label in self.codes.index)

    @cached_property
    def families(self) -> np.ndarray:
        """Return [codes]: a number that siblings share. A category without subcodes is its own family."""
        stems = map(_stem, self.codes.index)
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
        return type(self)(self.codes[kept])


def _numbered(keys: Iterable[str]) -> np.ndarray:
    return pd.factorize(np.array(list(keys), object))[0]


def _form(label: str, is_leaf: bool) -> str:
    return f"{label.partition(':')[0]} {is_leaf} {_is_padded_stem(label)} {label[len(_stem(label)) :]}"


def _rates(forms: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Return [codes]: log of how much likelier training is to use a code of this form than any code.

    It learns whether the data bills only leaves, and which seventh characters, if any, it writes.
    """
    used, overall = np.bincount(forms, is_used), is_used.mean()
    return np.log((used + overall) / (np.bincount(forms) + 1) / overall).clip(-4, 1)[forms]


def _stem(label: str) -> str:
    return label[: len("icd10cm:") + _STEM] if label.startswith("icd10cm:") else label


def _is_padded_stem(label: str) -> bool:
    return label.startswith("icd10cm:") and len(label) == len("icd10cm:") + _STEM and label.endswith("X")


def _names(label: str, title: str, further: bool) -> list[str]:
    """Return a code's names. A note never says "initial encounter", so a code takes those of its stem."""
    system, _, code = _stem(label).partition(":")
    if system != "icd10cm":
        return [as_name(title)]
    return _stem_names(code.rstrip("X").rstrip(".") if len(code) == _STEM else code, further)


@cache
def _stem_names(code: str, further: bool) -> list[str]:
    title = icd.parse(code, "icd10cm").description
    terms = icd.inclusion_terms(code) if further else []
    if further and len(code) > 3 and "unspecified" in title.lower():  # it stands for its parent's subject
        terms = [*terms, *icd.inclusion_terms(code[:-1].rstrip("."))]
    return list(dict.fromkeys(map(as_name, [title, *terms])))
