"""The user's code that params name as FILE:NAME. Only such code is ever run, and only if it is trusted."""

import hashlib
import os
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from nclib.errors import UserError
from nclib.system import imports, trust


class Source(NamedTuple):
    path: Path
    text: bytes


NAMED: dict[tuple[str, str], Source] = {}  # by name and hash, all that a profile of this process has named


def is_reference(value: object) -> bool:
    return isinstance(value, str) and ":" in value


def identify(reference: str) -> tuple[str, str]:
    """Allow some code, and return the name and hash by which manifests and checkpoints know it."""
    path = trust.file_of(reference)
    source = Source(path, path.read_bytes())
    identity = f"{path.stem}:{reference.rpartition(':')[2]}", hashlib.sha256(source.text).hexdigest()[:16]
    NAMED[identity] = source
    return identity


def spec(reference: str, params: dict[str, Any]) -> dict[str, Any]:
    """Return what a checkpoint records of some code, by which `load` finds it again."""
    name, source = identify(reference)
    return {"code": name, "source": source, "params": params}


def _reference(spec: dict[str, Any]) -> str | None:
    """Return the full FILE:NAME under which a profile has named this code, if one has."""
    source = NAMED.get((spec["code"], spec["source"]))
    return source and f"{source.path.with_suffix('')}:{spec['code'].partition(':')[2]}"


def can_load(spec: dict[str, Any]) -> bool:
    reference = _reference(spec)
    return reference is not None and trust.is_trusted(reference)


def refusal(spec: dict[str, Any]) -> UserError:
    return UserError(
        f"this model has your own code in it, {spec['code']}. Open the profile that names it first, with "
        "Workbook.open or --profile, and with that file as it was when the model was trained"
    )


def load(spec: dict[str, Any]) -> ModuleType:
    reference = _reference(spec)
    if not reference:
        raise refusal(spec)
    trust.require(reference)
    return _module(NAMED[spec["code"], spec["source"]], spec["source"])


@cache
def _module(source: Source, digest: str) -> ModuleType:
    """Run the very bytes that were hashed, under a name that can shadow no other module."""
    name = f"{source.path.stem}_{digest}"
    path = str(source.path)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)  # so that it can import the files beside it. Last, they shadow no library.
    exec(compile(source.text, path, "exec", dont_inherit=True), vars(module))
    imports.hashes(value for value in vars(module).values() if isinstance(value, ModuleType))
    return module
