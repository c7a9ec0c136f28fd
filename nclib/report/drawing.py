"""A folder of drawn files. They follow from finished stages and `style`, and are no part of any result."""

import base64
import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from nclib.report import figures, latex, layout
from nclib.system.digests import digest
from nclib.system.written import Written
from nclib.workbook.description import Run
from nclib.workbook.stage import Stage


class Plot(NamedTuple):
    figure: Figure
    caption: str


@dataclass(frozen=True, repr=False)
class Picture:
    """A saved figure. A notebook shows its PNG, and so does not draw it a second time."""

    path: Path
    caption: str
    inches: float

    @property
    def pixels(self) -> int:
        """Return its width on a screen, at which text of 8 points is as large as the page's."""
        return round(130 * self.inches)

    @property
    def data_url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.path.read_bytes()).decode()}"

    def __repr__(self) -> str:
        return self.caption

    def _repr_png_(self) -> tuple[bytes, dict]:
        return self.path.read_bytes(), {"width": self.pixels}


@dataclass(frozen=True)
class Drawings:
    run: Run
    folder: Path
    stages: Sequence[Stage]  # that the figures are drawn from

    @property
    def is_current(self) -> bool:
        """Return whether every file is there, drawn from these results in this style by this release."""
        return self._written.record().get("key") == self._key() and all(
            path.exists() for path in self.paths()
        )

    @property
    def is_writable(self) -> bool:
        """Return whether files can be written. A notebook also shows the figures of a colleague's run."""
        return os.access(self.folder if self.folder.exists() else self.folder.parent, os.W_OK)

    def paths(self) -> list[Path]:
        """Return the files that were last saved, in their order."""
        return self._written.paths()

    def pictures(self) -> dict[str, Picture]:
        saved = self._written.record().get("pictures", {})
        return {name: Picture(self.folder / file, *rest) for name, (file, *rest) in saved.items()}

    def save(self, plots: Mapping[str, Plot], others: Sequence[Path] = ()) -> dict[str, Any]:
        """Write each figure with a LaTeX float, and return what a notebook shows for each.

        `others` are files that were drawn with them. If one goes missing, they are all drawn again.
        """
        if not self.is_writable:
            return {name: plot.figure for name, plot in plots.items()}
        style = self.run.params.style
        written = list(others)
        pictures = {}
        self.folder.mkdir(exist_ok=True)
        earlier = self.paths() if self._written.record() else self._unrecorded(plots)
        self._written.replace(earlier)  # with no key, so that a drawing that is cut short is made again
        for name, (figure, caption) in plots.items():
            figures.save(figure, self.folder / name, style)
            shown = name if "png" in style.formats else f".{name}"  # notebooks and the report need a PNG
            if shown != name:
                figures.save(figure, self.folder / shown, style.model_copy(update={"formats": ["png"]}))
            tex = self.folder / f"{name}.tex"
            tex.write_text(latex.figure(name, caption, figure.get_figwidth()), encoding="utf-8")
            written += [self.folder / f"{name}.{kind}" for kind in style.formats]
            written += [tex, self.folder / f"{shown}.png"]
            pictures[name] = f"{shown}.png", caption, figure.get_figwidth()
        self._written.replace(written, key=self._key(), pictures=pictures)
        return self.pictures()

    def _unrecorded(self, names: Iterable[str]) -> list[Path]:
        """Return the files that these figures have by default, in a folder that lacks its record.

        A result of 0.3 has no record, and one that was copied back into its place has lost it.
        """
        return [self.folder / f"{name}.{kind}" for name in names for kind in layout.DEFAULT.formats]

    @property
    def _written(self) -> Written:
        return Written(self.folder, within=self.run.params.out)

    def _key(self) -> str:
        made = [(stage.title, stage.manifest["digest"]) for stage in self.stages]
        package = Path(__file__).parent
        code = digest([*package.glob("*.py"), *package.glob("templates/*.jinja")])
        older = [stage.title for stage in self.run.of_older_code()]
        params = self.run.params
        key = [params.style.model_dump_json(), params.data.open, self.run.data_name, made, code, older]
        return hashlib.sha256(json.dumps(key).encode()).hexdigest()
