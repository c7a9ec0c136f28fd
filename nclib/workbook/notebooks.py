"""Which copy of each notebook a run uses, and whether it is this release's."""

import json
from itertools import count
from pathlib import Path

from nclib.errors import UserError
from nclib.params import profiles
from nclib.store import migrate, provenance

_INSTALLED = profiles.BUNDLE / "notebooks"


def path_of(name: str) -> Path:
    path = profiles.notebook_file(name, profiles.notebooks())
    here = Path(path.name)
    if path.is_relative_to(_INSTALLED) and here.is_file():
        return here.resolve()  # a kernel starts in its notebook's folder, whatever that is called
    return path


def _installed() -> list[Path]:
    return sorted([*_INSTALLED.glob("*.ipynb"), *_INSTALLED.glob("how_to/*.ipynb")])


def is_a_copy(path: Path) -> bool:
    return not path.is_relative_to(_INSTALLED)


def of_another_release(folder: Path) -> list[Path]:
    """Return the copies in a folder that began as other code than the installed notebooks have."""
    found = []
    for path in _installed():
        place = folder / path.relative_to(_INSTALLED)
        installed, copy = provenance.notebook(path), provenance.notebook(place)
        if installed and copy and installed.stamp not in (copy.stamp, copy.code):
            found.append(place)
    return found + [path for name in migrate.GONE if (path := folder / f"{name}.ipynb").is_file()]


def advice(copies: list[Path]) -> str:
    folder = copies[0].parent.parent if copies[0].parent.name == "how_to" else copies[0].parent
    return (
        f"{len(copies)} of the notebooks in {folder}, such as {copies[0].name}, were copied from another "
        f"release. To bring them up, run `notecontrast init {folder.parent} --update`, which keeps yours in "
        f"{folder.name}/earlier, and carry your edits over."
    )


def install(project: Path, update: bool = False) -> list[Path]:
    """Copy the notebooks and params for the user to edit. Return where any of another release were put.

    With `update`, every other file that is there stays as it is. Without it, one that differs is refused.
    """
    bundle = profiles.BUNDLE
    sources = [
        *_installed(),
        _INSTALLED / "glossary.md",
        *bundle.glob("params/*.yaml"),
        *bundle.glob("params/*.py"),
    ]
    copies = {source: project / source.relative_to(bundle) for source in sorted(sources)}
    kept = []
    if update:
        kept = [
            _put_by(path, project / "notebooks" / "earlier")
            for path in of_another_release(project / "notebooks")
        ]
    else:
        for source, copy in copies.items():
            if copy.exists() and copy.read_bytes() != source.read_bytes():
                cure = "Try another folder, or --update"
                raise UserError(f"{copy} differs from the installed one; nothing was copied. {cure}")
    for source, copy in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
    return kept


def _put_by(path: Path, folder: Path) -> Path:
    names = (path.name if number == 1 else f"{path.stem}_{number}.ipynb" for number in count(1))
    folder.mkdir(exist_ok=True)
    return path.rename(next(folder / name for name in names if not (folder / name).exists()))


def stamp() -> None:
    """Write the hash of each installed notebook's code into it, which makes that code the shipped one."""
    for path in _installed():
        saved = json.loads(path.read_bytes())
        found = provenance.notebook(path)
        assert found
        saved["metadata"][provenance.STAMP] = found.code
        path.write_text(
            json.dumps(saved, indent=1, sort_keys=True, ensure_ascii=False) + "\n", encoding="utf-8"
        )
