"""The notebooks' checks of plain torch against nclib fail where they should."""

from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F

from nclib.models.heads.prompt import PromptHead
from nclib.objectives.multilabel import MultiLabel
from nclib.train import steps
from nclib.workbook import toys

GOLD = torch.tensor([[1.0, 1.0, 0.0]])
RIGHT = F.binary_cross_entropy_with_logits
WRONG = {
    "flipped": lambda logits, gold: RIGHT(logits, 1 - gold),
    "positives alone": lambda logits, gold: -(gold * F.logsigmoid(logits)).mean(),
    "softmax": F.cross_entropy,
}


@pytest.fixture(scope="module")
def toy():
    model = PromptHead(toys.note_encoder(), ["Hypertension", "Fever", "Hematuria"], head="linear")
    notes = [model.encoder.tokenize("Known high blood pressure. Febrile on arrival.")]
    return model, notes, MultiLabel(model, notes, GOLD.bool().numpy(), 1000)


def check_a_step(toy, loss, takes_it=True):
    start, notes, objective = toy
    model = deepcopy(start)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, eps=1e-6, weight_decay=0)
    loss(model(notes), GOLD).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    if takes_it:
        optimizer.step()
    toys.check_step(model, optimizer, objective)


def test_the_right_loss_passes_both_checks(toy):
    model, notes, objective = toy
    toys.check(RIGHT(model(notes), GOLD), steps.batch_loss(objective))
    check_a_step(toy, RIGHT)


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_loss_fails_both_checks(toy, name):
    model, notes, objective = toy
    with pytest.raises(AssertionError, match="not close"):
        toys.check(WRONG[name](model(notes), GOLD), steps.batch_loss(objective))
    with pytest.raises(AssertionError, match="not close"):
        check_a_step(toy, WRONG[name])


def test_a_step_that_is_not_taken_fails(toy):
    with pytest.raises(AssertionError, match="not close"):
        check_a_step(toy, RIGHT, takes_it=False)


@pytest.mark.parametrize("by_hand", [torch.ones(1), torch.tensor([1.0, 1.01]), torch.full([2], torch.nan)])
def test_another_shape_or_one_other_number_fails(by_hand):
    with pytest.raises(AssertionError):
        toys.check(by_hand, torch.ones(2))
