"""One stage's folder and manifest, and the rule for when it is done."""

import hashlib
import json
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from nclib.errors import UserError
from nclib.params import Compute

FORMAT = 1  # of the manifest, and of the plain tables that lie beside it
PACKAGES = ("notecontrast-workbook", "torch", "transformers", "datasets", "scikit-learn", "umap-learn")


@cache
def _file_digest(path: Path, size: int, modified: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def digest(files: Iterable[Path]) -> str:
    """Of the contents alone, so that copying or moving files reruns nothing."""
    each = (_file_digest(path, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(files))
    return hashlib.sha256(b"".join(each)).hexdigest()


@dataclass(eq=False)
class Stage:
    name: str
    notebook: str
    folder: Path
    settings: dict[str, Any]  # the params that its result depends on
    needs: tuple["Stage", ...] = ()
    seed: int | None = None
    source_digest: str | None = None
    log: Path | None = None
    compute: Compute = field(default_factory=Compute)
    _began: float = field(default=0.0, repr=False)
    _display: Any = field(default=None, repr=False)

    @property
    def title(self) -> str:
        return f"{self.name}, seed {self.seed}" if self.folder.name.startswith("seed_") else self.name

    @property
    def manifest(self) -> dict[str, Any]:
        """Empty until the stage has finished."""
        path = self.folder / "manifest.json"
        try:
            manifest = json.loads(path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            raise UserError(f"{path} is damaged; delete it to run {self.title} again") from None
        if manifest["format"] > FORMAT:
            raise UserError(f"{path} is in format {manifest['format']}: upgrade notecontrast-workbook")
        return manifest

    @property
    def facts(self) -> dict[str, Any]:
        return self.manifest["facts"]

    @property
    def history(self) -> pd.DataFrame:
        return pd.read_csv(self.require() / "history.csv")

    @property
    def done(self) -> bool:
        """Finished, under these params, from the inputs that are there now."""
        manifest = self.manifest
        return (
            bool(manifest)
            and all(stage.done for stage in self.needs)
            and all(manifest[key] == value for key, value in self._recipe().items())
        )

    def require(self) -> Path:
        """The folder, for reading."""
        if not self.done:
            raise UserError(f"{self.title} is not done under these params: run {self.notebook} first")
        return self.folder

    def start(self) -> Path:
        """The folder, for writing. From here until `finish` the stage counts as not done."""
        for stage in self.needs:
            stage.require()
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "manifest.json").unlink(missing_ok=True)
        self._began = time.monotonic()
        self.report("started")
        return self.folder

    def finish(self, history: pd.DataFrame | None = None, **facts: Any) -> None:
        """Write the training curves, if any, and then the manifest, last and at once."""
        if history is not None:
            history.to_csv(self.folder / "history.csv", index=False)
        draft = self.folder / "manifest.draft"
        seconds = time.monotonic() - self._began
        manifest = {
            "format": FORMAT,
            "stage": self.name,
            **self._recipe(),
            "digest": digest(path for path in self.folder.rglob("*") if path.is_file() and path != draft),
            "versions": {package: version(package) for package in PACKAGES},
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(seconds, 1),
            "facts": facts,
        }
        draft.write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        draft.replace(self.folder / "manifest.json")
        self.report(f"done in {seconds / 60:.1f} min")

    def report(self, line: str) -> None:
        """Append to the log that `notecontrast run` shows. A notebook shows only the latest line."""
        from IPython import get_ipython
        from IPython.display import Pretty, display

        line = f"{time.strftime('%H:%M:%S')} {self.title}: {line}"
        if self.log:
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("a", encoding="utf-8") as file:
                print(line, file=file)
        if self._display:
            self._display.update(Pretty(line))
        elif get_ipython():
            self._display = display(Pretty(line), display_id=True)

    def _recipe(self) -> dict[str, Any]:
        inputs = {stage.title: stage.manifest["digest"] for stage in self.needs}
        if self.source_digest:
            inputs["source"] = self.source_digest
        return {"params": self.settings, "seed": self.seed, "inputs": inputs}
