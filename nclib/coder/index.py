"""The catalogue with its names' vectors: every code against every span of a note."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from nclib.coder import MATCHER, reading
from nclib.coder.catalogue import Catalogue
from nclib.coder.matcher import SpanMatcher, priors
from nclib.coder.name_groups import NameGroups
from nclib.coder.reading import Reading
from nclib.models import checkpoints, devices
from nclib.params import Compute
from nclib.system import files, logs

log = logging.getLogger(__name__)

_COSINES_AT_ONCE = 2**21  # on a CPU; they stay in its cache
_SPANS_AT_ONCE = 2048
_NAMES_AT_ONCE = 2048
EXACT_UP_TO = 16_384  # names. Among more, a CPU would spend most of a note's time on an exact search.
_CHECKED_CODES = 800  # the best of an approximate search, whose names then meet every span
_COMMON_CODES = 2000  # of training, whose names always do: with their priors, a poor match can be enough


class Found(NamedTuple):
    codes: np.ndarray  # [depth], in the catalogue, best first
    names: np.ndarray  # [depth]: the name by which each was found
    name_cosines: np.ndarray  # [all names]: with its best span


@dataclass(frozen=True)
class Index:
    matcher: SpanMatcher
    catalogue: Catalogue
    vectors: Tensor  # [names, width]
    stored_groups: Tensor | None = None  # `NameGroups.places`, which take seconds to find

    @classmethod
    def build(cls, matcher: SpanMatcher, catalogue: Catalogue) -> Self:
        return cls(matcher, catalogue, torch.cat(_embedded(matcher, catalogue.names)))

    def of(self, catalogue: Catalogue) -> Self:
        """Index another catalogue with the same span matcher, and embed only the names that are new."""
        known = pd.Index(self.catalogue.names)
        new = pd.Index(catalogue.names).difference(known, sort=False)
        vectors = torch.cat([self.vectors, *_embedded(self.matcher, new.tolist())])
        places = self.matcher.upload(known.append(new).get_indexer(catalogue.names))
        return type(self)(self.matcher, catalogue, vectors[places])

    def reading(self, text: str) -> Reading:
        return reading.read(text, self.matcher.encoder, self.catalogue.language)

    @classmethod
    def read(cls, folder: Path, compute: Compute) -> Self:
        matcher = devices.place(checkpoints.load(folder, MATCHER, is_bare=True), compute)
        stored = load_file(folder / "names.safetensors")
        vectors = stored["names"].to(matcher.encoder.device, torch.float32)
        return cls(matcher, Catalogue.read(folder / "catalogue.parquet"), vectors, stored.get("groups"))

    def write(self, folder: Path) -> None:
        checkpoints.save(self.matcher, folder, MATCHER)
        self.catalogue.write(folder / "catalogue.parquet")
        with files.replacing(folder / "names.safetensors") as draft:
            groups = {"groups": self.groups.places} if self.groups else {}
            save_file({"names": self.vectors.half()} | groups, draft)

    @cached_property
    def priors(self) -> Tensor:
        return self.matcher.upload(priors(self.catalogue.counts, self.catalogue.form_rates))

    @cached_property
    def groups(self) -> NameGroups | None:
        return NameGroups.of(self.vectors, self.stored_groups) if len(self.vectors) > EXACT_UP_TO else None

    @cached_property
    def _common_names(self) -> np.ndarray:
        codes = np.flatnonzero(self.catalogue.counts)[:_COMMON_CODES]  # they come commonest first
        return np.concatenate([np.empty(0, int), *map(self.catalogue.names_of, codes)])

    @torch.no_grad()
    def logits(self, cosines: np.ndarray, codes: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.matcher.odds(self.matcher.upload(cosines), self.priors[codes]).cpu().numpy()

    def search(self, spans: Tensor, depth: int, below: float = np.inf, without: int | None = None) -> Found:
        """Return the `depth` best codes for a note's spans, among those whose cosine is under `below`."""
        return self.best_codes(self._exact_cosines(self.vectors, spans), depth, below, without)

    def name_cosines(self, spans: Tensor) -> Tensor:
        """Return [names]: each one's best cosine with a span, which in a large catalogue may fall short."""
        if not self.groups:
            return self._exact_cosines(self.vectors, spans)
        cosines = self.groups.best_cosines(spans, len(self.vectors))
        codes = self._best(cosines.cpu().numpy(), _CHECKED_CODES)
        checked = np.concatenate([self._common_names, *map(self.catalogue.names_of, codes)])
        names = self.matcher.upload(np.unique(checked))
        return cosines.index_put_((names,), self._exact_cosines(self.vectors[names], spans))

    def code_cosines(self, spans: Tensor, codes: np.ndarray) -> np.ndarray:
        """Return [codes, spans]: the best cosine of any of a code's names with each span."""
        names = (self.vectors[self.matcher.upload(self.catalogue.names_of(code))] for code in codes)
        return np.array([(each @ spans.T).amax(0).cpu().numpy() for each in names]).reshape(-1, len(spans))

    def _exact_cosines(self, vectors: Tensor, spans: Tensor) -> Tensor:
        at_once = _COSINES_AT_ONCE * (1 if spans.device.type == "cpu" else 128)
        with devices.mixed_precision(self.matcher.encoder.compute, spans.device):
            each = [
                torch.cat([(names @ some.T).amax(1) for names in vectors.split(at_once // len(some))])
                for some in spans.split(_SPANS_AT_ONCE)
            ]
        return torch.stack(each).amax(0).float()

    def best_codes(
        self,
        name_cosines: Tensor,
        depth: int,
        below: float = np.inf,
        without: int | None = None,
        first: Sequence[int] = (),
    ) -> Found:
        """Rank the codes `first`, then the others by their best name. Skip names from the note `without`."""
        cosines = name_cosines.cpu().numpy()
        codes = pd.unique(np.r_[np.array(first, int), self._best(cosines, depth, below, without)])[:depth]
        return Found(codes, self.best_names(codes, cosines, without), cosines)

    def _best(
        self, name_cosines: np.ndarray, depth: int, below: float = np.inf, without: int | None = None
    ) -> np.ndarray:
        best = np.maximum.reduceat(
            self.catalogue.by_code(name_cosines, without), self.catalogue.name_starts[:-1]
        )
        logits = np.where(best < below, self.logits(best), -np.inf)
        depth = min(depth, len(logits))
        codes = np.flatnonzero((logits >= np.partition(logits, -depth)[-depth]) & (best < below))
        return codes[np.argsort(-logits[codes], kind="stable")[:depth]]

    def best_names(
        self, codes: np.ndarray, name_cosines: np.ndarray, without: int | None = None
    ) -> np.ndarray:
        cosines = self.catalogue.by_code(name_cosines, without)
        starts = self.catalogue.name_starts
        best = [starts[code] + cosines[starts[code] : starts[code + 1]].argmax() for code in codes]
        return self.catalogue.name_places[np.array(best, int)]


def _embedded(matcher: SpanMatcher, names: list[str]) -> list[Tensor]:
    vectors = []
    for start in range(0, len(names), _NAMES_AT_ONCE):
        log.log(logs.COUNT, f"embedded {start:,} of {len(names):,} names")
        vectors.append(matcher.embed_names(names[start : start + _NAMES_AT_ONCE]))
    return vectors
