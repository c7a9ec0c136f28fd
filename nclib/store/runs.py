"""What makes a folder a run's. A run writes to no other folder that has files."""

import re
from pathlib import Path

from nclib.errors import UserError
from nclib.store import migrate

SAVED, PROGRESS_LOG = "params.yaml", "logs/progress.log"
# Folders of a run. Below each, a stage has the path that it has in the run.
VARIANTS, REPLACED, UNFINISHED, TENSORBOARD = "variants", ".replaced", ".unfinished", "tensorboard"
ADDED_SEEDS = "added_seeds"  # an empty file for each seed that a notebook trained, and the params do not list
SHARED = "shared.json"  # marks a copy that `notecontrast share` made
_MARK = ".notecontrast"
_IN_EVERY_SAVE = {"pretraining_seed", "code_encoder", "note_lm", "descriptions", "embeddings", "compute"}


def is_saved_params(path: Path) -> bool:
    """Tell the params that a run wrote, which have every section, from a profile of that name."""
    if path.name != SAVED or not path.is_file():
        return False
    keys = re.findall(r"(?m)^(\w+):", path.read_text(encoding="utf-8", errors="replace"))
    return _IN_EVERY_SAVE.issubset(keys)


def is_run(folder: Path) -> bool:
    try:
        return (folder / _MARK).exists() or migrate.is_unmarked_run(folder, is_saved_params(folder / SAVED))
    except PermissionError:
        return False


def around(path: Path) -> Path | None:
    """Return the run that a file belongs to, if there is one."""
    if is_saved_params(path):
        return path.parent
    return next(filter(is_run, path.parents), None)


def require_usable(out: Path) -> None:
    """Refuse a folder that is no run and holds anything but hidden files and a run's params."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; give --out a new folder")
    if not out.exists() or is_run(out):
        return
    ours = {out / SAVED, *out.glob(f"{VARIANTS}/*/{SAVED}")} if is_saved_params(out / SAVED) else set()
    for top in sorted(path for path in out.iterdir() if not path.name.startswith(".")):
        for path in top.rglob("*") if top.is_dir() and not top.is_symlink() else [top]:
            if path not in ours and (path.is_symlink() or not path.is_dir()):
                raise UserError(
                    f"{out} is no run's folder, and holds other files, such as {path.relative_to(out)}; "
                    "give --out a new or empty folder"
                )


def claim(out: Path) -> None:
    """Make a folder a run's, before anything else is written to it."""
    require_usable(out)
    out.mkdir(parents=True, exist_ok=True)
    if not (out / _MARK).exists():
        (out / _MARK).touch()


def added_seeds(out: Path) -> list[int]:
    return sorted(int(path.name) for path in out.glob(f"{ADDED_SEEDS}/*") if path.name.isdecimal())


def add_seed(out: Path, seed: int) -> None:
    (out / ADDED_SEEDS).mkdir(exist_ok=True)
    (out / ADDED_SEEDS / str(seed)).touch()
