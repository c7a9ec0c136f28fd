"""BEHRT's age embedding (Li et al., 2020), the example of how_to/your_model."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from nclib.models.devices import upload
from nclib.models.encoders import CodeEncoder
from nclib.models.packing import Pack


class WithAge(CodeEncoder):
    """A code's input also gets a learned vector for the patient's age at its encounter."""

    def __init__(self, config: Any, vocabulary: Any, years: int = 5) -> None:
        super().__init__(config, vocabulary)
        self.years = years  # that share a vector
        self.ages = nn.Embedding(120 // years + 2, self.width, padding_idx=0)  # row 0 is for no age
        nn.init.normal_(self.ages.weight[1:], std=config.initializer_range)

    def embedding_inputs(self, batch: Pack) -> dict[str, Tensor]:
        inputs = super().embedding_inputs(batch)
        age = batch.extra("age")  # [tokens]. It is NaN at CLS and SEP, and for a code that stands alone.
        rows = np.nan_to_num(1 + age.clip(0, 120) // self.years).astype(int)
        inputs["inputs_embeds"] = inputs["inputs_embeds"] + self.ages(upload(rows, self.device))
        return inputs
