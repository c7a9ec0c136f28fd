"""Where a stage's results lie, so that a finished one is never overwritten while the next is being made."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from nclib.system import stops
from nclib.system.integrity import MANIFEST

# Folders of a run. Below each, a stage has the path that it has in the run.
VARIANTS, REPLACED, UNFINISHED, TENSORBOARD = "variants", ".replaced", ".unfinished", "tensorboard"


@dataclass(frozen=True)
class Slot:
    out: Path
    path: str  # of the stage, in the run or in a variant's folder
    variant: str = ""

    def under(self, folder: str = "") -> Path:
        """Return the stage's folder, or its counterpart under another top folder of the run."""
        return self.out / folder / (f"{VARIANTS}/{self.variant}" if self.variant else "") / self.path

    def kept(self) -> list[Path]:
        """Return every folder that holds a result of this stage: present or replaced, and of any variant."""
        roots = [self.out / folder for folder in ("", REPLACED, UNFINISHED)]
        roots += [variant for root in roots for variant in sorted(root.glob(f"{VARIANTS}/*"))]
        return [root / self.path for root in roots if (root / self.path / MANIFEST).exists()]

    def draft(self, copy_of: Path | None = None) -> Path:
        """Return a folder in which to make the next result: empty, or a copy of one that was kept."""
        draft = self.under(UNFINISHED)
        if copy_of != draft:
            shutil.rmtree(draft, ignore_errors=True)
            draft.parent.mkdir(parents=True, exist_ok=True)
            if copy_of is None:
                draft.mkdir()
            elif copy_of == self.under(REPLACED):
                copy_of.rename(draft)
            else:  # the manifest goes last, so that half a copy never counts as a result
                shutil.copytree(copy_of, draft, ignore=shutil.ignore_patterns(".*", MANIFEST))
                shutil.copy2(copy_of / MANIFEST, draft)
        return draft

    def commit(self) -> None:
        """Put the draft in the stage's place, and keep the result that was there until the next time."""
        home, replaced = self.under(), self.under(REPLACED)
        with stops.uninterrupted():
            if (home / MANIFEST).exists():
                (replaced / MANIFEST).unlink(missing_ok=True)
                shutil.rmtree(replaced, ignore_errors=True)
                replaced.parent.mkdir(parents=True, exist_ok=True)
                home.rename(replaced)
            shutil.rmtree(home, ignore_errors=True)
            home.parent.mkdir(parents=True, exist_ok=True)
            self.under(UNFINISHED).rename(home)
