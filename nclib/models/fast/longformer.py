"""Longformer: RoBERTa's layers under a sliding window. A global token and its note see each other."""

from typing import Any

import numpy as np
from torch import Tensor

from nclib.models import devices
from nclib.models.attention import Plan, Window
from nclib.models.fast import bert, layers
from nclib.models.packing import Pack, take

before_vocabulary = bert.before_vocabulary


def states(encoder: Any, batch: Pack, rows: np.ndarray | None, compiled: bool) -> Tensor:
    hidden = bert.embedded(encoder, batch)
    finish = layers.step(layers.finish, compiled)
    counts = batch.global_tokens or (0,) * len(batch.lengths)
    global_rows = np.flatnonzero(batch.positions < np.repeat(counts, batch.lengths))
    for number, layer in enumerate(encoder.lm.base_model.encoder.layer):
        attention = layer.attention.self
        heads = attention.num_heads
        rate = attention.dropout if attention.training else 0.0
        plan = Plan(batch.lengths, Window(attention.one_sided_attn_window_size, counts))
        projected = attention.query(hidden), attention.key(hidden), attention.value(hidden)
        context = layers.attend(projected, heads, plan, number, rate)
        if len(global_rows):  # they ask again, through projections of their own
            asking = attention.query_global(take(hidden, global_rows))
            projected = asking, attention.key_global(hidden), attention.value_global(hidden)
            answers = layers.attend(projected, heads, Plan(batch.lengths, "dense", global_rows), number, rate)
            context = context.index_put((devices.upload(global_rows, hidden.device),), answers)
        hidden = layers.in_slabs(finish, layer, context, hidden)
    return hidden if rows is None else take(hidden, rows)
