"""ModernBERT: rotary positions, a norm before each part, and a sliding window in two layers of three."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nclib.models import devices
from nclib.models.attention import Pattern, Plan, Window
from nclib.models.fast import layers
from nclib.models.packing import Pack, take

_FULL = "full_attention"
_SLIDING = "sliding_attention"


def states(encoder: Any, batch: Pack, rows: np.ndarray | None, compiled: bool) -> Tensor:
    body = encoder.lm.base_model
    config = encoder.lm.config
    project = layers.step(_project, compiled)
    finish = layers.step(_finish, compiled)
    ids, positions = (devices.upload(each, encoder.device) for each in (batch.ids, batch.positions))
    hidden = body.embeddings(input_ids=ids)
    patterns: dict[str, Pattern] = {_FULL: "dense", _SLIDING: Window(config.local_attention // 2)}
    plans = {kind: Plan(batch.lengths, patterns[kind]) for kind in set(config.layer_types)}
    angles = {kind: [each[0] for each in body.rotary_emb(hidden, positions[None], kind)] for kind in plans}
    for number, (layer, kind) in enumerate(zip(body.layers, config.layer_types, strict=True)):
        rate = layer.attn.attention_dropout if layer.training else 0.0
        projected = project(layer, hidden, *angles[kind])
        context = layers.attend(projected, config.num_attention_heads, plans[kind], number, rate)
        if rows is not None and layer is body.layers[-1]:
            context = take(context, rows.ravel())
            hidden = take(hidden, rows.ravel())
        hidden = layers.in_slabs(finish, layer, context, hidden)
    hidden = body.final_norm(hidden)
    return hidden if rows is None else hidden.unflatten(0, rows.shape)


def _project(layer: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    """Return the query, key and value, each [tokens, width]. `cos` and `sin` are [tokens, size]."""
    query, key, value = layer.attn.Wqkv(layer.attn_norm(hidden)).chunk(3, dim=1)
    return [_rotated(query, cos, sin), _rotated(key, cos, sin), value.contiguous()]


def _rotated(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each head's two halves by the token's angles, in fp32."""
    heads = states.unflatten(1, (-1, cos.shape[1])).float()
    first, second = heads.chunk(2, dim=2)
    return (heads * cos[:, None] + torch.cat([-second, first], 2) * sin[:, None]).flatten(1).to(states.dtype)


def _finish(layer: Any, context: Tensor, hidden: Tensor) -> Tensor:
    hidden = hidden + layer.attn.out_drop(layer.attn.Wo(context))
    return hidden + layer.mlp(layer.mlp_norm(hidden))


def before_vocabulary(lm: Any, hidden: Tensor) -> Tensor:
    return lm.head(hidden)
