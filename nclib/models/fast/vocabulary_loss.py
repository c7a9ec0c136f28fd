"""Cross-entropy over a large vocabulary, without ever holding all the logits."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nclib.models import devices

CPU_ROWS, GPU_ROWS = 256, 4096  # positions at a time
ALIGNMENT = 64  # a GPU's fast matrix kernels refuse widths such as RoBERTa's 50,265


def cross_entropy(states: Tensor, decoder: nn.Linear, labels: Tensor, compiled: bool = False) -> Tensor:
    """Return `F.cross_entropy(decoder(states), labels, reduction="sum")`, in the precision of autocast."""
    device = states.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else states.dtype
    weight = decoder.weight.to(dtype)
    bias = weight.new_zeros(len(weight)) if decoder.bias is None else decoder.bias.to(dtype)
    if device != "cpu":
        missing = -len(bias) % ALIGNMENT
        weight = F.pad(weight, (0, 0, 0, missing))
        bias = F.pad(bias, (0, missing), value=-torch.inf)
    softmax = devices.compiled(_softmax) if compiled else _softmax
    with torch.autocast(device, enabled=False):
        learns = torch.is_grad_enabled()
        return _Summed.apply(states.to(dtype), weight, bias, labels[:, None], softmax, learns)


def _softmax(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the labels' log-probabilities [rows, 1], and all the probabilities [rows, vocabulary]."""
    logs = logits.log_softmax(-1, dtype=torch.float32)
    return logs.gather(1, labels), logs.exp_().to(logits.dtype)


class _Summed(torch.autograd.Function):
    """A summed cross-entropy that computes its gradients in the forward pass, a few rows at a time."""

    @staticmethod
    def forward(
        context: Any, states: Tensor, weight: Tensor, bias: Tensor, labels: Tensor, softmax: Any, learns: bool
    ) -> Tensor:
        loss = states.new_zeros((), dtype=torch.float32)
        by_states, by_weight, by_bias = (
            torch.zeros_like(tensor, dtype=torch.float32) if learns and tensor.requires_grad else None
            for tensor in (states, weight, bias)
        )
        step = CPU_ROWS if states.device.type == "cpu" else GPU_ROWS
        for start in range(0, len(states), step):
            rows = slice(start, start + step)
            targets = labels[rows].clone()  # a view would tie the compiled graph to the size of its base
            right, gradient = softmax(torch.addmm(bias, states[rows], weight.T), targets)
            loss -= right.sum()
            gradient.scatter_(1, targets, right.expm1().to(gradient.dtype))  # probabilities minus one-hot
            if by_states is not None:
                by_states[rows] = gradient @ weight
            if by_weight is not None and gradient.dtype == torch.float32:
                by_weight.addmm_(gradient.T, states[rows])
            elif by_weight is not None:
                by_weight += gradient.T @ states[rows]
            if by_bias is not None:
                by_bias += gradient.sum(0, dtype=torch.float32)
        context.save_for_backward(by_states, by_weight, by_bias)
        return loss

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        gradients = (None if gradient is None else gradient * upstream for gradient in context.saved_tensors)
        return *gradients, None, None, None
