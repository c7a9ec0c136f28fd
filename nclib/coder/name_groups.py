"""Approximate search: names are put in groups of like ones, and a group meets only its nearest spans."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

MOST_NAMES = 64  # in a group
NEAREST = 32  # spans that a group meets
_GROUPS_AT_ONCE = 64  # their spans stay in the CPU's cache
_POWER_STEPS = 4


@dataclass(frozen=True)
class NameGroups:
    places: Tensor  # [groups, size], among the names. A few names stand twice, to fill the groups.
    vectors: Tensor  # [groups, size, width]
    centres: Tensor  # [groups, width]

    @classmethod
    def of(cls, names: Tensor) -> Self:
        """Halve the [names, width] again and again, each time across the direction of their widest spread."""
        halvings = ((len(names) - 1) // MOST_NAMES).bit_length()
        filled = -(-len(names) // 2**halvings) * 2**halvings
        places = (torch.arange(filled, device=names.device) % len(names))[None]
        for _ in range(halvings):
            centred = (vectors := names[places]).sub_(vectors.mean(1, keepdim=True))
            along = centred @ centred[:, :1].mT  # [groups, size, 1]
            for _ in range(_POWER_STEPS):
                along = centred @ torch.nn.functional.normalize(along.mT @ centred, dim=-1).mT
            places = places.gather(1, along.squeeze(-1).argsort(stable=True)).view(2 * len(places), -1)
        return cls(places, vectors := names[places], vectors.mean(1))

    def best_cosines(self, spans: Tensor, count: int) -> Tensor:
        """Return [count]: each name's best cosine among its group's spans, so at most its best with any."""
        nearest = (self.centres @ spans.T).topk(min(NEAREST, len(spans)), sorted=False).indices
        parts = zip(self.vectors.split(_GROUPS_AT_ONCE), nearest.split(_GROUPS_AT_ONCE), strict=True)
        best = torch.cat([(torch.embedding(spans, chosen) @ names.mT).amax(1) for names, chosen in parts])
        return best.new_full((count,), -1).scatter_reduce_(0, self.places.ravel(), best.ravel(), "amax")
