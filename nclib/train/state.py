"""The state of a training run, and the callbacks through which a caller saves and watches it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf

import torch
from torch import Tensor, nn

from nclib.models import checkpoints
from nclib.train.progress import Progress

log = logging.getLogger(__name__)


@dataclass
class State:
    """All that the next step depends on. Masks, order and dropout follow from the step's number."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    progress: Progress
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def set_weights(self, weights: dict[str, Tensor]) -> None:
        for name, parameter in checkpoints.weights(self.model).items():
            parameter.detach().copy_(weights[name])


class Callbacks:
    """What `fit` calls as it goes. These keep nothing; a subclass saves the state and draws the curves."""

    seconds_between_saves = inf

    def start(self, state: State) -> None:
        """Restore a saved state, if there is one."""

    def report(self, line: str) -> None:
        log.info(line)

    def record(self, split: str, step: int, values: Mapping[str, float]) -> None:
        """Take one point of each curve."""

    def flush(self, progress: Progress) -> None:
        """Show the points so far."""

    def save(self, state: State) -> None:
        """Keep the state. This is called on the first rank, at intervals, at a stop and at the end."""

    def close(self) -> None:
        pass
