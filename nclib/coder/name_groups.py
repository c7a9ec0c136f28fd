"""Approximate search: names are put in groups of like ones, and a group meets only its nearest spans."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

MOST_NAMES = 32  # in a group
NEAREST = 16  # spans that a group meets
_CLUSTER_NAMES = 48  # on average
_K_MEANS_STEPS = 6
_NEIGHBOURS = 4  # spans in a row, which overlap. Only the nearest of them can be chosen.
_GROUPS_AT_ONCE = 128  # their spans stay in the CPU's cache


@dataclass(frozen=True)
class NameGroups:
    places: Tensor  # [groups, size], among the names. Some names stand twice, to fill their group.
    vectors: Tensor  # [groups, size, width]
    centres: Tensor  # [groups, width]

    @classmethod
    def of(cls, names: Tensor, places: Tensor | None = None) -> Self:
        """Group the [names, width] by k-means, unless their `places` are known."""
        places = _k_means(names) if places is None else places.to(names.device)
        return cls(places, vectors := names[places], vectors.mean(1))

    def best_cosines(self, spans: Tensor, count: int) -> Tensor:
        """Return [count]: each name's best cosine among its group's spans, so at most its best with any."""
        nearness, chosen = F.max_pool1d(
            self.centres @ spans.T, _NEIGHBOURS, ceil_mode=True, return_indices=True
        )
        nearest = chosen.gather(1, nearness.topk(min(NEAREST, chosen.shape[1]), sorted=False).indices)
        parts = zip(self.vectors.split(_GROUPS_AT_ONCE), nearest.split(_GROUPS_AT_ONCE), strict=True)
        best = torch.cat([(torch.embedding(spans, theirs) @ names.mT).amax(1) for names, theirs in parts])
        return best.new_full((count,), -1).scatter_reduce_(0, self.places.ravel(), best.ravel(), "amax")


def _k_means(names: Tensor) -> Tensor:
    """Return [groups, MOST_NAMES]. A cluster of more names becomes several groups."""
    centres = names[::_CLUSTER_NAMES]
    for _ in range(_K_MEANS_STEPS):
        clusters = torch.cat([(some @ centres.T).argmax(1) for some in names.split(4096)])
        centres = F.normalize(torch.zeros_like(centres).index_add_(0, clusters, names))
    members = clusters.argsort(stable=True).split(clusters.unique(return_counts=True)[1].tolist())
    groups = [part for each in members for part in each.tensor_split(-(-len(each) // MOST_NAMES))]
    return torch.stack([group.repeat(MOST_NAMES)[:MOST_NAMES] for group in groups])
