"""Any other masked language model, through its own forward pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from nclib.models import devices
from nclib.models.packing import Pack, take

_DUMMY_TOKENS = 16  # models that pool or convolve refuse a single token


def states(encoder: Any, batch: Pack, rows: np.ndarray | None, compiled: bool) -> Tensor:
    """Run the sequences of each length together. None is padded, since some models let padding leak in."""
    lengths = np.array(batch.lengths)
    groups = [batch.starts[lengths == length, None] + np.arange(length) for length in np.unique(lengths)]
    inputs = (devices.upload(batch.ids[group], encoder.device).long() for group in groups)
    hidden = torch.cat([encoder.lm.base_model(input_ids=ids)[0].flatten(0, 1) for ids in inputs])
    places = np.argsort(np.concatenate(groups, axis=None))
    return take(hidden, places if rows is None else places[rows])


def logits(lm: Any, hidden: Tensor) -> Tensor:
    """Apply the masked-token head to [..., width] states.

    Heads share no name or interface. So the model runs on a few tokens, and is handed ours as their states.
    """

    def replace_states(_body: Any, _inputs: Any, output: Any) -> None:
        output.last_hidden_state = hidden.reshape(1, -1, hidden.shape[-1])

    dummy = torch.zeros(1, _DUMMY_TOKENS, dtype=torch.long, device=hidden.device)
    with lm.base_model.register_forward_hook(replace_states):
        found = lm(input_ids=dummy).logits
    return found.reshape(*hidden.shape[:-1], found.shape[-1])
