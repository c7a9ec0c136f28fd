"""The user's own loss or part of a model, which a param names as FILE:NAME. Nothing here runs it."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, JsonValue, ValidationInfo

from nclib.system import named_code

_REFERENCE = re.compile(r"(.+?)(?:\.py)?:([A-Za-z_]\w*)")
KEYS = ("loss", "pooling", "projection", "encoder", "head")  # each has a companion, KEY_params


class Unquoted(str):
    """A value that a profile or `--set` wrote without quotes, so that it may be a number or true."""


def references(values: Any, key: str = "") -> set[str]:
    """Return each FILE:NAME in a tree of params, whatever section, variant or sweep it is in."""
    if isinstance(values, dict):
        return {found for name, value in values.items() for found in references(value, str(name))}
    if isinstance(values, list):
        return {found for value in values for found in references(value, key)}
    return {values} if key.rpartition(".")[2] in KEYS and named_code.is_reference(values) else set()


def built_in_or_own(*names: str) -> AfterValidator:
    """Accept one of `names`, or FILE:NAME, whose file is found beside the profile and given its full path."""

    def check(value: str, info: ValidationInfo) -> str:
        if value in names or (info.context or {}).get("is_stored"):  # a stored run's code may be gone
            return value
        if not (match := _REFERENCE.fullmatch(value)):
            raise ValueError(f"expected {', '.join(names)} or FILE:NAME for code of your own, got {value!r}")
        file = Path(f"{match[1]}.py").expanduser()
        folders = (info.context or {}).get("folders", [Path.cwd()])
        if not (found := [folder / file for folder in folders if (folder / file).is_file()]):
            raise ValueError(f"{folders[0] / file} does not exist")
        return f"{str(found[0].resolve()).removesuffix('.py')}:{match[2]}"

    return AfterValidator(check)


def typed(value: Any) -> Any:
    """Read numbers and truth values, which a profile's loader leaves as text for want of a schema."""
    if isinstance(value, dict):
        return {key: typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(typed, value))
    if not isinstance(value, Unquoted):
        return value
    if re.fullmatch(r"[-+]?(0|[1-9]\d*)", value):
        return int(value)
    if re.fullmatch(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", value):
        return float(value)
    return {"true": True, "false": False}.get(value.lower(), str(value))


OwnParams = Annotated[dict[str, JsonValue], BeforeValidator(typed)]
