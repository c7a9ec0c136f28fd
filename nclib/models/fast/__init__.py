"""Fast paths. Each gives what the stock model gives, which its test checks, so a reader may skip them.

`states` is the way in. A family's file has its own `states`, and `before_vocabulary`, which is its
masked-token head up to the decoder. The weights always stay in the stock model's modules.
"""

from types import ModuleType
from typing import Any

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from nclib.models.fast import bert, longformer, modernbert, stock, vocabulary_loss
from nclib.models.packing import Pack

BERTS = ("bert", "roberta", "xlm-roberta", "camembert")  # they attend as `backbone.attention` says
_PACKED = dict.fromkeys([*BERTS, "big_bird"], bert) | {"longformer": longformer, "modernbert": modernbert}


def states(encoder: Any, batch: Pack, rows: np.ndarray | None) -> Tensor:
    """Return the last states of a pack, [tokens, width], or only those at `rows`."""
    return _family(encoder.lm).states(encoder, batch, rows, encoder.is_compiled)


def logits(encoder: Any, hidden: Tensor) -> Tensor:
    """Turn [..., width] states into [..., vocabulary] logits."""
    lm = encoder.lm
    if not reads_packs(lm.config):
        return stock.logits(lm, hidden)
    return lm.get_output_embeddings()(_family(lm).before_vocabulary(lm, hidden))


def cross_entropy(encoder: Any, hidden: Tensor, labels: Tensor) -> Tensor:
    """Return the summed cross-entropy of those logits, without ever holding them all."""
    lm = encoder.lm
    if not reads_packs(lm.config):
        return F.cross_entropy(stock.logits(lm, hidden).float(), labels, reduction="sum")
    before = _family(lm).before_vocabulary(lm, hidden)
    return vocabulary_loss.cross_entropy(before, lm.get_output_embeddings(), labels, encoder.is_compiled)


def reads_packs(config: Any) -> bool:
    """Say whether a model of this type has a fast path. Any other runs through its own forward pass."""
    return config.model_type in _PACKED


def _family(lm: Any) -> ModuleType:
    return _PACKED.get(lm.config.model_type, stock)
