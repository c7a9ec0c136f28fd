"""A card played by the CPU, so that a tensor on the wrong device fails without a GPU.

A tensor is on the card if its storage is marked, so views and parameters follow by themselves.
It cannot see real kernels, memory, CUDA's own autocast lists, `torch.compile`, NCCL, other threads and
processes, or the inside of a backward pass.
"""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nclib.models import devices

NAME = "Stand-in card"
CARD = torch.device("cuda", 0)
ANSWERS = {"device": CARD, "is_cuda": True, "is_cpu": False, "get_device": 0}
ONLY_ON_THE_HOST = {"numpy", "__array__", "pin_memory"}
# These take tensors of both devices, and what they return is where their first argument is.
CROSSING = {"copy_", "data", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "tensor_split"}
INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
WITHOUT_SCALARS = {"cat", "concat", "stack"}


class WrongDevice(BaseException):
    """What CUDA would refuse. It is no `Exception`, so that no handler in the tested code can hide it."""


def is_on_card(value):
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "is_on_card")


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    return [each for part in value for each in tensors_in(part)] if isinstance(value, list | tuple) else []


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().is_on_card = True
    return result


def names_the_card(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def moved(tensor, *where, copy=False, **options):
    """`Tensor.to`, which copies whenever it crosses."""
    if where and isinstance(where[0], Tensor):
        where = (CARD if is_on_card(where[0]) else where[0].device, where[0].dtype)
    device, dtype, *_ = torch._C._nn._parse_to(*where, **options)
    to_card = is_on_card(tensor) if device is None else names_the_card(device)
    result = tensor.to(None if to_card else device, dtype, copy=copy or to_card != is_on_card(tensor))
    return marked(result) if to_card else result


def check_indexing(name, tensor, index, value=None, *_):
    """The host's indices serve anywhere. A slice is filled by a copy, which may cross."""
    indices = [each for each in tensors_in(index) if each.dim()]
    if not is_on_card(tensor) and any(map(is_on_card, indices)):
        raise WrongDevice(f"{name}: indices on the card, into a tensor on the CPU")
    parts = index if isinstance(index, tuple) else (index,)
    is_copy = not any(isinstance(part, list) or getattr(part, "ndim", 0) for part in parts)
    if not is_copy and isinstance(value, Tensor) and value.dim() and is_on_card(value) != is_on_card(tensor):
        raise WrongDevice(f"{name}: the values are on another device")


def check_together(name, first, tensors):
    """Beside the card's tensors, one of the host's may only be a scalar that is read."""
    is_in_place = name.endswith("_") and (not name.endswith("__") or name.startswith("__i"))
    for tensor in tensors:
        is_written = is_in_place and tensor is first
        if not is_on_card(tensor) and (tensor.dim() or is_written or name in WITHOUT_SCALARS):
            raise WrongDevice(f"{name}: tensors on the card, and one of {list(tensor.shape)} on the CPU")


class Card(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name in ("__get__", "__set__"):
            name = getattr(function.__self__, "__name__", name)
        first = args[0] if args else None
        if name in ("to", "type_as"):
            return moved(*args, **kwargs)
        if name in ("cpu", "cuda"):
            return moved(first, name)
        if name in ANSWERS and is_on_card(first):
            return ANSWERS[name]
        if name in ONLY_ON_THE_HOST and is_on_card(first):
            raise WrongDevice(f"{name}: the tensor is on the card")
        if name == "pin_memory":
            return first.clone()
        if name in ("device", "_parse_to"):
            return function(*args, **kwargs)

        tensors = tensors_in([*args, *kwargs.values()])
        to_card = any(map(is_on_card, tensors))
        if name in INDEXING:
            check_indexing(name, *args)
        if name in INDEXING | CROSSING or name in ("tensor", "as_tensor"):
            to_card = is_on_card(first)
        elif to_card:
            check_together(name, first, tensors)
        if kwargs.get("device") is not None:
            to_card = names_the_card(kwargs["device"])
            if name == "as_tensor":  # it may share the storage, which a crossing must not
                return moved(function(*args, **kwargs | {"device": "cpu"}), kwargs["device"])
            kwargs = kwargs | {"device": "cpu"} if to_card else kwargs
        if to_card and kwargs.get("generator") is not None:
            raise WrongDevice(f"{name}: a CPU's generator, for a tensor on the card")
        result = function(*args, **kwargs)
        return marked(result) if to_card else result


def as_the_cpu(function, place=0):
    """The function, given "cpu" where it is asked about "cuda"."""

    def redirected(*args, **kwargs):
        if kwargs.get("device_type") == "cuda":
            kwargs["device_type"] = "cpu"
        elif args[place : place + 1] == ("cuda",):
            args = (*args[:place], "cpu", *args[place + 1 :])
        return function(*args, **kwargs)

    return redirected


@contextmanager
def stand_in_card():
    """One Ampere card. In bf16 its attention needs the fixture `flash_on_the_cpu`."""
    replacements = [
        (torch.cuda, "is_available", lambda: True),
        (torch.cuda, "device_count", lambda: 1),
        (torch.cuda, "set_device", lambda device: None),
        (torch.cuda, "is_current_stream_capturing", lambda: False),
        (torch.cuda, "get_device_name", lambda device=None: NAME),
        (torch.cuda, "get_device_capability", lambda device=None: (8, 0)),
        (torch.backends.cuda, "is_flash_attention_available", lambda: True),
        (torch.autocast, "__init__", as_the_cpu(torch.autocast.__init__, place=1)),
        (torch, "is_autocast_enabled", as_the_cpu(torch.is_autocast_enabled)),
        (torch, "get_autocast_dtype", as_the_cpu(torch.get_autocast_dtype)),
    ]
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(patch.object(*replacement))
        stack.callback(devices.is_ampere_or_later.cache_clear)
        stack.enter_context(Card())
        yield CARD
