"""The catalogue with its names' vectors: every code against every span of a note."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from nclib.coder import MATCHER
from nclib.coder.catalogue import Catalogue
from nclib.coder.name_groups import NameGroups
from nclib.models import checkpoints, devices
from nclib.models.heads.matcher import SpanMatcher, priors
from nclib.params import Compute
from nclib.system import files
from nclib.system.reporting import Report, throttled

_COSINES_AT_ONCE = 2**21  # on a CPU; they stay in its cache
_SPANS_AT_ONCE = 2048
_NAMES_AT_ONCE = 2048
_SECONDS_BETWEEN_LINES = 10
EXACT_UP_TO = 16_384  # names. Among more, a CPU would spend most of a note's time on an exact search.
_CHECKED_CODES = 800  # the best of an approximate search, whose names then meet every span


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
    def build(cls, matcher: SpanMatcher, catalogue: Catalogue, report: Report | None = None) -> Self:
        names, vectors, progress = catalogue.names, [], throttled(report, _SECONDS_BETWEEN_LINES)
        for start in range(0, len(names), _NAMES_AT_ONCE):
            progress(f"embedded {start:,} of {len(names):,} names")
            vectors.append(matcher.embed_names(names[start : start + _NAMES_AT_ONCE]))
        return cls(matcher, catalogue, torch.cat(vectors))

    @classmethod
    def read(cls, folder: Path, compute: Compute) -> Self:
        matcher = devices.place(checkpoints.load(folder, MATCHER), compute)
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

    @torch.no_grad()
    def logits(self, cosines: np.ndarray, codes: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.matcher.odds(self.matcher.upload(cosines), self.priors[codes]).cpu().numpy()

    def search(self, spans: Tensor, depth: int, below: float = np.inf) -> Found:
        """Return the `depth` best codes for a note's spans, among those whose cosine is under `below`."""
        return self.best_codes(self._exact_cosines(self.vectors, spans), depth, below)

    def name_cosines(self, spans: Tensor) -> Tensor:
        """Return [names]: each one's best cosine with a span, which in a large catalogue may fall short."""
        if not self.groups:
            return self._exact_cosines(self.vectors, spans)
        cosines = self.groups.best_cosines(spans, len(self.vectors))
        codes = self._best(cosines.cpu().numpy(), _CHECKED_CODES)
        names = self.matcher.upload(np.unique(np.concatenate(list(map(self.catalogue.names_of, codes)))))
        return cosines.index_put_((names,), self._exact_cosines(self.vectors[names], spans))

    def _exact_cosines(self, vectors: Tensor, spans: Tensor) -> Tensor:
        at_once = _COSINES_AT_ONCE * (1 if spans.device.type == "cpu" else 128)
        with devices.mixed_precision(self.matcher.encoder.compute, spans.device):
            each = [
                torch.cat([(names @ some.T).amax(1) for names in vectors.split(at_once // len(some))])
                for some in spans.split(_SPANS_AT_ONCE)
            ]
        return torch.stack(each).amax(0).float()

    def best_codes(self, name_cosines: Tensor, depth: int, below: float = np.inf) -> Found:
        codes = self._best(cosines := name_cosines.cpu().numpy(), depth, below)
        return Found(codes, self.best_names(codes, cosines), cosines)

    def _best(self, name_cosines: np.ndarray, depth: int, below: float = np.inf) -> np.ndarray:
        best = np.maximum.reduceat(name_cosines[self.catalogue.name_places], self.catalogue.name_starts[:-1])
        logits = np.where(best < below, self.logits(best), -np.inf)
        depth = min(depth, len(logits))
        codes = np.flatnonzero((logits >= np.partition(logits, -depth)[-depth]) & (best < below))
        return codes[np.argsort(-logits[codes], kind="stable")[:depth]]

    def best_names(self, codes: np.ndarray, name_cosines: np.ndarray) -> np.ndarray:
        return np.array([row[name_cosines[row].argmax()] for row in map(self.catalogue.names_of, codes)], int)
