"""Which device trains, what it can do, and how data and errors cross to and from it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nclib.errors import OUT_OF_MEMORY, UserError
from nclib.settings import Compute, DefaultCompute
from nclib.system import cards, parallel

Model = TypeVar("Model", bound=nn.Module)
MOST_WORKERS = 8


def gpus(compute: Compute) -> int:
    """Return how many GPUs a run can use."""
    return torch.cuda.device_count() if compute.device != "cpu" and torch.cuda.is_available() else 0


def pick_device(compute: Compute, processes: int = 1) -> torch.device:
    count = gpus(compute)
    if compute.device == "cuda" and not count:
        cure = cards.advice() or "To train on the CPU, set compute.device=cpu."
        raise UserError(f"compute.device: cuda was asked for, but torch finds no GPU. {cure}")
    if count and max(processes, parallel.local_world_size()) > count:
        raise UserError(f"compute.processes: each needs a GPU, and there are {count}")
    return torch.device("cuda", parallel.local_rank()) if count else torch.device("cpu")


def _encoders(model: nn.Module) -> list[Any]:
    return [module for module in model.modules() if hasattr(module, "compute")]


def compute_of(model: nn.Module) -> Compute:
    """Return what a model was placed under."""
    encoders = _encoders(model)
    return encoders[0].compute if encoders else DefaultCompute()


def place(model: Model, compute: Compute) -> Model:
    """Move a model to the device, and tell its encoders how to compute there."""
    for encoder in _encoders(model):
        encoder.compute = compute
        encoder.is_compiled = bool(compute.compile)
    if (device := pick_device(compute)).type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cuda.enable_cudnn_sdp(
            False
        )  # it plans anew for each shape, and every note has its own
    return model.to(device)


def name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


@cache
def is_ampere_or_later(device: torch.device) -> bool:
    """Return whether the device is a GPU that has bf16 and flash attention."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def uses_bf16(compute: Compute, device: torch.device) -> bool:
    if compute.precision in ("bf16", "fp32"):
        return compute.precision == "bf16"
    if compute.precision == "native" and device.type == "cpu":  # emulated bf16 is slower than fp32
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return is_ampere_or_later(device)


def mixed_precision(compute: Compute, device: torch.device) -> torch.autocast:
    """Return the autocast context for `compute.precision`. Weights stay in fp32 either way."""
    bf16 = uses_bf16(compute, device)
    return torch.autocast(device.type, torch.bfloat16 if bf16 else None, enabled=bf16)


def compiles(compute: Compute, device: torch.device) -> bool:
    """Return whether the layers are compiled where there is enough work to repay it."""
    return is_ampere_or_later(device) if compute.compile is None else compute.compile


def start_compiling(model: nn.Module) -> bool:
    """Have a model compile its layers if `compute.compile` leaves that open. Return whether that is new."""
    device = next(model.parameters()).device
    undecided = [each for each in _encoders(model) if not each.is_compiled and compiles(each.compute, device)]
    for encoder in undecided:
        encoder.is_compiled = True
    return bool(undecided)


@cache
def compiled(function: Callable) -> Callable:
    """Compile a function for any layer and number of tokens. Each width and mode needs its own graph."""
    from torch._dynamo import config  # it takes seconds, and only compiling needs it

    config.recompile_limit = max(config.recompile_limit, 64)
    return torch.compile(function, dynamic=True)


def workers(compute: Compute, device: torch.device) -> int:
    """Return how many processes prepare batches. On a CPU they would only take cores from training."""
    if compute.workers is not None:
        return compute.workers
    if device.type == "cpu" or os.name != "posix":
        return 0
    cores = parallel.cores() // parallel.local_world_size()
    return max(0, min(MOST_WORKERS, cores - 1))


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device. Unless pinned, the copy would wait for all the work queued on a GPU."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(error)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the failures that a param cures into a line that names it."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise UserError(OUT_OF_MEMORY) from None
        if type(error).__name__ in ("BackendCompilerFailed", "InductorError", "TritonMissing"):
            message = "torch.compile failed, as it does with no C compiler: set compute.compile=false"
            raise UserError(message) from error
        raise
