"""Packed attention through the fused variable-length flash kernel: at most two calls for a whole pack.

To the kernel, each inner BigBird block is one more sequence: up to 64 queries, and the keys gathered for it.
A sliding window is the kernel's own, which has no global tokens.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from nclib.models.attention import Plan, attended_blocks
from nclib.models.devices import is_ampere_or_later, upload
from nclib.models.packing import take


def can_attend(query: Tensor) -> bool:
    has_kernel = is_ampere_or_later(query.device) and torch.backends.cuda.is_flash_attention_available()
    size = query.shape[-1]
    return has_kernel and query.dtype == torch.bfloat16 and size % 8 == 0 and size <= 128


def attend(query: Tensor, key: Tensor, value: Tensor, plan: Plan, layer: int, dropout: float) -> Tensor:
    """Attend from [queries, heads, size] to [tokens, heads, size] keys and values, in `plan`'s pattern."""
    inner = np.flatnonzero(plan.is_inner)
    outer = np.flatnonzero(~plan.is_inner)
    if not len(inner):
        reach = plan.reach if plan.is_windowed.any() else None
        return _kernel(query, key, value, plan.queries, plan.lengths, dropout, reach)
    order = np.r_[outer, inner]
    outer_query, inner_query = take(query, order).split([len(outer), len(inner)])
    outputs = [
        _kernel(outer_query, key, value, np.bincount(plan.sequence[outer]), plan.lengths, dropout),
        # The gathered keys are eight times the pack, so the backward pass gathers them again.
        checkpoint(_inner_blocks, inner_query, key, value, plan, layer, dropout, use_reentrant=False),
    ]
    return take(torch.cat(outputs), np.argsort(order, kind="stable"))


def _inner_blocks(
    query: Tensor, key: Tensor, value: Tensor, plan: Plan, layer: int, dropout: float
) -> Tensor:
    inner_blocks = np.where(plan.is_sparse, plan.blocks - 2, 0)  # [sequences]
    first_inner = inner_blocks.cumsum() - inner_blocks
    counts = np.bincount((first_inner[plan.sequence] + plan.block - 1)[plan.is_inner])
    asking = np.flatnonzero(counts)
    tables = [attended_blocks(blocks, layer, plan.bigbird) for blocks in plan.blocks[plan.is_sparse].tolist()]
    table = np.concatenate(tables)[asking]  # [asking, 8], like `sizes` and `firsts`
    sequence = np.arange(len(inner_blocks)).repeat(inner_blocks)[asking, None]
    size = plan.bigbird.size
    sizes = np.where(table < 0, 0, np.minimum(size, plan.lengths[sequence] - table * size))
    firsts = plan.starts[sequence] + table * size
    seen = _ranges(firsts[sizes > 0], sizes[sizes > 0], key.device)

    def gathered(states: Tensor) -> Tensor:
        # `embedding` sums its gradient in fp32. `index_select` would add a global block's many terms in bf16.
        return F.embedding(seen, states.flatten(1)).unflatten(1, states.shape[1:])

    return _kernel(query, gathered(key), gathered(value), counts[asking], sizes.sum(1), dropout)


def _ranges(firsts: np.ndarray, sizes: np.ndarray, device: torch.device) -> Tensor:
    """Concatenate the ranges that begin at `firsts`. They are millions of numbers, so the device does it."""
    total = int(sizes.sum())
    shifts = upload(firsts - (sizes.cumsum() - sizes), device)
    repeated = shifts.repeat_interleave(upload(sizes, device), output_size=total)
    return torch.arange(total, device=device) + repeated


def _kernel(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    queries: np.ndarray,
    keys: np.ndarray,
    dropout: float,
    reach: int | None = None,
) -> Tensor:
    """Call flash attention, where sequence i has the next `queries[i]` queries and `keys[i]` keys.

    This is the operator under `torch.nn.attention.varlen`, which leaves out its dropout.
    """
    bounds = [upload(np.r_[0, sizes.cumsum()].astype(np.int32), key.device) for sizes in (queries, keys)]
    longest = int(queries.max()), int(keys.max())
    window = {"window_size_left": reach, "window_size_right": reach}  # both ends are included
    return torch.ops.aten._flash_attention_forward(
        query, key, value, *bounds, *longest, dropout, is_causal=False, return_debug_mask=False, **window
    )[0]
