"""The files that a command wrote into a folder that may also hold the user's. Only they are deleted."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nclib.system import files

RECORD = ".drawn.json"


@dataclass(frozen=True)
class Written:
    folder: Path  # that has the record
    within: Path  # a record from someone else could name any file, so those outside this folder are ignored

    def record(self) -> dict[str, Any]:
        try:
            return json.loads((self.folder / RECORD).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def paths(self) -> list[Path]:
        """Return the files that were last written, in their order."""
        paths = (Path(os.path.normpath(self.folder / name)) for name in self.record().get("files", []))
        return [path for path in paths if path.resolve().is_relative_to(self.within.resolve())]

    def replace(self, paths: Iterable[Path], **about: Any) -> None:
        """Record the files that were just written, and delete the earlier ones that are not among them."""
        paths = list(paths)
        for earlier in set(self.paths()).difference(paths):
            earlier.unlink(missing_ok=True)
        names = [os.path.relpath(path, self.folder) for path in paths]
        with files.replacing(self.folder / RECORD) as draft:
            draft.write_text(json.dumps({"files": names, **about}), encoding="utf-8")
