"""From a profile's name or file, and `--set` values, to validated params."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import yaml

from nclib.errors import UserError
from nclib.params import Params, own_code, trees, variants
from nclib.params.own_code import Unquoted
from nclib.store import migrate, runs
from nclib.store.runs import SAVED, VARIANTS
from nclib.system import files, trust

_PACKAGE = Path(__file__).parents[1]
# A wheel carries notebooks/ and params/ inside the package; a checkout has them beside it.
BUNDLE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").exists() else _PACKAGE.parent
NOTEBOOKS = "NOTECONTRAST_NOTEBOOKS"  # the environment variable in which a run tells its jobs their folder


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

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        return text if node.style else Unquoted(text)


class _Dumper(yaml.SafeDumper):
    """Quotes all text that would be read back as a number. To YAML alone, 1e-4 is no number."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if isinstance(own_code.typed(Unquoted(data)), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", str(data), style)


_Dumper.add_multi_representer(str, _Dumper.represent_str)
_Dumper.add_representer(str, _Dumper.represent_str)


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
    here = Path.cwd()
    if here.parts[-2:] == ("notebooks", "how_to"):
        here = here.parent
    return here.parent if here.name == "notebooks" else here


def outputs() -> Path:
    return home() / "outputs"


def notebooks() -> Path:
    """Return the user's notebooks if `notecontrast init` filled this folder, and else the installed ones."""
    if NOTEBOOKS in os.environ:
        return Path(os.environ[NOTEBOOKS])
    is_copied = (home() / "notebooks" / "00_overview.ipynb").is_file()
    if is_copied and not runs.is_run(home()):  # a run's notebooks/ are what it executed, and may be anyone's
        return home() / "notebooks"
    return BUNDLE / "notebooks"


def notebook_file(name: str, folder: Path) -> Path:
    """Return a notebook of that folder, or the installed one if the folder lacks it."""
    path = folder / f"{name}.ipynb"
    return path if path.is_file() else BUNDLE / "notebooks" / path.name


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


def is_profile(given: str | Path) -> bool:
    """Tell a profile's file or name from the path of data."""
    if Path(given).suffix in (".yaml", ".yml"):
        return True
    folders = [home() / "params", BUNDLE / "params"]
    return not Path(given).expanduser().exists() and any(
        (each / f"{given}.yaml").is_file() for each in folders
    )


@dataclass
class _Chain:
    """The files that a profile is read from: itself, and those that it extends."""

    paths: list[Path] = field(default_factory=list)
    named_by_runs: dict[str, Path] = field(default_factory=dict)  # the NAME of each FILE:NAME, and its run

    def read(self, path: Path) -> dict:
        """Return a profile's values over those that it extends."""
        if path in self.paths:
            raise UserError(f"{path} extends itself")
        values = _parse(path.read_bytes(), str(path)) or {}
        if not isinstance(values, dict):
            raise UserError(f"{path} does not hold keys and values")
        self.paths.append(path)
        if run := runs.around(path):
            self.named_by_runs |= {each.rpartition(":")[2]: run for each in own_code.references(values)}
        if runs.is_saved_params(path) and ("out" not in values or (path.parent / "data").is_dir()):
            values["out"] = path.parent  # a run's own file means its folder, wherever that has been copied
            values = migrate.params(values, path.parent)
        if parent := values.pop("extends", None):
            return trees.merged(self.read(_find(str(parent), path.parent, (path,))), values)
        return values

    def folder(self, values: dict) -> Path:
        return Path(str(values.get("out") or outputs() / self.paths[0].stem)).expanduser().resolve()

    def sort_out_code(self, params: Params) -> None:
        """Note which of the code that the params name is the user's own, and which a run has brought."""
        for reference in own_code.references(params.model_dump(mode="json")):
            name = reference.rpartition(":")[2]
            run = self.named_by_runs.get(name) or runs.around(trust.file_of(reference))
            if run:
                trust.add_from_run(reference, run)
            else:
                trust.add_own(reference)


def _changes(settings: Sequence[str]) -> dict:
    changes = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise UserError(f"--set {setting}: expected KEY=VALUE")
        is_yaml = text.startswith(("[", "{")) or text == "null" or re.fullmatch(r"""(["']).*\1""", text)
        changes[key.strip()] = _parse(text, f"--set {key}") if is_yaml else Unquoted(text)
    return trees.nested(changes)


def _with_saved_open_digest(values: dict) -> dict:
    """Add the folder's saved `data.open_digest`, so that `data.open` holds only for the same files."""
    data = values.get("data")
    saved = values["out"] / SAVED
    if not isinstance(data, dict) or "open_digest" in data or not runs.is_saved_params(saved):
        return values
    earlier = _Chain().read(saved).get("data", {})
    return values | {"data": data | {"open_digest": earlier.get("open_digest")}}


def load(profile: str | Path, settings: Sequence[str] = (), out: Path | None = None) -> Params:
    chain = _Chain()
    changes = _changes(settings)
    values = chain.read(_find(str(profile), Path.cwd()))
    folder = out.expanduser().resolve() if out else chain.folder(trees.merged(values, changes))
    values = trees.merged(_with_saved_open_digest(values | {"out": folder}), changes) | {"out": folder}
    folders = [*(path.parent for path in chain.paths), home() / "params", BUNDLE / "params"]
    params = trees.validated(values, folders)
    ablations = {  # with full paths, as the variants get
        name: params.ablation(name).model_dump(mode="json", include=set(changes))
        for name, changes in params.ablations.items()
    }
    params = params.model_copy(update={"variants": variants.typed(params, folders), "ablations": ablations})
    _require_new_paths(params)
    chain.sort_out_code(params)
    return params


def mimic_without_path(profile: str | Path, settings: Sequence[str]) -> str | None:
    """Return the format of a profile that is for MIMIC, and has not been told where its files are."""
    data = trees.merged(_Chain().read(_find(str(profile), Path.cwd())), _changes(settings)).get("data")
    is_lacking = (
        isinstance(data, dict) and not data.get("path") and data.get("format") in ("mimic3", "mimic4")
    )
    return data["format"] if is_lacking else None


def _require_new_paths(params: Params) -> None:
    """Refuse a path that does not exist, unless the folder was run with it: results may outlive it."""
    named = trees.paths(params)
    for name in params.ablations:
        named += trees.paths(params.ablation(name), f"ablations.{name}.")
    for variant in variants.expand(params):
        named += trees.paths(variant.params, f"variants.{variant.entry}.")
    saved = params.out / SAVED
    earlier = []
    if runs.is_saved_params(saved) and not all(path.exists() for _, path in named):
        for value in trees.flattened(_parse(saved.read_bytes(), str(saved))).values():
            earlier += value if isinstance(value, list) else [value]
    trees.require_existing((key, path) for key, path in named if str(path) not in earlier)


def of_folder(profile: str | Path, settings: Sequence[str] = ()) -> Params:
    """Return the params that a profile's folder was last run with, or the profile's if it has not been run.

    Notebooks take these, since under any others they would replace the folder's results.
    """
    chain = _Chain()
    values = chain.read(_find(str(profile), Path.cwd()))
    saved = chain.folder(values) / SAVED
    if not runs.is_saved_params(saved) or chain.paths[0].is_relative_to(saved.parent):
        return load(profile, settings)
    with suppress(UserError):  # it may lack what --set gave the run
        load(profile)  # so that its code is known as the user's own
    variant = [f"variant={values['variant']}"] if values.get("variant") else []
    try:
        return load(saved, [*variant, *settings], saved.parent)
    except UserError as error:
        raise UserError(f"{saved}: {error}; to change that folder's params, use `notecontrast run`") from None


def trust_run(run: Path) -> list[Path]:
    """Consent to the code that a run's params name, as it is now, and return its files."""
    params = load(run / SAVED if run.is_dir() else run)
    references = sorted(own_code.references(params.model_dump(mode="json")))
    for reference in references:
        trust.consent(reference)
    return list(dict.fromkeys(map(trust.file_of, references)))


def save(params: Params, path: Path) -> None:
    """Write every param. As a run's own `params.yaml` it has no `out`, and each variant gets a file too."""
    is_the_runs = path.resolve() == params.out / SAVED
    write(params.model_dump(mode="json", exclude={"out"} if is_the_runs else None), path)
    if not is_the_runs:
        return
    for variant in variants.expand(params):
        folder = params.out / VARIANTS / variant.name
        folder.mkdir(parents=True, exist_ok=True)
        write({"extends": f"../../{SAVED}", "variant": variant.name}, folder / SAVED)


def write(values: dict, path: Path) -> None:
    with files.replacing(path) as draft:
        draft.write_text(yaml.dump(values, Dumper=_Dumper, sort_keys=False), encoding="utf-8")
