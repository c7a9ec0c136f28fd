"""The one training loop, for every objective: steps, evaluations, saves and progress."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from itertools import accumulate
from time import monotonic
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from nclib.errors import UserError
from nclib.models import checkpoints, devices
from nclib.settings import Schedule
from nclib.system import parallel, stops
from nclib.train.progress import Progress
from nclib.train.state import Callbacks, State
from nclib.train.steps import Objective, Steps, learning_rate, optimizer_for

SECONDS_BETWEEN_SYNCS = 10  # a sync reads the losses, which makes the host wait for the device
# Compiling has cost up to 36 s on a GPU. If it saves a fifth of each step, this much training repays it.
SECONDS_WORTH_COMPILING = 180
MOST_LINES = 500  # of progress in one run, besides a line for each evaluation


class Fit(NamedTuple):
    history: pd.DataFrame  # step, split, metric, value
    facts: dict[str, Any]  # such as the step that was kept, and dev's scores there


@devices.plain_errors()
def fit(
    objective: Objective,
    schedule: Schedule,
    seed: int,
    evaluate: Callable[[], dict[str, float]] = dict,
    *,
    lowest: str | None = None,
    highest: str | None = None,
    rate_factors: Mapping[str, float] | None = None,
    callbacks: Callbacks | None = None,
) -> Fit:
    """Train in place. The model ends as it was at the evaluation with the `lowest` or `highest` value of
    the named dev metric; if none is named, as it is after the last step, or under the schedule's `patience`
    at the lowest dev loss. `rate_factors` multiply the learning rate of the model's parts, by attribute name;
    by default they are the schedule's.

    The `callbacks` are given the progress and the state to save, and may put a saved state in its place.
    """
    model = objective.model
    callbacks = callbacks or Callbacks()
    device = next(model.parameters()).device
    optimizer = optimizer_for(model, schedule, rate_factors or schedule.rate_factors())
    state = State(model, optimizer, Progress(schedule.steps))
    callbacks.start(state)
    run = _Run(state, schedule, callbacks)
    parallel.broadcast(checkpoints.weights(model).values())
    progress = state.progress
    evaluations = schedule.evaluations
    evaluated = {math.ceil(schedule.steps * (k + 1) / evaluations) for k in range(evaluations)}
    workers = devices.workers(devices.compute_of(model), device)

    steps = Steps(objective, state.optimizer, schedule, seed, progress.step, workers)
    with closing(steps), closing(callbacks), stops.on_stop():
        try:
            for step in range(progress.step, schedule.steps + 1):
                if step > progress.step:  # a resumed run may owe only its last step's evaluation
                    run.take(steps, step, sync=step in evaluated)
                if step in evaluated and step > progress.last_evaluated:
                    model.eval()
                    metrics = evaluate()
                    run.add_evaluation(metrics, _cost(metrics, lowest, highest, bool(schedule.patience)))
                if step in evaluated and run.is_out_of_patience():
                    break
        except BaseException as error:  # a stop, no memory, a lost rank: the steps so far are good
            if not isinstance(error, UserError):
                run.save()
            raise
        run.end()

    kept_step = progress.best_step or schedule.steps
    seen = progress.step * schedule.accumulate * min(schedule.batch_size, len(objective))
    facts = {
        "examples": len(objective),
        "epochs": round(seen / len(objective), 2),
        "last_step": progress.step,
        "kept_step": kept_step,
        **{f"dev_{name}": value for name, value in dict(progress.dev)[kept_step].items()},
        "tokens": progress.tokens,
        "tokens_per_second": round(progress.tokens / (progress.seconds or 1)),
        "device": devices.name(device),
        "processes": parallel.world_size(),
    }
    return Fit(progress.history(), facts)


def _cost(metrics: dict[str, float], lowest: str | None, highest: str | None, is_patient: bool) -> float:
    if lowest:
        return metrics[lowest]
    if highest:
        return -metrics[highest]
    losses = (value for name, value in metrics.items() if is_patient and name.endswith("loss"))
    return next(losses, math.inf)


def join_phases(fits: Sequence[Fit]) -> Fit:
    """Join one model's fits into one. Facts that cannot be summed are taken from the last phase."""
    if not fits:
        return Fit(Progress(steps=1).history(), {})
    before = accumulate((fit.facts["last_step"] for fit in fits), initial=0)
    history = pd.concat(fit.history.assign(step=fit.history["step"] + next(before)) for fit in fits)
    seconds = sum(fit.facts["tokens"] / max(1, fit.facts["tokens_per_second"]) for fit in fits)
    added = ("epochs", "last_step", "kept_step", "tokens")
    facts = {name: round(sum(fit.facts[name] for fit in fits), 2) for name in added}
    return Fit(history, fits[-1].facts | facts | {"tokens_per_second": round(facts["tokens"] / seconds)})


class _Run:
    """One call of `fit`. It keeps the state fit to save at any stop, and decides when to sync and report."""

    def __init__(self, state: State, schedule: Schedule, callbacks: Callbacks) -> None:
        self.state = state
        self.progress = state.progress
        self.schedule = schedule
        self.callbacks = callbacks
        if self.progress.step:
            self.callbacks.report(f"resumed at step {self.progress.step}/{schedule.steps}")
        self._unsynced: list[dict[str, Tensor]] = []  # of the steps since the last sync
        self._is_intact = True
        self._reported_step = -schedule.steps
        self._synced = -math.inf
        self._saved = self._timed = monotonic()
        self._is_warm = False
        self._warm_up_seconds = 0.0

    def take(self, steps: Steps, step: int, sync: bool) -> None:
        values = steps.backpropagate(step)
        with stops.uninterrupted():
            self._is_intact = False
            steps.update(step)
            self._unsynced.append(values)
            self._is_intact = True
        now = monotonic()
        is_line_due = now - self._synced >= SECONDS_BETWEEN_SYNCS
        if sync or is_line_due or not self._is_warm:
            has_pace = self._is_warm
            with stops.uninterrupted():
                self._sync()
            if is_line_due and step - self._reported_step >= self.schedule.steps / MOST_LINES:
                self.callbacks.report(self.progress.line(has_pace))
                self._reported_step = step
            if has_pace and self.progress.seconds_left >= SECONDS_WORTH_COMPILING:
                self._compile()
        if now - self._saved >= self.callbacks.seconds_between_saves:
            self.save()

    def _compile(self) -> None:
        if devices.start_compiling(self.state.model):
            self.callbacks.report("compiling the layers, which a schedule of this length repays")
            self._is_warm = False

    def add_evaluation(self, metrics: dict[str, float], cost: float) -> None:
        progress = self.progress
        with stops.uninterrupted():
            progress.dev.append((progress.step, metrics))
            if cost < progress.best_cost:
                progress.best_cost = cost
                progress.best_step = progress.step
                weights = checkpoints.weights(self.state.model).items()
                self.state.best_weights = {name: one.detach().to("cpu", copy=True) for name, one in weights}
        self.callbacks.record("dev", progress.step, metrics)
        self.callbacks.flush(progress)
        if metrics:
            values = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            self.callbacks.report(f"step {progress.step}/{progress.steps}, dev: {values}")
        self._timed = monotonic()

    def is_out_of_patience(self) -> bool:
        """Return whether to stop early. Rank 0 decides, since GPUs can differ in a score's last digits."""
        best = self.progress.best_step
        patience = self.schedule.patience
        if best is None or patience is None:
            return False
        is_out = sum(step > best for step, _ in self.progress.dev) >= patience
        has_ended = parallel.total(int(is_out and parallel.rank() == 0)) > 0
        if has_ended:
            self.callbacks.report(f"stopping early: dev was best at step {best}")
        return has_ended

    def end(self) -> None:
        """Keep the best weights, and save them alone, in case the caller is stopped before it stores them."""
        with stops.uninterrupted():
            if self.state.best_weights:
                self.state.set_weights(self.state.best_weights)
            self.state.best_weights = {}
            self.state.optimizer.state.clear()
            self.save()

    def save(self) -> None:
        with stops.uninterrupted():
            if self._is_intact and parallel.rank() == 0:
                self._sync()  # so that weights that are not finite never replace a good save
                if self.progress.step:
                    self.callbacks.save(self.state)
            self._saved = self._timed = monotonic()

    def _sync(self) -> None:
        if not self._unsynced:
            return
        names = list(self._unsynced[0])
        rows = torch.stack([values[name].double() for values in self._unsynced for name in names])
        tokens_before = self.progress.tokens
        for row in rows.view(-1, len(names)).tolist():
            if not all(map(math.isfinite, row)):
                rate = self.schedule.key("learning_rate")
                raise UserError(f"the loss is not finite at step {self.progress.step + 1}: lower {rate}")
            values = dict(zip(names, row, strict=True))
            tokens, norm = values.pop("tokens"), values.pop("gradient_norm")
            self.progress.add_step(values, int(tokens))
            step = self.progress.step
            optimising = {"learning_rate": learning_rate(step, self.schedule), "gradient_norm": norm}
            self.callbacks.record("train", step, values | optimising)
        self._synced = monotonic()
        seconds = self._synced - self._timed
        self._timed = self._synced
        self._count(seconds, len(self._unsynced))
        self._unsynced.clear()
        pace = (self.progress.tokens - tokens_before) / (seconds or 1)
        self.callbacks.record("train", step, {"tokens_per_second": pace})
        self.callbacks.flush(self.progress)

    def _count(self, seconds: float, steps: int) -> None:
        """Add the time of some steps. A warm-up step is later counted at the pace of those after it."""
        self.progress.seconds += seconds
        if self._warm_up_seconds:
            self.progress.seconds += seconds / steps - self._warm_up_seconds
        self._warm_up_seconds = 0.0 if self._is_warm else seconds
        self._is_warm = True
