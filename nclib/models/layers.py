"""The layers of a stock BERT or RoBERTa, run over a pack."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nclib.models import devices
from nclib.models.attention import Plan
from nclib.models.kernels import flash, sdpa
from nclib.models.packing import Pack, take

CPU_SLAB = 2048  # tokens: larger feed-forward buffers come fresh from the system, a page fault at a time


def run(
    layers: Any, hidden: Tensor, batch: Pack, pattern: str, rows: np.ndarray | None, compiled: bool
) -> Tensor:
    """Run the layers on [tokens, width], and return the last states: at `rows`, in their shape, or else all.

    No layer reads the last one, so it works out only the rows that were asked for.
    """
    project, finish = (devices.compiled(step) if compiled else step for step in (_project, _finish))
    plan = Plan(batch.lengths, pattern)
    for number, layer in enumerate(layers):
        asking = hidden
        if rows is not None and number == len(layers) - 1:
            needed = np.union1d(batch.starts, rows)
            plan, asking = Plan(batch.lengths, pattern, needed), take(hidden, needed)
        attention = layer.attention.self
        query, key, value = project(attention, asking, hidden)
        kernel = flash if flash.can_attend(query) else sdpa
        rate = attention.dropout.p if attention.training else 0.0
        context = kernel.attend(query, key, value, plan, number, rate)
        hidden = _in_slabs(finish, layer, context.flatten(1), asking)
    return hidden if rows is None else take(hidden, np.searchsorted(needed, rows))


def _project(attention: Any, asking: Tensor, hidden: Tensor) -> list[Tensor]:
    """Return the query, key and value, each [tokens, heads, size]."""
    projected = attention.query(asking), attention.key(hidden), attention.value(hidden)
    return [states.unflatten(1, (attention.num_attention_heads, -1)) for states in projected]


def _finish(layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
    """Apply the part of a layer that follows attention, which treats each token alone."""
    hidden = _add_and_norm(layer.attention.output, context, hidden)
    return _add_and_norm(layer.output, layer.intermediate(hidden), hidden)


def _in_slabs(finish: Callable, layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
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
