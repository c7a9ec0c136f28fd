"""From a profile's name or file, and `--set` values, to validated params."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml

from nclib.errors import UserError
from nclib.params import Params, trees, variants
from nclib.system import files
from nclib.system.slots import VARIANTS

_PACKAGE = Path(__file__).parents[1]
# A wheel carries notebooks/ and params/ inside the package; a checkout has them beside it.
BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").exists() else _PACKAGE.parent
NOTEBOOKS = "NOTECONTRAST_NOTEBOOKS"  # the environment variable in which a run tells its jobs their folder
SAVED = "params.yaml"
_IN_EVERY_SAVE = {"pretraining_seed", "code_encoder", "note_lm", "descriptions", "embeddings", "compute"}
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
    if NOTEBOOKS in os.environ:
        return Path(os.environ[NOTEBOOKS])
    return (home() if (home() / "notebooks" / "00_overview.ipynb").is_file() else BUNDLE) / "notebooks"


def notebook_file(name: str, folder: Path) -> Path:
    """Return a notebook of that folder, or the installed one if the folder was copied before it existed."""
    return path if (path := folder / f"{name}.ipynb").is_file() else BUNDLE / "notebooks" / path.name


def copy_bundle(folder: Path) -> None:
    sources = [*BUNDLE.glob("notebooks/*.ipynb"), *BUNDLE.glob("params/*.yaml"), *BUNDLE.glob("params/*.py")]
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


def _read(path: Path, folders: list[Path], extending: tuple[Path, ...] = ()) -> dict:
    """Return a profile's values over those that it extends, and add each of their folders to `folders`."""
    if path in extending:
        raise UserError(f"{path} extends itself")
    values = _parse(path.read_bytes(), str(path)) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} does not hold keys and values")
    folders.append(path.parent)
    is_whole = path.name == SAVED and values.keys() >= _IN_EVERY_SAVE
    if is_whole and ("out" not in values or (path.parent / "data").is_dir()):
        values["out"] = path.parent  # a run's own file means its folder, wherever that has been copied
    if parent := values.pop("extends", None):
        base = _read(_find(str(parent), path.parent, (path,)), folders, (*extending, path))
        return trees.merged(base, values)
    return values


def _changes(settings: Sequence[str]) -> dict:
    changes = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise UserError(f"--set {setting}: expected KEY=VALUE")
        is_yaml = text.startswith(("[", "{")) or text == "null"
        changes[key.strip()] = _parse(text, f"--set {key}") if is_yaml else text
    return trees.nested(changes)


def load(profile: str | Path, settings: Sequence[str] = (), out: Path | None = None) -> Params:
    path, folders = _find(str(profile), Path.cwd()), list[Path]()
    values = trees.merged(_read(path, folders), _changes(settings))
    folder = out or values.get("out") or outputs() / path.stem
    values |= {"out": Path(str(folder)).expanduser().resolve()}
    for upgrade in UPGRADES:
        values = upgrade(values)
    folders += [home() / "params", BUNDLE / "params"]
    params = trees.validated(values, folders)
    ablations = {  # with full paths, as the variants get
        name: params.ablation(name).model_dump(mode="json", include=set(changes))
        for name, changes in params.ablations.items()
    }
    return params.model_copy(update={"variants": variants.typed(params, folders), "ablations": ablations})


def save(params: Params, path: Path) -> None:
    """Write every param. As a run's own `params.yaml` it has no `out`, and each variant gets a file too."""
    is_the_runs = path.resolve() == params.out / SAVED
    _write(params.model_dump(mode="json", exclude={"out"} if is_the_runs else None), path)
    for variant in variants.expand(params) if is_the_runs else ():
        (folder := params.out / VARIANTS / variant.name).mkdir(parents=True, exist_ok=True)
        _write({"extends": f"../../{SAVED}", "variant": variant.name}, folder / SAVED)


def _write(values: dict, path: Path) -> None:
    with files.replacing(path) as draft:
        draft.write_text(yaml.safe_dump(values, sort_keys=False), encoding="utf-8")
