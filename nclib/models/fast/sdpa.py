"""Packed attention through torch's SDPA, a sequence at a time: for CPUs and older GPUs."""

from functools import partial
from itertools import groupby

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nclib.models.attention import BLOCK, Blocks, Plan, attended_blocks
from nclib.models.devices import upload
from nclib.models.packing import take

# Keys. In bf16 on a CPU the fused kernel's backward pass is two to four times as slow as plain products,
# which however keep the square of the length in memory.
UNFUSED_UP_TO = 1024
# Keys. A CPU compiles a bf16 product anew for each shape, which takes longer than a short one does in fp32.
FP32_UP_TO = 128


def attend(query: Tensor, key: Tensor, value: Tensor, plan: Plan, layer: int, dropout: float) -> Tensor:
    """Attend from [queries, heads, size] to [tokens, heads, size] keys and values, in `plan`'s pattern."""
    is_special = plan.is_sparse | plan.is_windowed
    shapes = zip(plan.lengths.tolist(), plan.queries.tolist(), is_special.tolist(), strict=True)
    runs = []  # neighbours of one shape share a call, if they attend densely
    for (length, queries, is_alone), same in groupby(shapes):
        count = len(list(same))
        runs += [(1, length, queries)] * count if is_alone else [(count, length, queries)]
    # split, not slices: the gradient of each slice would be a whole pack of zeros
    query_sizes = [count * queries for count, _, queries in runs]
    key_sizes = [count * length for count, length, _ in runs]
    pieces = zip(query.split(query_sizes), key.split(key_sizes), value.split(key_sizes), strict=True)
    outputs = []
    done = 0
    for (count, _, queries), (q, k, v) in zip(runs, pieces, strict=True):
        sequence = plan.sequence[done]
        if plan.is_sparse[sequence]:
            outputs.append(_bigbird(q, k, v, plan, slice(done, done + queries), layer, dropout))
        elif plan.is_windowed[sequence]:
            outputs.append(_windowed(q, k, v, plan.reach, int(plan.global_tokens[sequence]), dropout))
        else:
            q, k, v = (states.unflatten(0, (count, -1)) for states in (q, k, v))
            outputs.append(_dense(q, k, v, dropout))
        done += count * queries
    return torch.cat(outputs)


def _dense(query: Tensor, key: Tensor, value: Tensor, dropout: float, mask: Tensor | None = None) -> Tensor:
    """Attend densely: [sequences, length, heads, size] in, [sequences * queries, heads, size] out."""
    query, key, value = (states.transpose(1, 2) for states in (query, key, value))
    trains_in_cpu_bf16 = query.device.type == "cpu" and query.dtype == torch.bfloat16 and query.requires_grad
    if trains_in_cpu_bf16 and key.shape[2] <= FP32_UP_TO:
        with torch.autocast("cpu", enabled=False):
            output = F.scaled_dot_product_attention(query.float(), key.float(), value.float(), mask, dropout)
    elif trains_in_cpu_bf16 and key.shape[2] <= UNFUSED_UP_TO:
        logits = query * query.shape[3] ** -0.5 @ key.transpose(2, 3)
        if mask is not None:  # added, so that the backward pass need not mask again
            logits += torch.where(mask, 0, -torch.inf).to(logits.dtype)
        output = F.dropout(logits.softmax(-1), dropout) @ value
    else:
        output = F.scaled_dot_product_attention(query, key, value, mask, dropout)
    return output.to(query.dtype).transpose(1, 2).flatten(0, 1)


def _windowed(
    query: Tensor, key: Tensor, value: Tensor, reach: int, global_tokens: int, dropout: float
) -> Tensor:
    """Attend within one long note: each block of queries meets the global keys and those within its reach."""
    length = len(key)
    size = max(BLOCK, reach)
    arange = partial(torch.arange, device=key.device)
    firsts = arange(0, length, size)[:, None]
    asking = (firsts + arange(size)).clamp(max=length - 1)  # [blocks, size]: the last repeats its last query
    near = firsts + arange(-reach, size + reach)  # [blocks, keys]
    is_local = (near >= global_tokens) & (near < length)
    is_seen = is_local[:, None] & ((arange(size)[:, None] - arange(-reach, size + reach)).abs() <= reach)
    is_seen |= (firsts + arange(size) >= length)[..., None]  # or the softmax of a repeated one might be empty
    seen = torch.cat([arange(global_tokens).expand(len(near), -1), near.clamp(0, length - 1)], 1)
    # `embedding` sums its gradient in fp32. `index_select` would add a global token's many terms in bf16.
    query, key, value = (
        F.embedding(rows, states.flatten(1)).unflatten(2, states.shape[1:])
        for rows, states in ((asking, query), (seen, key), (seen, value))
    )
    mask = F.pad(is_seen, (global_tokens, 0), value=True)[:, None]
    return _dense(query, key, value, dropout, mask)[:length]


def _bigbird(
    query: Tensor, key: Tensor, value: Tensor, plan: Plan, rows: slice, layer: int, dropout: float
) -> Tensor:
    """Attend within one long note, whose queries come in order: first block, inner blocks, last block."""
    block, is_inner = plan.block[rows], plan.is_inner[rows]
    first, inner, last = query.split([(block == 0).sum(), is_inner.sum(), (~is_inner & (block > 0)).sum()])
    outer = _dense(torch.cat([first, last])[None], key[None], value[None], dropout)
    if not len(inner):
        return outer
    inner = _inner_blocks(inner, key, value, block[is_inner], plan.bigbird, layer, dropout)
    return torch.cat([outer[: len(first)], inner, outer[len(first) :]])


def _inner_blocks(
    query: Tensor, key: Tensor, value: Tensor, block: np.ndarray, pattern: Blocks, layer: int, dropout: float
) -> Tensor:
    (length, heads, _) = key.shape
    size = pattern.size
    asking, firsts, counts = np.unique(block, return_index=True, return_counts=True)
    table = attended_blocks(-(-length // size), layer, pattern)[asking - 1]  # [asking, 8]
    seen = (table[:, :, None] * size + np.arange(size)).reshape(len(table), 1, 1, -1)
    is_real = upload((seen >= 0) & (seen < length), key.device)
    seen_blocks = upload(table.clip(min=0).ravel(), key.device)

    def gathered(states: Tensor) -> Tensor:
        return states.index_select(0, seen_blocks).view(len(table), -1, *states.shape[2:])

    # A block with fewer queries than the others repeats its last query.
    places = np.arange(counts.max())
    padded_rows = firsts[:, None] + np.minimum(places, counts[:, None] - 1)
    query = take(query, padded_rows)  # [asking, most, heads, size]
    padding = (0, 0, 0, 0, 0, -length % size)
    key, value = (F.pad(states, padding).unflatten(0, (-1, size)) for states in (key, value))
    # The gathered keys are eight times the note. One head's stay in a CPU's cache, which halves the time.
    at_once = 1 if key.device.type == "cpu" else heads
    by_head = zip(*(states.split(at_once, dim=2) for states in (query, key, value)), strict=True)
    output = torch.cat([_dense(q, gathered(k), gathered(v), dropout, is_real) for q, k, v in by_head], dim=1)
    return take(output, np.flatnonzero(places < counts[:, None]))
