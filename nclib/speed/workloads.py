"""What the benchmark trains on: model sizes, and the lengths that it assumes. It needs no download."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import lognorm

from nclib.models.attention import BLOCK, FULL_ATTENTION_UP_TO, RANDOM_BLOCKS

MASK_RATE = 0.2
LABELS = 50
LABEL_TOKENS = 8  # in a prompt: each label's name, mask and comma
CODES = 20_000
CODES_IN_AN_ENCOUNTER = 14
DESCRIPTION_TOKENS = 16  # with its code
ALL_NOTES_TOKENS = 500  # the mean over NoteLM's two million notes, most of which are not summaries
SUMMARIES = lognorm(0.55, scale=2200)
HISTORIES = lognorm(0.63, scale=70)  # a mean of 85
STRATA = 8
SPARSE_KEYS = (5 + RANDOM_BLOCKS + 2) * BLOCK  # a token's own blocks, and its part of the two global rows


class Size(NamedTuple):
    layers: int
    width: int
    heads: int
    vocabulary: int

    @property
    def shape(self) -> str:
        return f"{self.layers}x{self.width}"


SIZES = {"base": Size(12, 768, 12, 50_265), "minilm": Size(6, 384, 12, 30_522), "tiny": Size(2, 16, 2, 1500)}


@dataclass(frozen=True)
class Workload:
    name: str
    max_length: int
    masked: bool = False
    prompted: bool = False
    trains: bool = True

    @property
    def reads_codes(self) -> bool:
        return self.name == "code_encoder"

    @property
    def is_contrastive(self) -> bool:
        return self.name == "contrastive_8k"

    def lengths(self, count: int) -> np.ndarray:
        """Return the lengths in tokens of `count` examples, without prompts. They are the means of equally
        likely strata, so that even a few have the right total, and differ slightly as in a sorted corpus.
        """
        strata = min(count, STRATA)
        distribution = HISTORIES if self.reads_codes else SUMMARIES
        quantiles = distribution.ppf(np.linspace(0, 1, 1000 * strata + 2)[1:-1])
        means = quantiles.clip(max=self.max_length).reshape(strata, -1).mean(1).round().astype(int)
        place = np.arange(count)
        return means[place % strata] - place // strata % 4


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("code_encoder", 512, masked=True),
        Workload("note_lm_4k", 4096, masked=True),
        Workload("contrastive_8k", 8192, masked=True),
        Workload("finetune_8k", 8192, prompted=True),
        Workload("inference", 8192, prompted=True, trains=False),
    )
}


def useful_flops(workload: Workload, size: Size, lengths: np.ndarray, pattern: str) -> float:
    """Count the FLOPs of a plain model's matrix products on real tokens, with no padding or recomputing."""
    is_sparse = (lengths > FULL_ATTENTION_UP_TO) & (pattern == "bigbird")
    keys = np.where(is_sparse, SPARSE_KEYS, lengths)  # for each token
    per_token = size.layers * (24.0 * size.width + 4 * keys) * size.width
    if workload.masked:  # only the masked tokens reach the vocabulary
        vocabulary = CODES if workload.reads_codes else size.vocabulary
        per_token += 2 * size.width * (vocabulary * MASK_RATE)
    return float((lengths * per_token).sum()) * (3 if workload.trains else 1)
