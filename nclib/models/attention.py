"""The attention pattern: in a pack each sequence sees only itself, densely or in BigBird's sparse blocks."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

BLOCK = 64
RANDOM_BLOCKS = 3
FULL_ATTENTION_UP_TO = (5 + 2 * RANDOM_BLOCKS) * BLOCK  # 704, as in stock BigBird


@cache
def attended_blocks(blocks: int, layer: int) -> np.ndarray:
    """Return BigBird's attention pattern, [blocks - 2, 8]: each inner query block's key blocks, or -1.

    The random ones depend on the note's length and the layer alone, so a note's vector never depends on what
    it is packed with or on what came before.
    """
    rng = np.random.RandomState([blocks, layer])  # a frozen stream: checkpoints rely on it
    table = np.full((blocks - 2, 5 + RANDOM_BLOCKS), -1)
    for block in range(1, blocks - 1):
        fixed = sorted({0, block - 1, block, block + 1, blocks - 1})
        drawn = rng.choice(np.setdiff1d(np.arange(blocks), fixed), RANDOM_BLOCKS, replace=False)
        table[block - 1, : len(fixed) + RANDOM_BLOCKS] = [*fixed, *drawn]
    return table


def allowed_pairs(lengths: Sequence[int], pattern: str, layer: int = 0) -> Tensor:
    """Return the attention pattern as a [queries, keys] mask, for pictures and tests. Training needs none."""
    squares = []
    for length in lengths:
        blocks = -(-length // BLOCK)
        allowed = torch.ones(blocks, blocks, dtype=torch.bool)
        if pattern == "bigbird" and length > FULL_ATTENTION_UP_TO:
            allowed[1:-1] = False
            for block, keys in enumerate(attended_blocks(blocks, layer), start=1):
                allowed[block, keys[keys >= 0]] = True
        block_of = torch.arange(length) // BLOCK
        squares.append(allowed[block_of][:, block_of])
    return torch.block_diag(*squares)


class Plan:
    """The queries of one pack, sorted into the two kinds that the kernels treat apart.

    An *inner* query lies in an inner block of a long BigBird note and sees some blocks; any other sees its
    whole sequence. `rows` are the tokens that ask, ascending and with every CLS; by default, all.
    """

    def __init__(self, lengths: Sequence[int], pattern: str, rows: np.ndarray | None = None) -> None:
        self.lengths = np.asarray(lengths)  # [sequences], like the next four
        self.starts = self.lengths.cumsum() - self.lengths
        self.blocks = -(-self.lengths // BLOCK)
        self.is_sparse = (self.lengths > FULL_ATTENTION_UP_TO) & (pattern == "bigbird")
        rows = np.arange(self.lengths.sum()) if rows is None else rows
        self.queries = np.diff(np.searchsorted(rows, self.starts), append=len(rows))
        self.sequence = np.arange(len(lengths)).repeat(self.queries)  # [queries], like the next two
        self.block = (rows - self.starts[self.sequence]) // BLOCK
        is_outer = (self.block == 0) | (self.block == self.blocks[self.sequence] - 1)
        self.is_inner = self.is_sparse[self.sequence] & ~is_outer
