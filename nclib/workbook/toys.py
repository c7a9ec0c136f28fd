"""Tiny models for the notebooks' examples, and the checks of plain torch against `nclib` on them."""

import copy
from collections.abc import Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn

from nclib import params
from nclib.data.sequences import Vocabulary
from nclib.models import backbones
from nclib.models.encoders import CodeEncoder, NoteEncoder
from nclib.params.pretraining import Schedule
from nclib.system import parallel
from nclib.train import loop
from nclib.train.steps import Objective

Toy = TypeVar("Toy", CodeEncoder, NoteEncoder)
_NO_DROPOUT: dict = {"dropout": 0, "attention_dropout": 0}  # so that two passes can give the same numbers


def note_encoder() -> NoteEncoder:
    """Return an untrained BERT of two layers, whose tokens are one or two letters."""
    torch.manual_seed(0)
    return _widened(backbones.load(params.Backbone(name=params.TINY, **_NO_DROPOUT))[0])


def code_encoder(codes: Iterable[str]) -> CodeEncoder:
    """Return an untrained code encoder of two layers, which knows these codes."""
    torch.manual_seed(0)
    size = params.CodeEncoder(layers=2, width=32, heads=2, **_NO_DROPOUT)
    return _widened(CodeEncoder.fresh(Vocabulary(sorted(set(codes))), size))


def _widened(encoder: Toy) -> Toy:
    """Draw larger weights. With a fresh model's, attention is even and all inputs give one CLS state."""
    for module in encoder.lm.base_model.modules():
        if isinstance(module, nn.Linear):
            nn.init.normal_(module.weight, std=module.in_features**-0.5)
    return encoder


def check(by_hand: Tensor, ours: Tensor) -> None:
    """Raise unless the two agree, and show how well they do."""
    by_hand, ours = by_hand.detach(), ours.detach()
    torch.testing.assert_close(by_hand, ours, rtol=1e-4, atol=1e-4)
    if by_hand.ndim:
        gap = (by_hand - ours).abs().max()
        print(f"by hand and in nclib, {list(ours.shape)} numbers differ by at most {gap:.0e}")
    else:
        print(f"by hand {by_hand:.4f}, nclib {ours:.4f}")


@parallel.alone()
def check_step(stepped: nn.Module, optimizer: torch.optim.Optimizer, objective: Objective) -> None:
    """Have `loop.fit` take one step on a copy of the objective, and raise unless it ends at `stepped`."""
    rate = optimizer.defaults["lr"]
    fitted = copy.deepcopy(objective)
    schedule = Schedule(
        steps=1, batch_size=len(objective), learning_rate=rate, warmup_steps=1, weight_decay=0
    )
    loop.fit(fitted, schedule, seed=0)
    before, by_hand, ours = (
        nn.utils.parameters_to_vector(model.parameters()).detach()
        for model in (objective.model, stepped, fitted.model)
    )
    # Adam moves each weight by about the rate, and so magnifies the rounding of a gradient near zero.
    torch.testing.assert_close(by_hand, ours, rtol=0, atol=rate / 2)
    moved, gap = (by_hand - before).abs().max(), (by_hand - ours).abs().max()
    print(f"the step moved weights by up to {moved:.0e}, and nclib's step differs from it by {gap:.0e}")
