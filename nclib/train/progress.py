"""What a run of training has done so far: its curves, its pace and its best evaluation."""

import math
from dataclasses import dataclass, field

import pandas as pd

CURVE_POINTS = 200


@dataclass
class Progress:
    """The record of a training run. It holds only plain values, since it is saved as JSON."""

    steps: int
    step: int = 0
    tokens: int = 0
    seconds: float = 0.0  # of training, without evaluations and saves
    loss: float = math.nan  # of the latest step
    train: list[dict[str, float]] = field(default_factory=list)  # sums over runs of `stride` steps
    dev: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    best_step: int | None = None
    best_cost: float = math.inf

    @property
    def stride(self) -> int:
        """Return how many steps are averaged into one point, so that a long run leaves a short curve."""
        return max(1, math.ceil(self.steps / CURVE_POINTS))

    @property
    def last_evaluated(self) -> int:
        return self.dev[-1][0] if self.dev else -1

    def add_step(self, losses: dict[str, float], tokens: int) -> None:
        if self.step % self.stride == 0:
            self.train.append(dict.fromkeys(losses, 0.0))
        for name, value in losses.items():
            self.train[-1][name] += value
        self.step += 1
        self.tokens += tokens
        self.loss = losses["loss"]

    @property
    def seconds_left(self) -> float:
        return self.seconds / self.step * (self.steps - self.step)

    def line(self, has_pace: bool = True) -> str:
        line = f"step {self.step}/{self.steps}, loss {self.loss:.3f}"
        if has_pace:
            line += f", {self.tokens / self.seconds:,.0f} tokens/s, {self.seconds_left / 60:.1f} min left"
        return line

    def history(self) -> pd.DataFrame:
        rows = []
        for start, sums in zip(range(0, self.step, self.stride), self.train, strict=True):
            end = min(start + self.stride, self.step)
            rows += [(end, "train", name, total / (end - start)) for name, total in sums.items()]
        rows += [(step, "dev", *item) for step, metrics in self.dev for item in metrics.items()]
        history = pd.DataFrame(rows, columns=["step", "split", "metric", "value"])
        return history.sort_values("step", kind="stable", ignore_index=True)
