from dataclasses import dataclass
from itertools import count, islice

import pytest
import torch
from conftest import random_note, schedule, tiny_notes

from nclib import params, training
from nclib.errors import UserError
from nclib.masked_lm import MaskedLM
from nclib.training import Batch, Loss, fit


@dataclass
class Slope:
    """One weight, pushed upwards by each example according to its index."""

    model: torch.nn.Linear
    factor: float = 0.01

    def __len__(self):
        return 8

    def losses(self, batch):
        yield Loss(-self.factor * self.model.weight.sum() * (1 + sum(batch.indices) / len(batch.indices)), 1)


def slope(**options):
    torch.manual_seed(0)
    return Slope(torch.nn.Linear(1, 1, bias=False), **options)


def test_an_epoch_sees_each_example_once_and_the_next_is_in_another_order():
    drawn = list(islice(training.batches(12, 4, seed=0), 6))
    first, second = ([index for batch in half for index in batch.indices] for half in (drawn[:3], drawn[3:]))
    assert sorted(first) == sorted(second) == list(range(12)) and first != second


def test_masks_depend_on_seed_epoch_and_example_alone():
    def draw(indices, seed, epoch, index):
        return Batch(indices, seed, epoch).rng(index).random()

    assert draw([1, 2], 0, 0, 2) == draw([2, 5], 0, 0, 2)
    assert len({draw([], *key) for key in [(0, 0, 2), (1, 0, 2), (0, 1, 2), (0, 0, 3)]}) == 4


def test_the_rate_rises_and_falls_in_straight_lines():
    plan = params.Schedule(steps=6, batch_size=1, learning_rate=4, warmup_steps=2)
    assert [training.learning_rate(step, plan) for step in range(1, 7)] == [2, 4, 4, 3, 2, 1]


def test_a_part_can_learn_faster():
    plain, faster = slope(), slope()
    start = plain.model.weight.item()
    fit(plain, schedule(1, 4, weight_decay=0), 0, rate_factors={"bias": 5})
    fit(faster, schedule(1, 4, weight_decay=0), 0, rate_factors={"weight": 5})
    assert faster.model.weight.item() - start == pytest.approx(
        5 * (plain.model.weight.item() - start), rel=1e-3
    )


def test_accumulated_batches_equal_one_large_batch():
    large, small = slope(), slope()
    fit(large, schedule(5, 4), 0)
    fit(small, schedule(5, 2, accumulate=2), 0)
    torch.testing.assert_close(large.model.weight, small.model.weight)


@pytest.mark.parametrize(("choice", "kept"), [({"lowest": "m"}, 1), ({"highest": "m"}, 2), ({}, 3)])
def test_the_model_ends_as_it_was_at_the_best_evaluation(choice, kept):
    objective, weights = slope(), []

    def evaluate():
        weights.append(objective.model.weight.item())
        return {"m": [2.0, 1.0, 4.0, 3.0][len(weights) - 1]}

    facts = fit(objective, schedule(8, 2, evaluations=4), 0, evaluate, **choice).facts
    assert len(set(weights)) == 4 and objective.model.weight.item() == weights[kept]
    assert (facts["kept_step"], facts["dev_m"], facts["epochs"]) == (2 * kept + 2, [2, 1, 4, 3][kept], 2)


def test_a_seed_decides_the_weights_with_dropout_on():
    def weights(seed):
        encoder = tiny_notes(dropout=0.1)
        fit(MaskedLM(encoder, [random_note(encoder, 20, n) for n in range(6)], 0.2, 50), schedule(3, 4), seed)
        return torch.nn.utils.parameters_to_vector(encoder.parameters())

    assert torch.equal(weights(1), weights(1)) and not torch.equal(weights(1), weights(2))


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(UserError, match="learning_rate"):
        fit(slope(factor=float("nan")), schedule(3, 2), 0)


def test_pitfall_30_ten_thousand_slow_steps_leave_a_short_log_and_curve(monkeypatch):
    clock = count(step=30)
    monkeypatch.setattr(training, "monotonic", lambda: next(clock))
    lines = []
    history = fit(slope(), schedule(10_000, 2), 0, lambda: {"m": 1.0}, report=lines.append).history
    assert 100 < len(lines) <= 510 and lines[0].startswith("step 1/10000") and "step 10000/10000" in lines[-1]
    assert len(history) == 210 and history["step"].max() == 10_000
