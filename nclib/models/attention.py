"""The attention pattern: in a pack each sequence sees only itself, densely, in blocks or through a window."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

BLOCK = 64
RANDOM_BLOCKS = 3
FULL_ATTENTION_UP_TO = (5 + 2 * RANDOM_BLOCKS) * BLOCK  # 704, as in stock BigBird


@dataclass(frozen=True)
class Blocks:
    """BigBird's pattern: a block sees its neighbours, the first and the last block, and some random ones."""

    size: int = BLOCK
    random: int = RANDOM_BLOCKS
    draws: bool = True  # if not, the first block stands in for each random one, as in stock BigBird's eval

    @property
    def dense_up_to(self) -> int:
        return (5 + 2 * self.random) * self.size


@dataclass(frozen=True)
class Window:
    """A sliding window: a token sees `reach` tokens to each side, and its sequence's global tokens."""

    reach: int
    global_tokens: tuple[int, ...] = ()  # [sequences]: how many of each one's first tokens

    @property
    def dense_up_to(self) -> int:
        return self.reach + 1


Pattern = str | Blocks | Window  # "dense", or "bigbird" for the paper's blocks
_PAPERS_BLOCKS = Blocks()


@cache
def attended_blocks(blocks: int, layer: int, pattern: Blocks = _PAPERS_BLOCKS) -> np.ndarray:
    """Return BigBird's attention pattern, [blocks - 2, 8]: each inner query block's key blocks, or -1.

    The random ones depend on the note's length and the layer alone, so a note's vector never depends on what
    it is packed with or on what came before.
    """
    rng = np.random.RandomState([blocks, layer])  # a frozen stream: checkpoints rely on it
    table = np.full((blocks - 2, 5 + pattern.random), -1)
    for block in range(1, blocks - 1):
        fixed = sorted({0, block - 1, block, block + 1, blocks - 1})
        drawn = rng.choice(np.setdiff1d(np.arange(blocks), fixed), pattern.random, replace=False)
        if not pattern.draws:
            drawn = np.zeros_like(drawn)
        table[block - 1, : len(fixed) + pattern.random] = [*fixed, *drawn]
    return table


def allowed_pairs(lengths: Sequence[int], pattern: Pattern, layer: int = 0) -> Tensor:
    """Return the attention pattern as a [queries, keys] mask, for pictures and tests. Training needs none."""
    plan = Plan(lengths, pattern)
    squares = []
    for sequence, length in enumerate(lengths):
        places = torch.arange(length)
        allowed = torch.ones(length, length, dtype=torch.bool)
        if plan.is_windowed[sequence]:
            is_near = (places[:, None] - places).abs() <= plan.reach
            allowed = is_near | (places < plan.global_tokens[sequence])
        elif plan.is_sparse[sequence]:
            blocks = torch.ones(plan.blocks[sequence], plan.blocks[sequence], dtype=torch.bool)
            blocks[1:-1] = False
            for block, keys in enumerate(attended_blocks(len(blocks), layer, plan.bigbird), start=1):
                blocks[block, keys[keys >= 0]] = True
            allowed = blocks[places // plan.bigbird.size][:, places // plan.bigbird.size]
        squares.append(allowed)
    return torch.block_diag(*squares)


class Plan:
    """The queries of one pack, sorted into the kinds that the kernels treat apart.

    An *inner* query lies in an inner block of a long BigBird note and sees some blocks. One in a *windowed*
    sequence sees its window, and any other its whole sequence. `rows` are the tokens that ask, ascending and
    with every CLS; by default, and always under a window, all.
    """

    def __init__(self, lengths: Sequence[int], pattern: Pattern, rows: np.ndarray | None = None) -> None:
        self.bigbird = pattern if isinstance(pattern, Blocks) else _PAPERS_BLOCKS
        window = pattern if isinstance(pattern, Window) else Window(max(lengths))
        self.reach = window.reach
        self.lengths = np.asarray(lengths)  # [sequences], like the next six
        self.starts = self.lengths.cumsum() - self.lengths
        self.blocks = -(-self.lengths // self.bigbird.size)
        self.is_sparse = (self.lengths > self.bigbird.dense_up_to) & (pattern in ("bigbird", self.bigbird))
        self.is_windowed = self.lengths > window.dense_up_to
        self.global_tokens = np.where(self.is_windowed, window.global_tokens or 0, 0)
        rows = np.arange(self.lengths.sum()) if rows is None else rows
        self.queries = np.diff(np.searchsorted(rows, self.starts), append=len(rows))
        self.sequence = np.arange(len(lengths)).repeat(self.queries)  # [queries], like the next two
        self.block = (rows - self.starts[self.sequence]) // self.bigbird.size
        is_outer = (self.block == 0) | (self.block == self.blocks[self.sequence] - 1)
        self.is_inner = self.is_sparse[self.sequence] & ~is_outer
