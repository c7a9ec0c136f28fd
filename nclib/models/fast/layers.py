"""The layers of a stock BERT, run over a pack, and the steps that other families share with them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nclib.models import devices
from nclib.models.attention import Pattern, Plan
from nclib.models.fast import flash, sdpa
from nclib.models.packing import Pack, take

CPU_SLAB = 2048  # tokens: larger feed-forward buffers come fresh from the system, a page fault at a time


def run(
    layers: Any, hidden: Tensor, batch: Pack, pattern: Pattern, rows: np.ndarray | None, compiled: bool
) -> Tensor:
    """Run the layers on [tokens, width], and return the last states: at `rows`, in their shape, or else all.

    No layer reads the last one, so it works out only the rows that were asked for.
    """
    plan = Plan(batch.lengths, pattern)
    for number, layer in enumerate(layers):
        asking = hidden
        if rows is not None and number == len(layers) - 1:
            needed = np.union1d(batch.starts, rows)
            plan = Plan(batch.lengths, pattern, needed)
            asking = take(hidden, needed)
        attention = layer.attention.self
        projected = step(_project, compiled)(attention, asking, hidden)
        # BigBird's sparse attention has no dropout.
        rate = attention.dropout.p if attention.training and hasattr(attention, "dropout") else 0.0
        context = attend(projected, attention.num_attention_heads, plan, number, rate)
        hidden = in_slabs(step(finish, compiled), layer, context, asking)
    return hidden if rows is None else take(hidden, np.searchsorted(needed, rows))


def step(function: Callable, compiled: bool) -> Callable:
    return devices.compiled(function) if compiled else function


def _project(attention: Any, asking: Tensor, hidden: Tensor) -> tuple[Tensor, ...]:
    return attention.query(asking), attention.key(hidden), attention.value(hidden)


def attend(projected: Sequence[Tensor], heads: int, plan: Plan, layer: int, dropout: float) -> Tensor:
    """Turn the query, key and value, each [tokens, width], into [queries, width] with the fastest kernel."""
    query, key, value = (states.unflatten(1, (heads, -1)) for states in projected)
    kernel = flash if flash.can_attend(query) and not plan.global_tokens.any() else sdpa
    return kernel.attend(query, key, value, plan, layer, dropout).flatten(1)


def finish(layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
    """Apply the part of a layer that follows attention, which treats each token alone."""
    hidden = _add_and_norm(layer.attention.output, context, hidden)
    return _add_and_norm(layer.output, layer.intermediate(hidden), hidden)


def in_slabs(finish: Callable, layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
    if hidden.device.type != "cpu" or len(hidden) <= CPU_SLAB:
        return finish(layer, context, hidden)
    count = -(-len(hidden) // CPU_SLAB)
    slabs = zip(context.chunk(count), hidden.chunk(count), strict=True)
    return torch.cat([finish(layer, *slab) for slab in slabs])


def _add_and_norm(block: Any, states: Tensor, residual: Tensor) -> Tensor:
    rate = block.dropout.p if block.training else 0.0
    return block.LayerNorm(residual + dropout(block.dense(states), rate))


def dropout(states: Tensor, rate: float) -> Tensor:
    """Apply dropout. On a CPU random numbers are most of its cost, so a 64-bit draw decides 4 elements."""
    if not rate or states.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(states, rate)
    draws = torch.empty(-(-states.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    kept = draws.view(torch.int16)[: states.numel()].view(states.shape) >= int(rate * 2**16) - 2**15
    return states * kept.to(states.dtype).div_(1 - rate)
