"""Params as nested keys and values: merging them, checking them, and saying how two sets differ."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from nclib.errors import UserError
from nclib.params import Params, Section, own_code

# When a key changes, its companion is reset: another source is not open, and another loss has other params.
_GOES_WITH = dict.fromkeys(["format", "path", "notes_path", "files", "histories"], "open")
_GOES_WITH |= {key: f"{key}_params" for key in own_code.KEYS}


def merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    changed = (key for key in changes if merged(base.get(key), changes[key]) != base.get(key))
    outdated = {_GOES_WITH.get(key) for key in changed}
    if "open" in changes:  # it then holds for the files that are there now
        outdated.add("open_digest")
    base = {key: value for key, value in base.items() if key not in outdated}
    if changes.get("variants", True) in ({}, None):  # none at all, and not "no change to them"
        base = base | {"variants": {}}
        changes = changes | {"variants": {}}
    tree = base | {key: merged(base.get(key), value) for key, value in changes.items()}
    if isinstance(entries := tree.get("variants"), dict):  # null drops one that an extended profile has
        tree["variants"] = {name: entry for name, entry in entries.items() if entry is not None}
    return tree


def nested(values: dict[str, Any]) -> dict:
    """Turn {"a.b": 1} into {"a": {"b": 1}}."""
    tree: dict = {}
    for key, value in values.items():
        *sections, name = key.split(".")
        place = tree
        for section in sections:
            if not isinstance(place.get(section), dict):
                place[section] = {}
            place = place[section]
        place[name] = value
    return tree


def flattened(tree: dict, prefix: str = "") -> dict[str, Any]:
    """Turn {"a": {"b": 1}} into {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def paths(section: Section, prefix: str = "") -> list[tuple[str, Path]]:
    """Return each file or folder that a section names as an input, with its key."""
    found = []
    for key, value in flattened(section.model_dump(exclude={"out", "speed", "variants"}), prefix).items():
        values = value if isinstance(value, list) else [value]
        found += [(key, each) for each in values if isinstance(each, Path)]
    return found


def require_existing(named: Iterable[tuple[str, Path]]) -> None:
    for key, path in named:
        if not path.exists():
            raise UserError(f"{key}: {path} does not exist")


def without_folders(value: Any) -> Any:
    """Cut each path to its last part, for tables and reports, which travel."""
    if isinstance(value, dict):
        return {key: without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_folders, value))
    return Path(value).name if isinstance(value, str) and Path(value).is_absolute() else value


def decisive(params: Params) -> dict[str, Any]:
    """Return by key all that can decide a result, with the hashes of the user's own code."""
    left_out = {"out", "style", "compute", "speed", "variants", "variant"}
    values = params.model_dump(mode="json", exclude=left_out)
    del values["data"]["open_digest"]
    recorded = {
        name: value.settings() for name, value in params if name in values and isinstance(value, Section)
    }
    return without_folders(flattened(values)) | flattened(without_folders(recorded))


def shown(value: Any) -> str:
    """Spell a value as a profile would."""
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Return `key: old -> new` for each key whose value differs."""
    changed = (key for key in new | old if old.get(key) != new.get(key))
    return [f"{key}: {shown(old.get(key))} -> {shown(new.get(key))}" for key in changed]


def validated(values: dict, folders: Sequence[Path] = ()) -> Params:
    """Return params, or raise one line that names the key. The user's own code is looked for in `folders`."""
    try:
        return Params.model_validate(values, context={"folders": [*folders, Path.cwd()]})
    except ValidationError as error:
        raise UserError(_one_line(error)) from None


def _keys(section: type[Section], prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, f"{prefix}{name}.")


def _one_line(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(key, list(_keys(Params)), n=1)
        return f"{key}: no such param" + (f"; did you mean {nearest[0]}?" if nearest else "")
    if first["type"] == "value_error":
        return f"{key or 'params'}: {first['ctx']['error']}"
    if first["type"] == "model_type":
        return f"{key}: expected a section of keys and values, got {first['input']!r}"
    return f"{key}: {first['msg']}, got {first['input']!r}"
