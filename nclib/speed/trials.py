"""One timing of one system, in a process of its own, so that its memory can be measured and can run out."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

import numpy as np
import psutil
import torch

from nclib.errors import OUT_OF_MEMORY
from nclib.models import devices
from nclib.objectives import multilabel
from nclib.params import Compute, Schedule
from nclib.speed import baselines, ours
from nclib.speed.workloads import CODES, LABEL_TOKENS, LABELS, Workload, useful_flops
from nclib.train.steps import Batch, Steps, optimizer_for, prefetched

_SCHEDULE = Schedule(steps=10**9, batch_size=1, accumulate=1, learning_rate=1e-5, warmup_steps=0)


@dataclass(frozen=True)
class Trial:
    workload: Workload
    system: str  # ours, paper or stock
    pattern: str
    batch: int  # for ours, the token budget; otherwise, examples in one forward pass
    items: int  # in one step
    shape: ours.Shape
    compute: Compute
    seconds: float
    steps: int = 1  # that are timed, at least


def in_subprocess(function: Callable, *arguments: Any) -> Any:
    """Call a function in a new process. Return its result, or None if it did not fit in memory."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context, _limit_memory) as pool:
        try:
            return pool.submit(function, *arguments).result()
        except Exception as error:
            was_killed = isinstance(error, BrokenProcessPool)
            if was_killed or devices.is_out_of_memory(error) or str(error) == OUT_OF_MEMORY:
                return None
            raise


def _limit_memory() -> None:
    """Fail an allocation rather than have the machine swap. CUDA maps far more than it uses."""
    if sys.platform == "linux" and not torch.cuda.is_available():
        most = psutil.Process().memory_info().data + int(0.9 * psutil.virtual_memory().available)
        resource.setrlimit(resource.RLIMIT_DATA, (most, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def _seconds_each(step: Callable, device: torch.device, seconds: float, steps: int = 1) -> np.ndarray:
    """Return the time of each call of `step`, which is called at least so often and for so long."""

    def clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return perf_counter()

    ends = [clock()]
    while len(ends) <= steps or ends[-1] - ends[0] < seconds:
        step()
        ends.append(clock())
    return np.diff(ends)


def _peak_gib(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated() / 2**30
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def _real_lengths(trial: Trial, lengths: np.ndarray) -> np.ndarray:
    prompt = LABELS * LABEL_TOKENS if trial.workload.prompted else 0
    return (lengths + prompt).clip(max=trial.workload.max_length)


def _objective(trial: Trial, model: Any, lengths: np.ndarray) -> Any:
    workload = trial.workload
    size = trial.shape.size
    if trial.system == "ours":
        return ours.objective(workload, model, size, lengths, trial.batch)
    vocabulary = CODES if workload.reads_codes else size.vocabulary
    examples = ours.random_tokens(_real_lengths(trial, lengths), vocabulary)
    padding = workload.max_length if trial.system == "paper" else None
    bf16 = trial.compute.precision == "bf16"
    return baselines.Baseline(model, workload, examples, trial.batch, padding, bf16)


def _stepper(trial: Trial, objective: Any, optimizer: Any, device: torch.device) -> Callable[[], Any]:
    """Return a function that runs one whole step, through the loader and optimiser of the notebooks."""
    workers = devices.workers(trial.compute, device)
    if not trial.workload.trains:
        if trial.system == "ours":
            return partial(multilabel.predict, objective.model, objective.notes, trial.batch)
        batches = (Batch(list(range(len(objective))), 0) for _ in count())
        everything = prefetched(objective.prepare, batches, workers)
        return torch.no_grad()(lambda: torch.cat([objective.logits(one) for one in next(everything)]).cpu())
    size = min(len(objective), getattr(objective, "batch_size", len(objective)))
    schedule = _SCHEDULE.model_copy(update={"batch_size": size, "accumulate": len(objective) // size})
    steps = Steps(objective, optimizer, schedule, 0, 0, workers)
    numbers = count(1)

    def step() -> None:
        number = next(numbers)
        steps.backpropagate(number)
        steps.update(number)

    return step


def _for_inference(model: Any, compute: Compute) -> Any:
    """Put a stock model in eval mode and cast its weights once, which is faster than autocast."""
    return model.eval().to(torch.bfloat16 if compute.precision == "bf16" else torch.float32)


def run(trial: Trial) -> dict[str, float]:
    workload = trial.workload
    device = devices.pick_device(trial.compute)
    build = ours.model if trial.system == "ours" else baselines.Stock
    model = devices.place(build(workload, trial.shape, trial.pattern), trial.compute)
    if trial.system != "ours" and not workload.trains:
        _for_inference(model, trial.compute)
    if trial.system == "ours" and workload.trains:  # as a long schedule would
        devices.start_compiling(model)
    optimizer = optimizer_for(model, _SCHEDULE, {})
    lengths = workload.lengths(trial.items)
    # Padded, every example costs the same, so one pass of the paper's recipe stands for the rest.
    timed = lengths[: trial.batch] if trial.system == "paper" else lengths
    step = _stepper(trial, _objective(trial, model, timed), optimizer, device)
    if device.type == "cpu" and trial.system == "stock":  # warm up: its largest pass grows the heap enough
        _stepper(trial, _objective(trial, model, np.sort(lengths)[-trial.batch :]), optimizer, device)()
    else:
        step()
    each = _seconds_each(step, device, trial.seconds, trial.steps)
    seconds = each.mean() * len(lengths) / len(timed)
    real = _real_lengths(trial, lengths)
    return {
        "items_per_s": trial.items / seconds,
        "tokens_per_s": real.sum() / seconds,
        "peak_gib": _peak_gib(device),
        "tflops": useful_flops(workload, trial.shape.size, real, trial.pattern) / seconds / 1e12,
        "steps_timed": len(each),
        "spread": each.std(ddof=1) / each.mean() if len(each) > 1 else np.nan,
    }


@torch.no_grad()
def reading_times(
    system: str, pattern: str, lengths: list[int], shape: ours.Shape, compute: Compute, seconds: float
) -> list[float]:
    """Return the seconds that the encoder takes to read one note of each length."""
    device = devices.pick_device(compute)
    longest = -(-max(lengths) // 64) * 64
    if system == "ours":
        encoder = devices.place(ours.note_encoder(shape, longest, pattern), compute).eval()
    else:
        encoder = _for_inference(baselines.stock_model(shape.config(longest), pattern).to(device), compute)

    def read(length: int) -> None:
        [note] = ours.random_tokens(np.array([length]), shape.size.vocabulary)
        if system == "ours":
            encoder(encoder.pack([note]))
        else:
            baselines.read(encoder, devices.upload(note.ids[None], device))

    for length in lengths if device.type == "cuda" else lengths[:2]:
        read(length)
    return [_seconds_each(partial(read, length), device, seconds).mean() for length in lengths]
