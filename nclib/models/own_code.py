"""Building the user's own loss, pooling or head. Only trusted code that a profile names is run."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

from torch import nn

from nclib.errors import UserError
from nclib.params import trust
from nclib.params.own_code import NAMED
from nclib.system import provenance


class _Function(nn.Module):
    def __init__(self, function: Callable) -> None:
        super().__init__()
        self.forward = function  # type: ignore[method-assign]


def _reference(spec: dict[str, Any]) -> str | None:
    """Return the full FILE:NAME under which a profile has named this code, if one has."""
    source = NAMED.get((spec["code"], spec["source"]))
    return source and f"{source.path.with_suffix('')}:{spec['code'].partition(':')[2]}"


def can_build(spec: dict[str, Any]) -> bool:
    reference = _reference(spec)
    return reference is not None and trust.is_trusted(reference)


def refusal(spec: dict[str, Any]) -> UserError:
    return UserError(
        f"this model has your own code in it, {spec['code']}. Open the profile that names it first, with "
        "Workbook.open or --profile, and with that file as it was when the model was trained"
    )


def build(spec: dict[str, Any], *arguments: Any, **offered: Any) -> nn.Module:
    """Return a module: a class called with `arguments` and its params, or a function with its params bound.

    Of the `offered` values, it is given those that it has an argument for.
    """
    if not (reference := _reference(spec)):
        raise refusal(spec)
    trust.require(reference)
    name, source = spec["code"].partition(":")[2], NAMED[spec["code"], spec["source"]]
    found: Any = getattr(_module(source.path.stem, spec["source"], str(source.path), source.text), name, None)
    if not (issubclass(found, nn.Module) if inspect.isclass(found) else inspect.isroutine(found)):
        raise UserError(f"{source.path} defines no function or nn.Module class named {name}")
    wanted = {key: offered[key] for key in offered if key in inspect.signature(found).parameters}
    params = wanted | spec["params"]
    return _Function(partial(found, **params)) if inspect.isroutine(found) else found(*arguments, **params)


@cache
def _module(stem: str, digest: str, path: str, text: bytes) -> ModuleType:
    """Run the very bytes that were hashed, under a name that can shadow no other module."""
    module = sys.modules[f"{stem}_{digest}"] = ModuleType(f"{stem}_{digest}")
    module.__file__ = path
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)  # so that it can import the files beside it. Last, they shadow no library.
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    provenance.imported(value for value in vars(module).values() if isinstance(value, ModuleType))
    return module
