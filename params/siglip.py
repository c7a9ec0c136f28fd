"""SigLIP's loss (Zhai et al., 2023), the example of how_to/your_idea. A profile names it `siglip:SigLIP`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SigLIP(nn.Module):
    """Every pair of a note and a code set is a yes-or-no question, so there is no softmax over the batch."""

    def __init__(self, bias: float = -10.0) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.tensor(float(bias)))  # it starts low, since most pairs are a no

    def forward(self, text_vectors: Tensor, code_vectors: Tensor, scale: Tensor, ignored: Tensor) -> Tensor:
        logits = scale * text_vectors @ code_vectors.T + self.bias  # [pairs, pairs]
        signs = 2 * torch.eye(len(logits), device=logits.device) - 1
        return -F.logsigmoid(signs * logits).masked_fill(ignored, 0).sum() / len(logits)
