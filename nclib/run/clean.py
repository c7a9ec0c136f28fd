"""`notecontrast clean`: the results that a run has replaced, and the only command that deletes any."""

import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from nclib.errors import UserError
from nclib.run import locks
from nclib.store import integrity, migrate, runs, saves
from nclib.store.contents import MANIFEST
from nclib.store.runs import REPLACED
from nclib.system.written import RECORD, Written
from nclib.workbook.stage import LOCK, REDO

_PAGES = {"coder": "README.md", "explorer": "explorer.html"}  # which no manifest lists


@dataclass(frozen=True)
class Replaced:
    folder: Path
    about: str
    files: list[Path]  # those that the run wrote. Any other is the user's, and stays.

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.files)


def in_words(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def result(folder: Path, manifest: dict) -> Replaced:
    if "files" in manifest:
        ours = {folder / name for name in manifest["files"]}
    else:
        ours = set(migrate.unlisted_files(folder, manifest))
    ours |= {folder / name for name in (MANIFEST, LOCK, REDO, _PAGES.get(manifest["stage"], MANIFEST))}
    ours.update(folder.glob(".cache/*"))
    for record in folder.rglob(RECORD):
        ours.update([record, *Written(record.parent, folder).paths()])
    files = [path for path in folder.rglob("*") if path in ours and path.is_file()]
    files.sort(key=lambda path: path == folder / MANIFEST)  # last, so that a second try knows what is left
    return Replaced(folder, f"finished {manifest['finished'].replace('T', ' ')[:16]} UTC", files)


def replaced(out: Path) -> list[Replaced]:
    found = []
    for path in sorted((out / REPLACED).rglob(MANIFEST)):
        with suppress(UserError):  # it is damaged, or is the user's
            found.append(result(path.parent, integrity.read_manifest(path.parent, "")))
    for folder in sorted({path.parent for path in (out / saves.PUT_BY).rglob("*.safetensors")}):
        found.append(
            Replaced(folder, "the save of an unfinished training", list(folder.glob("*.safetensors")))
        )
    return found


def summary(out: Path) -> str:
    """Say in a line what the replaced results take. It is empty if there are none."""
    found = replaced(out)
    if not found:
        return ""
    size = in_words(sum(each.size for each in found))
    return f"Replaced results take {size}. To list or delete them: notecontrast clean {out}"


def run(out: Path, deletes: bool) -> str:
    """List the replaced results, delete them if asked to, and return what to print."""
    out = (out.parent if out.name == runs.SAVED else out).expanduser().resolve()
    if not runs.is_run(out):
        raise UserError(f"{out} is no run's folder")
    with locks.holding(out) if deletes else nullcontext():
        found = replaced(out)
        if not found:
            return f"{out} has no replaced results."
        lines = [f"{in_words(each.size):>9}  {each.folder.relative_to(out)} ({each.about})" for each in found]
        size = in_words(sum(each.size for each in found))
        if not deletes:
            return "\n".join([*lines, f"They take {size}. To delete them for good, add --yes."])
        for path in (path for each in found for path in each.files):
            path.unlink()
        for folder, _, _ in os.walk(out / REPLACED, topdown=False):
            with suppress(OSError):  # it is not empty
                os.rmdir(folder)
    lines.append(f"Deleted them, which freed {size}.")
    if others := [path for each in found for path in each.folder.rglob("*") if path.is_file()]:
        lines.append(f"Files that the run did not write were left, such as {others[0]}.")
    return "\n".join(lines)
