"""Data parallelism under torchrun. With a single process, nothing is communicated.

Rank r takes examples r, r + ranks, ... of each batch, and the gradients are summed once a step. The
DistributedDataParallel wrapper sums inside a backward pass, and ranks differ in how many of those they make.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # stages ask for the rank, and the command line should start without torch
    from torch import Tensor

JOB_CORES = "NOTECONTRAST_CORES"  # the variable in which a run gives a job its part of the cores


def _from_torchrun(variable: str, alone: int) -> int:
    return int(os.environ[variable]) if "TORCHELASTIC_RUN_ID" in os.environ else alone


def rank() -> int:
    return _from_torchrun("RANK", 0)


def world_size() -> int:
    return _from_torchrun("WORLD_SIZE", 1)


def local_rank() -> int:
    return _from_torchrun("LOCAL_RANK", 0)


def local_world_size() -> int:
    return _from_torchrun("LOCAL_WORLD_SIZE", 1)


@contextmanager
def alone() -> Iterator[None]:
    """Act as the only rank inside the block."""
    run = os.environ.pop("TORCHELASTIC_RUN_ID", None)
    try:
        yield
    finally:
        if run is not None:
            os.environ["TORCHELASTIC_RUN_ID"] = run


def cores() -> int:
    """Return how many cores this process may use, which under Slurm or beside other jobs is not all."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, int(os.getenv(JOB_CORES) or allowed))


def _group() -> Any:
    import torch  # it takes seconds
    import torch.distributed as group

    if not group.is_initialized():
        group.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    return group


def all_reduce(tensors: Iterable[Tensor]) -> None:
    """Replace each tensor with its sum over the ranks."""
    if world_size() > 1:
        for work in [_group().all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()


def broadcast(tensors: Iterable[Tensor]) -> None:
    if world_size() > 1:
        for tensor in tensors:
            _group().broadcast(tensor.detach(), src=0)


def total(count: int) -> int:
    """Sum a count over the ranks. The CPUs do it, so that no GPU is waited for."""
    if world_size() == 1:
        return count
    import torch  # it takes seconds

    summed = torch.tensor([count])
    all_reduce([summed])
    return int(summed)


def from_all(own: Any) -> list[Any]:
    """Return every rank's object, in the order of the ranks."""
    if world_size() == 1:
        return [own]
    gathered = [None] * world_size()
    _group().all_gather_object(gathered, own)
    return gathered


def barrier() -> None:
    total(0)


def all_gather(share: Tensor, size: int) -> Tensor:
    """Gather [size, ...] from all ranks, for a loss that each computes in full and divides by their number.

    Only this rank's rows pass a gradient back, so it is multiplied by `world_size()` again.
    """
    if world_size() == 1:
        return share
    padded = share.new_zeros(size, *share.shape[1:])
    padded[rank() :: world_size()] = share
    gathered = padded.detach().clone()
    all_reduce([gathered])
    return gathered + (padded - padded.detach()) * world_size()
