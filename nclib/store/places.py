"""Where a stage's results lie, so that a finished one is never overwritten or deleted."""

import shutil
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from nclib.errors import UserError
from nclib.store import contents, runs, saves
from nclib.store.contents import MANIFEST
from nclib.store.runs import REPLACED, UNFINISHED, VARIANTS
from nclib.system import stops


@dataclass(frozen=True)
class Place:
    out: Path
    path: str  # of the stage, in the run or in a variant's folder
    variant: str = ""
    inputs: tuple[Path, ...] = ()  # the user's files and folders that the run reads

    def under(self, folder: str | Path = "") -> Path:
        """Return the stage's folder, or its counterpart under another top folder of the run."""
        return self.out / folder / (f"{VARIANTS}/{self.variant}" if self.variant else "") / self.path

    def _shelves(self) -> list[Path]:
        """Return the folders of replaced results. A stage's second goes to .replaced/2, and so on."""
        return [self.out / REPLACED, *sorted(self.out.glob(f"{REPLACED}/[0-9]*"))]

    def _results(self, roots: list[Path]) -> list[Path]:
        roots = [*roots, *(variant for root in roots for variant in sorted(root.glob(f"{VARIANTS}/*")))]
        return [root / self.path for root in roots if (root / self.path / MANIFEST).exists()]

    def kept(self) -> list[Path]:
        """Return this stage's results, of any variant: those in use, then the replaced, latest first."""
        replaced = self._results(self._shelves())
        replaced.sort(key=lambda folder: (folder / MANIFEST).stat().st_mtime_ns, reverse=True)
        return [*self._results([self.out, self.out / UNFINISHED]), *replaced]

    def require_own(self) -> None:
        """Refuse to write where that would overwrite an input, or files that no stage wrote."""
        runs.require_usable(self.out)
        home = self.under()
        for path in self.inputs:
            if path.is_relative_to(home.resolve()):
                raise UserError(f"{path} is an input, and the run would replace {home}; give another --out")
        is_ours = (home / MANIFEST).exists() or (home / saves.SAVES).exists()
        if not is_ours and (others := contents.of(home)):
            raise UserError(f"{min(others)} is no part of a result, and the run writes {home}; move it away")

    def draft(self, copy_of: Path | None = None) -> Path:
        """Return a folder in which to make the next result: empty, or a copy of one that was kept."""
        draft = self.under(UNFINISHED)
        if copy_of == draft:
            return draft
        if (draft / MANIFEST).exists():  # it finished, and the run was killed before the commit
            self._shelve(draft)
        shutil.rmtree(draft, ignore_errors=True)
        draft.parent.mkdir(parents=True, exist_ok=True)
        if copy_of is None:
            draft.mkdir()
        elif copy_of in map(self.under, self._shelves()):
            copy_of.rename(draft)
        else:  # the manifest goes last, so that half a copy never counts as a result
            shutil.copytree(copy_of, draft, ignore=shutil.ignore_patterns(".*", MANIFEST))
            shutil.copy2(copy_of / MANIFEST, draft)
        return draft

    def commit(self) -> None:
        """Put the draft in the stage's place, and keep whatever was there."""
        home = self.under()
        with stops.uninterrupted():
            saves.put_by(home, self.out, self.path)
            if (home / MANIFEST).exists() or contents.of(home):
                self._shelve(home)
            shutil.rmtree(home, ignore_errors=True)
            home.parent.mkdir(parents=True, exist_ok=True)
            self.under(UNFINISHED).rename(home)

    def _shelve(self, folder: Path) -> None:
        places = (self.under(REPLACED if number == 1 else f"{REPLACED}/{number}") for number in count(1))
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(place)
