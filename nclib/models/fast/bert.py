"""BERT, RoBERTa and BigBird, whose layers differ only in the attention pattern."""

from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from nclib.models.attention import Blocks, Pattern
from nclib.models.fast import layers
from nclib.models.packing import Pack


def states(encoder: Any, batch: Pack, rows: np.ndarray | None, compiled: bool) -> Tensor:
    body = encoder.lm.base_model
    config = encoder.lm.config
    pattern: Pattern = encoder.pattern
    if config.model_type == "big_bird":
        blocks = Blocks(config.block_size, config.num_random_blocks, draws=body.training)
        pattern = blocks if config.attention_type == "block_sparse" else "dense"
    return layers.run(body.encoder.layer, embedded(encoder, batch), batch, pattern, rows, compiled)


def embedded(encoder: Any, batch: Pack) -> Tensor:
    """Return [tokens, width] from the stock embedding layer, which takes the pack as one row."""
    inputs = {name: tensor[None] for name, tensor in encoder.embedding_inputs(batch).items()}
    return encoder.lm.base_model.embeddings(**inputs).squeeze(0)


def before_vocabulary(lm: Any, hidden: Tensor) -> Tensor:
    if hasattr(lm, "cls"):
        return lm.cls.predictions.transform(hidden)
    return lm.lm_head.layer_norm(F.gelu(lm.lm_head.dense(hidden)))
