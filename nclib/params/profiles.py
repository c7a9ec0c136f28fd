"""From a profile's name or file, and `--set` values, to validated params."""

import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml
from pydantic import ValidationError

from nclib.errors import UserError
from nclib.params import Params, Section
from nclib.system import files

_PACKAGE = Path(__file__).parents[1]
# A wheel carries notebooks/ and params/ inside the package; a checkout has them beside it.
BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").exists() else _PACKAGE.parent
UPGRADES: list[Callable[[dict], dict]] = []  # of params that old releases wrote; compat.py adds them


class _TextLoader(yaml.SafeLoader):
    """Leaves every value but null as text, for the schema to type: YAML alone misreads 0017 and 1e-4."""

    yaml_implicit_resolvers: ClassVar[dict] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _parse(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{origin}, line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{origin} is not UTF-8 text") from None


def home() -> Path:
    """Return the project's folder, which for a kernel in notebooks/ is the one above."""
    return Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()


def outputs() -> Path:
    return home() / "outputs"


def notebooks() -> Path:
    """Return the user's notebooks if `notecontrast init` filled this folder, and else the installed ones."""
    return (home() if (home() / "notebooks" / "00_overview.ipynb").is_file() else BUNDLE) / "notebooks"


def copy_bundle(folder: Path) -> None:
    sources = [*BUNDLE.glob("notebooks/*.ipynb"), *BUNDLE.glob("params/*.yaml")]
    copies = {source: folder / source.relative_to(BUNDLE) for source in sorted(sources)}
    for source, copy in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise UserError(f"{copy} differs from the installed one; nothing was copied. Try another folder")
    for source, copy in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())


def _find(profile: str, beside: Path, passed_over: tuple[Path, ...] = ()) -> Path:
    """Find a profile in the user's params/, then among the installed ones, which it may extend by name."""
    if (path := beside / Path(profile).expanduser()).is_file():
        return path.resolve()
    folders = [home() / "params", BUNDLE / "params"]
    named = [path.resolve() for folder in folders if (path := folder / f"{profile}.yaml").is_file()]
    if named:
        return next((path for path in named if path not in passed_over), named[0])
    names = ", ".join(sorted({path.stem for folder in folders for path in folder.glob("*.yaml")}))
    raise UserError(f"{profile} is neither a file nor a profile ({names})")


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    merged = base | {key: _merged(base.get(key), value) for key, value in changes.items()}
    # That one source is open says nothing of another.
    if "format" in changes and changes["format"] != base.get("format") and "open" not in changes:
        merged.pop("open", None)
    return merged


def _read(path: Path, extending: tuple[Path, ...] = ()) -> dict:
    if path in extending:
        raise UserError(f"{path} extends itself")
    values = _parse(path.read_bytes(), str(path)) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} does not hold keys and values")
    if parent := values.pop("extends", None):
        return _merged(_read(_find(str(parent), path.parent, (path,)), (*extending, path)), values)
    return values


def _changes(settings: Sequence[str]) -> dict:
    changes: dict = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise UserError(f"--set {setting}: expected KEY=VALUE")
        *sections, name = key.strip().split(".")
        place = changes
        for section in sections:
            if not isinstance(place.get(section), dict):
                place[section] = {}
            place = place[section]
        place[name] = _parse(text, f"--set {key}") if text.startswith(("[", "{")) or text == "null" else text
    return changes


def _keys(section: type[Section], prefix: str = "") -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                keys += _keys(kind, f"{prefix}{name}.")
    return keys


def _one_line(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(key, _keys(Params), n=1)
        return f"{key}: no such param" + (f"; did you mean {nearest[0]}?" if nearest else "")
    if first["type"] == "value_error":
        return f"{key or 'params'}: {first['ctx']['error']}"
    if first["type"] == "model_type":
        return f"{key}: expected a section of keys and values, got {first['input']!r}"
    return f"{key}: {first['msg']}, got {first['input']!r}"


def load(profile: str | Path, settings: Sequence[str] = (), out: Path | None = None) -> Params:
    path = _find(str(profile), Path.cwd())
    values = _merged(_read(path), _changes(settings))
    folder = out or values.get("out") or outputs() / path.stem
    values |= {"out": Path(str(folder)).expanduser().resolve()}
    for upgrade in UPGRADES:
        values = upgrade(values)
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        raise UserError(_one_line(error)) from None


def save(params: Params, path: Path) -> None:
    with files.replacing(path) as draft:
        draft.write_text(yaml.safe_dump(params.model_dump(mode="json"), sort_keys=False), encoding="utf-8")
