"""Attention within each sequence of a pack, dense or BigBird, for stock transformers encoders."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AttentionInterface

IMPLEMENTATION = "notecontrast_packed"
BLOCK = 64
RANDOM_BLOCKS = 3
FULL_ATTENTION_UP_TO = (5 + 2 * RANDOM_BLOCKS) * BLOCK  # 704, as in stock BigBird


@cache
def attended_blocks(blocks: int, layer: int) -> np.ndarray:
    """[blocks - 2, 8]: the key blocks of each inner query block, -1 in an unused place.

    The random ones depend on the note's length and the layer alone, so a note's vector never depends on
    what it is packed with or on what came before.
    """
    rng = np.random.RandomState([blocks, layer])  # a frozen stream: checkpoints rely on it
    table = np.full((blocks - 2, 5 + RANDOM_BLOCKS), -1)
    for block in range(1, blocks - 1):
        fixed = sorted({0, block - 1, block, block + 1, blocks - 1})
        drawn = rng.choice(np.setdiff1d(np.arange(blocks), fixed), RANDOM_BLOCKS, replace=False)
        table[block - 1, : len(fixed) + RANDOM_BLOCKS] = [*fixed, *drawn]
    return table


def _is_sparse(length: int, pattern: str) -> bool:
    return pattern == "bigbird" and length > FULL_ATTENTION_UP_TO


def allowed_pairs(lengths: Sequence[int], pattern: str, layer: int = 0) -> Tensor:
    """[tokens, tokens]: which query may see which key. For pictures and tests; training never builds it."""
    squares = []
    for length in lengths:
        blocks = -(-length // BLOCK)
        allowed = torch.ones(blocks, blocks, dtype=torch.bool)
        if _is_sparse(length, pattern):
            allowed[1:-1] = False
            for block, keys in enumerate(attended_blocks(blocks, layer), start=1):
                allowed[block, keys[keys >= 0]] = True
        block_of = torch.arange(length) // BLOCK
        squares.append(allowed[block_of][:, block_of])
    return torch.block_diag(*squares)


def _bigbird(query: Tensor, key: Tensor, value: Tensor, layer: int, **options: Any) -> Tensor:
    """One long note: [length, heads, size] in and out."""
    length = len(query)
    table = torch.as_tensor(attended_blocks(-(-length // BLOCK), layer), device=query.device)
    inner_end = (len(table) + 1) * BLOCK
    seen = (table[:, :, None] * BLOCK + torch.arange(BLOCK, device=query.device)).flatten(1)  # [inner, 512]
    is_real = (seen >= 0) & (seen < length)
    seen = seen.clamp(0, length - 1)

    def gathered(states: Tensor) -> Tensor:
        return states.index_select(0, seen.flatten()).unflatten(0, seen.shape)

    first, inner, last = query.split([BLOCK, inner_end - BLOCK, length - inner_end])
    outer = _dense(torch.cat([first, last])[None], key[None], value[None], **options)
    inner = _dense(
        inner.unflatten(0, (-1, BLOCK)),
        gathered(key),
        gathered(value),
        attn_mask=is_real[:, None, None],
        **options,
    )
    return torch.cat([outer[:BLOCK], inner, outer[BLOCK:]])


def _dense(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    """[sequences, length, heads, size] in, [sequences * length, heads, size] out."""
    query, key, value = (states.transpose(1, 2) for states in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, **options).transpose(1, 2).flatten(0, 1)


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    lengths: Sequence[int],
    pattern: str,
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """[1, heads, tokens, size] in, [1, tokens, heads, size] out, as transformers expects."""
    layer: Any = module.layer_idx
    runs = [(length, len(list(same))) for length, same in groupby(lengths)]
    sizes = [length * count for length, count in runs]
    # split, not slices: the gradient of each slice would be a whole pack of zeros
    pieces = zip(
        *(states.squeeze(0).transpose(0, 1).split(sizes) for states in (query, key, value)), strict=True
    )
    outputs = []
    for (length, count), piece in zip(runs, pieces, strict=True):
        queries, keys, values = (states.unflatten(0, (count, length)) for states in piece)
        if _is_sparse(length, pattern):
            notes = zip(queries, keys, values, strict=True)
            outputs += [_bigbird(q, k, v, layer, dropout_p=dropout, scale=scaling) for q, k, v in notes]
        else:
            outputs.append(_dense(queries, keys, values, dropout_p=dropout, scale=scaling))
    return torch.cat(outputs)[None], None


AttentionInterface.register(IMPLEMENTATION, packed_attention)
