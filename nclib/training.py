"""The one training loop, for every objective."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, islice
from time import monotonic
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from nclib.errors import UserError
from nclib.params import Schedule

SECONDS_BETWEEN_LINES = 10
MOST_LINES = 500  # of progress in one run, besides a line for each evaluation
CURVE_POINTS = 200


@dataclass(frozen=True)
class Batch:
    indices: list[int]
    seed: int
    epoch: int = 0

    def rng(self, index: int) -> np.random.Generator:
        """An example's own random stream, whatever else is in the batch."""
        return np.random.default_rng([self.seed, self.epoch, index])


@dataclass(frozen=True)
class Loss:
    value: Tensor  # this forward pass's share of the batch's loss
    tokens: int
    parts: dict[str, Tensor] = field(default_factory=dict)  # for the curves


class Objective(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def __len__(self) -> int: ...

    def losses(self, batch: Batch) -> Iterator[Loss]:
        """Terms that add up to the batch's loss. Each is backpropagated before the next is computed."""


class Fit(NamedTuple):
    history: pd.DataFrame  # step, split, metric, value
    facts: dict[str, Any]  # for the manifest


def batches(examples: int, batch_size: int, seed: int) -> Iterator[Batch]:
    """Endless, reshuffled each epoch. A short last batch is left out: it would be an easier softmax."""
    size = min(batch_size, examples)
    for epoch in count():
        order = np.random.default_rng([seed, epoch]).permutation(examples).tolist()
        for start in range(0, examples - size + 1, size):
            yield Batch(order[start : start + size], seed, epoch)


def learning_rate(step: int, schedule: Schedule) -> float:
    """Linear warm-up, then linear decay; steps count from 1, and none has a rate of zero."""
    if step <= schedule.warmup_steps:
        return schedule.learning_rate * step / schedule.warmup_steps
    return schedule.learning_rate * (schedule.steps - step + 1) / (schedule.steps - schedule.warmup_steps)


def _optimizer(
    model: nn.Module, schedule: Schedule, rate_factors: Mapping[str, float]
) -> torch.optim.Optimizer:
    grouped = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            decay = schedule.weight_decay if parameter.ndim >= 2 else 0.0  # not biases, norms or temperature
            grouped[decay, rate_factors.get(name.split(".")[0], 1.0)].append(parameter)
    groups = [
        {"params": parameters, "weight_decay": decay, "rate_factor": factor}
        for (decay, factor), parameters in grouped.items()
    ]
    return torch.optim.AdamW(groups, eps=1e-6, fused=True)


def _backpropagate(objective: Objective, step_batches: list[Batch]) -> tuple[dict[str, float], int]:
    totals: dict[str, Any] = defaultdict(float)
    tokens = 0
    for batch in step_batches:
        for loss in objective.losses(batch):
            (loss.value / len(step_batches)).backward()
            tokens += loss.tokens
            for name, value in {"loss": loss.value, **loss.parts}.items():
                totals[name] += value.detach() / len(step_batches)
    return {name: float(total) for name, total in totals.items()}, tokens


def _in_words(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())


def fit(
    objective: Objective,
    schedule: Schedule,
    seed: int,
    evaluate: Callable[[], dict[str, float]] = dict,
    *,
    lowest: str | None = None,
    highest: str | None = None,
    rate_factors: Mapping[str, float] | None = None,
    report: Callable[[str], None] = lambda line: None,
) -> Fit:
    """Train in place. The model ends as it was at the evaluation with the `lowest` or `highest` value of
    the named dev metric; if none is named, as it is after the last step. `rate_factors` multiply the
    learning rate of the model's parts, by attribute name.
    """
    model = objective.model
    optimizer = _optimizer(model, schedule, rate_factors or {})
    stream = batches(len(objective), schedule.batch_size, seed)
    evaluated = {
        math.ceil(schedule.steps * (k + 1) / schedule.evaluations) for k in range(schedule.evaluations)
    }
    rows: list[tuple[int, str, str, float]] = []
    best_cost, best_step, best_weights = math.inf, schedule.steps, None
    tokens, seconds = 0, 0.0
    reported_step, reported_time = -schedule.steps, -math.inf
    torch.manual_seed(seed)

    for step in range(1, schedule.steps + 1):
        began = monotonic()
        model.train()
        losses, step_tokens = _backpropagate(objective, list(islice(stream, schedule.accumulate)))
        if not math.isfinite(losses["loss"]):
            raise UserError(f"the loss is not finite at step {step}: lower this stage's learning_rate")
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(step, schedule) * group["rate_factor"]
        optimizer.step()
        optimizer.zero_grad()
        tokens, seconds = tokens + step_tokens, seconds + monotonic() - began
        rows += [(step, "train", name, value) for name, value in losses.items()]

        where = f"step {step}/{schedule.steps}"
        if (
            step - reported_step >= schedule.steps / MOST_LINES
            and began - reported_time >= SECONDS_BETWEEN_LINES
        ):
            minutes_left = seconds / step * (schedule.steps - step) / 60
            pace = f"{tokens / seconds:,.0f} tokens/s, {minutes_left:.1f} min left"
            report(f"{where}, loss {losses['loss']:.3f}, {pace}")
            reported_step, reported_time = step, began
        if step in evaluated:
            model.eval()
            if not (metrics := evaluate()):
                continue
            rows += [(step, "dev", name, value) for name, value in metrics.items()]
            report(f"{where}, dev: {_in_words(metrics)}")
            cost = metrics[lowest] if lowest else -metrics[highest] if highest else math.inf
            if cost < best_cost:
                best_cost, best_step = cost, step
                best_weights = {
                    name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()
                }

    if best_weights is not None:
        model.load_state_dict(best_weights)
    seen = schedule.steps * schedule.accumulate * min(schedule.batch_size, len(objective))
    facts = {
        "examples": len(objective),
        "epochs": round(seen / len(objective), 2),
        "kept_step": best_step,
        "kept_evaluation": sorted(evaluated).index(best_step),
        **{f"dev_{name}": value for step, split, name, value in rows if (step, split) == (best_step, "dev")},
        "tokens": tokens,
        "tokens_per_second": round(tokens / seconds),
        "device": str(next(model.parameters()).device),
    }
    return Fit(_thinned(rows, schedule.steps), facts)


def _thinned(rows: list[tuple[int, str, str, float]], steps: int) -> pd.DataFrame:
    """Training values averaged over runs of steps, so that a long run leaves a short curve."""
    history = pd.DataFrame(rows, columns=["step", "split", "metric", "value"])
    stride = math.ceil(steps / CURVE_POINTS)
    ends = (np.ceil(history["step"] / stride) * stride).clip(upper=steps).astype(int)
    history["step"] = ends.where(history["split"] == "train", history["step"])
    return history.groupby(["step", "split", "metric"], sort=False, as_index=False)["value"].mean()
