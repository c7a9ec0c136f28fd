"""The user's own loss or part of a model, as a torch module."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from nclib.errors import UserError
from nclib.system import named_code


class _Function(nn.Module):
    def __init__(self, function: Callable) -> None:
        super().__init__()
        self.forward = function  # type: ignore[method-assign]


def build(spec: dict[str, Any], *arguments: Any, **offered: Any) -> nn.Module:
    """Return a module: a class called with `arguments` and its params, or a function with its params bound.

    Of the `offered` values, it is given those that it has an argument for.
    """
    module = named_code.load(spec)
    name = spec["code"].partition(":")[2]
    found: Any = getattr(module, name, None)
    is_module = inspect.isclass(found) and issubclass(found, nn.Module)
    if not (is_module or inspect.isroutine(found)):
        raise UserError(f"{module.__file__} defines no function or nn.Module class named {name}")
    wanted = {key: offered[key] for key in offered if key in inspect.signature(found).parameters}
    params = wanted | spec["params"]
    if is_module:
        return found(*arguments, **params)
    return _Function(partial(found, **params))
