"""One optimiser step after another, for any objective. Nothing here waits for a GPU."""

import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from nclib.errors import UserError
from nclib.settings import Schedule
from nclib.system import parallel, stops


@dataclass(frozen=True)
class Batch:
    indices: list[int]
    seed: int
    epoch: int = 0
    number: int = 0  # of the batches before it, over all epochs

    @property
    def share(self) -> list[int]:
        """Return this rank's examples."""
        return self.indices[parallel.rank() :: parallel.world_size()]

    def rng(self, index: int) -> np.random.Generator:
        """Return an example's random stream, which does not depend on what else is in the batch."""
        return np.random.default_rng([self.seed, self.epoch, index])

    def with_more(self, pool: range, count: int) -> "Batch":
        """Add `count` examples from a second pool, which goes through epochs of its own."""
        if not (pool and count):
            return self
        more = next(batches(len(pool), count, self.seed, skipped=self.number)).indices
        return replace(self, indices=[*self.indices, *(pool[place] for place in more)])


@dataclass(frozen=True)
class Loss:
    """One term of a batch's loss. Terms, like their `parts`, add up over forward passes and over ranks."""

    value: Tensor
    tokens: int
    parts: dict[str, Tensor] = field(default_factory=dict)  # for the curves


class Objective(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def __len__(self) -> int: ...

    def prepare(self, batch: Batch) -> Any:
        """Fetch, mask and pack `batch.share`. It may run in another process, so it touches no tensor."""

    def losses(self, prepared: Any) -> Iterator[Loss]:
        """Yield the terms of the batch's loss. Each is backpropagated before the next is computed."""


def batches(examples: int, batch_size: int, seed: int, skipped: int = 0) -> Iterator[Batch]:
    """Yield batches forever, reshuffled each epoch. A short last one, an easier softmax, is left out."""
    size = min(batch_size, examples)
    first_epoch, first = divmod(skipped, examples // size)
    for epoch in count(first_epoch):
        order = np.random.default_rng([seed, epoch]).permutation(examples)
        for start in range(first * size, examples - size + 1, size):
            number = epoch * (examples // size) + start // size
            yield Batch(order[start : start + size].tolist(), seed, epoch, number)
        first = 0


@parallel.alone()
def batch_loss(objective: Objective, seed: int = 0) -> Tensor:
    """Return the loss of all the objective's examples as one batch, to check it against an equation."""
    terms = []
    for loss in objective.losses(objective.prepare(Batch(list(range(len(objective))), seed))):
        loss.value.backward()  # a later term may need this one's gradient
        terms.append(loss.value.detach())
    objective.model.zero_grad()
    return torch.stack(terms).sum()


def learning_rate(step: int, schedule: Schedule) -> float:
    """Return the rate under linear warm-up and linear decay. Steps count from 1, and none has a rate of 0."""
    if step <= schedule.warmup_steps:
        return schedule.learning_rate * step / schedule.warmup_steps
    return schedule.learning_rate * (schedule.steps - step + 1) / (schedule.steps - schedule.warmup_steps)


def optimizer_for(
    model: nn.Module, schedule: Schedule, rate_factors: Mapping[str, float]
) -> torch.optim.AdamW:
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


class _Calls(Dataset):
    def __init__(self, function: Callable) -> None:
        self.function = function

    def __getitem__(self, argument: Any) -> Any:
        return self.function(argument)


def _without_tokenizer_threads(worker: int) -> None:
    """A fork has none of the tokenizer's threads, and would wait for them for ever."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"


def prefetched(function: Callable, arguments: Iterable, workers: int) -> Iterator[Any]:
    """Yield `function` of each argument, in order. Any `workers` are processes that work ahead."""
    loader = DataLoader(
        _Calls(function),
        batch_size=None,
        sampler=arguments,
        collate_fn=lambda prepared: prepared,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # anything else would pickle the model
        worker_init_fn=_without_tokenizer_threads,
        generator=torch.Generator(),  # separate, so that it leaves dropout's random stream alone
    )
    # Torch's SIGCHLD handler raises wherever we are when a worker dies, as all do at a job's time limit, and
    # would cut the save short. Without it, the next fetch reports the death.
    with stops.handling(signal.SIG_DFL, signal.SIGCHLD):
        return iter(loader)


class Steps:
    """The optimiser's steps. Step n depends only on the weights, the optimiser and n, so a run can resume."""

    def __init__(
        self,
        objective: Objective,
        optimizer: torch.optim.Optimizer,
        schedule: Schedule,
        seed: int,
        done: int = 0,
        workers: int = 0,
    ) -> None:
        if min(schedule.batch_size, len(objective)) < parallel.world_size():
            key = schedule.key("batch_size")
            raise UserError(f"{key}: a batch has fewer examples than there are processes")
        self.objective = objective
        self.optimizer = optimizer
        self.schedule = schedule
        self.seed = seed
        stream = batches(len(objective), schedule.batch_size, seed, skipped=done * schedule.accumulate)
        self._prepared = prefetched(objective.prepare, stream, workers)

    def backpropagate(self, step: int) -> dict[str, Tensor]:
        """Leave the step's gradients on the model. Return its loss, parts, tokens and gradient norm."""
        model = self.objective.model
        accumulate = self.schedule.accumulate
        if not model.training:
            model.train()
        self.optimizer.zero_grad()
        seeds = np.random.SeedSequence([self.seed, step, parallel.rank()])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        totals: dict[str, Any] = defaultdict(float)
        tokens = 0
        for prepared in islice(self._prepared, accumulate):
            for loss in self.objective.losses(prepared):
                loss.value.backward()
                tokens += loss.tokens
                for name, value in {"loss": loss.value, **loss.parts}.items():
                    totals[name] += value.detach() / accumulate
        totals["tokens"] = torch.full_like(totals["loss"], tokens, dtype=torch.float64)
        gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
        parallel.all_reduce([*gradients, *totals.values()])
        if accumulate > 1:
            torch._foreach_div_(gradients, accumulate)
        return totals | {"gradient_norm": nn.utils.clip_grad_norm_(model.parameters(), 1.0)}

    def update(self, step: int) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(step, self.schedule) * group["rate_factor"]
        self.optimizer.step()

    def close(self) -> None:
        """End the workers, and free the gradients."""
        del self._prepared
        self.optimizer.zero_grad()
