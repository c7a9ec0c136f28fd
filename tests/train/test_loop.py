import multiprocessing
import re
from dataclasses import dataclass
from itertools import count, islice
from unittest.mock import Mock

import pytest
import torch
from conftest import random_note, schedule, tiny_notes
from lone_stage import progress_log, started_stage

from nclib import params
from nclib.errors import UserError
from nclib.models import devices
from nclib.objectives.masked_lm import MaskedLM
from nclib.system import logs
from nclib.train import loop, progress, steps
from nclib.train.loop import fit
from nclib.train.steps import Batch, Loss
from nclib.workbook.tracking import Tracker


@dataclass
class Slope:
    """One weight, pushed upwards by each example according to its index."""

    model: torch.nn.Linear
    factor: float = 0.01

    def __len__(self):
        return 8

    def prepare(self, batch):
        return batch

    def losses(self, batch):
        yield Loss(-self.factor * self.model.weight.sum() * (1 + sum(batch.indices) / len(batch.indices)), 1)


def slope(**options):
    torch.manual_seed(0)
    return Slope(torch.nn.Linear(1, 1, bias=False), **options)


def test_an_epoch_sees_each_example_once_and_the_next_is_in_another_order():
    drawn = list(islice(steps.batches(12, 4, seed=0), 6))
    first, second = ([index for batch in half for index in batch.indices] for half in (drawn[:3], drawn[3:]))
    assert sorted(first) == sorted(second) == list(range(12)) and first != second


def test_masks_depend_on_seed_epoch_and_example_alone():
    def draw(indices, seed, epoch, index):
        return Batch(indices, seed, epoch).rng(index).random()

    assert draw([1, 2], 0, 0, 2) == draw([2, 5], 0, 0, 2)
    assert len({draw([], *key) for key in [(0, 0, 2), (1, 0, 2), (0, 1, 2), (0, 0, 3)]}) == 4


def test_the_rate_rises_and_falls_in_straight_lines():
    plan = params.Schedule(steps=6, batch_size=1, learning_rate=4, warmup_steps=2)
    assert [steps.learning_rate(step, plan) for step in range(1, 7)] == [2, 4, 4, 3, 2, 1]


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


def test_patience_stops_a_run_at_its_best_and_a_resumed_one_stays_stopped(tmp_path):
    scores = iter([3.0, 4.0, 2.0, 5.0, 2.0, 1.0])
    stage = started_stage(tmp_path)
    weights = []
    for objective in (slope(), slope()):
        plan = schedule(20, 2, evaluations=10, patience=2)
        facts = fit(
            objective, plan, 0, lambda: {"m": next(scores)}, lowest="m", callbacks=Tracker(stage)
        ).facts
        assert (facts["kept_step"], facts["last_step"], facts["epochs"]) == (6, 10, 2.5)
        weights.append(objective.model.weight.item())
    assert weights[0] == weights[1] != slope().model.weight.item()
    assert "stopping early: dev was best at step 6" in progress_log(tmp_path)


def test_a_seed_decides_the_weights_with_dropout_on():
    def weights(seed):
        encoder = tiny_notes(dropout=0.1)
        fit(MaskedLM(encoder, [random_note(encoder, 20, n) for n in range(6)], 0.2, 50), schedule(3, 4), seed)
        return torch.nn.utils.parameters_to_vector(encoder.parameters())

    assert torch.equal(weights(1), weights(1)) and not torch.equal(weights(1), weights(2))


def test_a_stream_taken_up_later_goes_on_as_an_unbroken_one():
    unbroken = list(islice(steps.batches(11, 3, seed=0), 12))
    for skipped in range(8):
        assert list(islice(steps.batches(11, 3, 0, skipped), 4)) == unbroken[skipped : skipped + 4]


def test_workers_change_nothing(monkeypatch):
    loader = Mock(wraps=steps.DataLoader)
    monkeypatch.setattr(steps, "DataLoader", loader)

    def weights(workers):
        encoder = devices.place(tiny_notes(dropout=0.1), params.Compute(workers=workers))
        objective = MaskedLM(encoder, [random_note(encoder, 20, n) for n in range(6)], 0.2, 50)
        fit(objective, schedule(4, 2, accumulate=2), 0)
        assert loader.call_args.kwargs["num_workers"] == workers
        return torch.nn.utils.parameters_to_vector(encoder.parameters())

    assert torch.equal(weights(0), weights(2)) and not multiprocessing.active_children()


@pytest.mark.parametrize("factor", [float("nan"), float("inf"), 1e30], ids=["nan", "inf", "only the norm"])
def test_a_loss_that_is_not_finite_names_the_rate_and_is_never_saved(tmp_path, factor):
    stage = started_stage(tmp_path, compute=params.Compute(save_minutes=0))
    objective = slope(factor=factor)
    objective.model = torch.nn.Linear(2, 1, bias=False)
    with pytest.raises(UserError, match=r"step 1: lower contrastive_8k\.learning_rate"):
        fit(objective, params.Contrastive8k(steps=3, accumulate=1), 0, callbacks=Tracker(stage))
    assert not stage.save_path("").exists()


@pytest.mark.parametrize(
    "fail", [lambda: torch.empty(2**60, dtype=torch.int8), Mock(side_effect=torch.OutOfMemoryError)]
)
def test_out_of_memory_names_the_token_budget(fail):
    objective = slope()
    objective.losses = lambda _: fail()
    with pytest.raises(UserError, match=r"compute\.token_budget"):
        fit(objective, schedule(3, 2), 0)


@pytest.mark.slow
def test_ten_thousand_slow_steps_leave_a_short_log_and_curve(monkeypatch):
    clock = count(step=30)
    monkeypatch.setattr(torch, "manual_seed", int)  # nothing here is random, and seeding is half the time
    monkeypatch.setattr(loop, "monotonic", lambda: next(clock))
    lines = []
    with logs.sent_to(lines.append):
        history = fit(slope(), schedule(10_000, 2, evaluations=10), 0, lambda: {"m": 1.0}).history
    assert 100 < len(lines) <= loop.MOST_LINES + 10
    assert lines[0].startswith("step 1/10000") and "step 10000/10000" in lines[-1]
    assert len(history) == progress.CURVE_POINTS + 10 and history["step"].max() == 10_000


@pytest.mark.parametrize(
    ("step_count", "asked", "compiles"), [(100, None, False), (300, None, True), (300, False, False)]
)
def test_only_a_long_schedule_compiles_and_no_estimate_counts_a_warm_up(
    monkeypatch, step_count, asked, compiles
):
    """On a card that could compile, a step takes a second, and the first of either kind 40."""
    objective, seen, now = slope(), set(), [0.0]
    objective.model.compute = None  # which makes it an encoder to `devices`
    devices.place(objective.model, params.Compute(compile=asked))
    losses = objective.losses

    def timed(batch):
        now[0] += 1 if objective.model.is_compiled in seen else 40
        seen.add(objective.model.is_compiled)
        return losses(batch)

    objective.losses = timed
    monkeypatch.setattr(loop, "monotonic", lambda: now[0])
    monkeypatch.setattr(loop.devices, "is_ampere_or_later", lambda _: True)
    lines = []
    with logs.sent_to(lines.append):
        facts = fit(objective, schedule(step_count, 2), 0).facts
    assert objective.model.is_compiled == compiles and facts["tokens_per_second"] == 1
    estimates = re.findall(r"step (\d+)/.* ([\d.]+) min left", "\n".join(lines))
    assert len(estimates) > 5
    assert all(float(left) == round((step_count - int(step)) / 60, 1) for step, left in estimates)
