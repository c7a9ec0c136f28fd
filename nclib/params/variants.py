"""`variants`: named changes to a run's params, with a list of values standing for a variant for each."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from nclib.errors import UserError
from nclib.params import Params, own_code, trees
from nclib.system import named_code

MOST = 200
_OF_THE_WHOLE_RUN = (
    "out",
    "style",
    "compute",
    "speed",
    "embeddings",
    "probes",
    "ablations",
    "variants",
    "variant",
)


class Variant(NamedTuple):
    name: str
    entry: str  # its key in `variants`, which the points of a sweep share
    params: Params
    changes: dict[str, Any]  # by key, as the schema typed them


def expand(params: Params, folders: Sequence[Path] = ()) -> list[Variant]:
    """Return every variant of a run, in order. The user's own code is looked for in `folders`."""
    base = params.model_dump(mode="json", exclude={"variants", "variant", "ablations"})
    axes = {entry: _axes(entry, changes, base) for entry, changes in params.variants.items()}
    if (count := sum(math.prod(map(len, each.values())) for each in axes.values())) > MOST:
        raise UserError(f"variants: these lists make {count:,} variants, and the limit is {MOST}")
    variants = [variant for entry in axes for variant in _points(entry, axes[entry], base, folders)]
    for name, count in Counter(variant.name.lower() for variant in variants).items():
        if count > 1:
            raise UserError(f"variants: two would be named {name}; is a value listed twice?")
    return variants


def typed(params: Params, folders: Sequence[Path]) -> dict[str, dict]:
    """Return `variants` checked and with full paths, so that it means the same from any folder."""
    values: dict[str, dict[str, list]] = {entry: {} for entry in params.variants}
    for variant in expand(params, folders):
        for key, value in variant.changes.items():
            listed = values[variant.entry].setdefault(key, [])
            if value not in listed:
                listed.append(value)
    return {
        entry: trees.nested({key: _as_written(each) for key, each in keys.items()})
        for entry, keys in values.items()
    }


def _as_written(values: list) -> Any:
    return values if len(values) > 1 or isinstance(values[0], list | dict) else values[0]


def _axes(entry: str, changes: dict, base: dict) -> dict[str, list]:
    """Return the values to try for each key. For a key that takes a list, a sweep is a list of lists."""
    axes = {}
    present = trees.flattened(base)
    for key, value in trees.flattened(changes).items():
        if key.partition(".")[0] in _OF_THE_WHOLE_RUN:
            raise UserError(
                f"variants.{entry}.{key}: this holds for the whole run, so no variant can change it"
            )
        is_sweep = isinstance(value, list)
        if is_sweep and isinstance(present.get(key), list):
            is_sweep = any(isinstance(each, list) for each in value)
        axes[key] = value if is_sweep else [value]
        if not axes[key]:
            raise UserError(f"variants.{entry}.{key}: the list of values to try is empty")
    if not axes:
        raise UserError(f"variants.{entry}: it changes nothing; give it a section with a key and a value")
    return axes


def _points(entry: str, axes: dict[str, list], base: dict, folders: Sequence[Path]) -> Iterator[Variant]:
    swept = [key for key in axes if len(axes[key]) > 1]
    last_parts = Counter(key.rpartition(".")[2] for key in swept)
    for point in product(*axes.values()):
        try:
            params = trees.validated(
                trees.merged(base, trees.nested(dict(zip(axes, point, strict=True)))), folders
            )
        except UserError as error:
            raise UserError(f"variants.{entry}.{error}") from None
        if extra := [task for task in params.tasks if task not in base["tasks"]]:
            raise UserError(f"variants.{entry}.tasks: {extra[0]} is not among the run's own tasks")
        changes = {key: _value(params.model_dump(mode="json"), key) for key in axes}
        name = entry
        for key in swept:  # the name is a folder's too
            short = key.rpartition(".")[2]
            value = re.sub(r"[^\w.-]+", "_", trees.shown(trees.without_folders(changes[key]))).strip("_")
            name += f"+{short if last_parts[short] == 1 else key}={value[:60]}"
        yield Variant(name, entry, params, changes)


def _value(tree: Any, key: str) -> Any:
    for part in key.split("."):
        tree = tree[part]
    return tree


def allow_own_code(params: Params) -> None:
    """Let checkpoints that were made with the code that these params name be opened."""
    for reference in own_code.references(params.model_dump(mode="json")):
        named_code.identify(reference)
