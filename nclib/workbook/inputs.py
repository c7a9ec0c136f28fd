"""The user's files that a run reads. If they are gone, its description has what the plan needs of them."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from nclib.errors import UserError
from nclib.intake import candidates, sources
from nclib.intake.files import archive, reader
from nclib.params import Backbone, Data, Params, own_code, trees
from nclib.system import trust
from nclib.system.digests import digest
from nclib.workbook import run_json
from nclib.workbook.description import Source


class Found(NamedTuple):
    files: list[str]
    facts: dict[str, Any]
    unreadable: str = ""  # why they cannot be read now, if the facts are remembered

    @property
    def digest(self) -> str:
        return self.facts["digest"]


class Inputs:
    def __init__(self, out: Path) -> None:
        self._remembered = run_json.inputs(out)
        self.found: dict[str, Found] = {}  # by the paths that the params give

    def record(self) -> dict[str, Any]:
        return {paths: {"files": each.files, "facts": each.facts} for paths, each in self.found.items()}

    def source(self, data: Data) -> Found:
        """Return the files that the prepared tables are made from, with the fields of `Source`."""
        return self._look(trees.paths(data, "data."), partial(_source, data))

    def names(self, key: str, paths: list[Path]) -> Found:
        return self._look([(key, path) for path in paths], partial(_hashed, paths))

    def candidates(self, path: Path) -> Found:
        def measure() -> Found:
            return _hashed(sorted(set(map(archive.holder, candidates.find(path)))))

        return self._look([("retriever.candidates_path", path)], measure)

    def _look(self, named: list[tuple[str, Path]], measure: Callable[[], Found]) -> Found:
        paths = "\n".join(sorted(str(path) for _, path in named))
        try:
            trees.require_existing(named)
            found = measure()
        except UserError as error:
            earlier = self._remembered.get(paths)
            if not earlier or all(Path(file).exists() for file in earlier["files"]):
                raise
            found = Found(**earlier, unreadable=str(error))
        self.found.setdefault(paths, found)
        return found


def _hashed(files: list[Path]) -> Found:
    return Found(list(map(str, files)), {"digest": digest(files)})


def _source(data: Data) -> Found:
    files = sources.files(data)
    if data.gem_path:
        files.append(data.gem_path)
    if isinstance(data.code_system, Path):
        files += map(archive.holder, reader.parts(data.code_system))
    if data.histories:
        files += sources.files(data.histories)
    has_notes, has_codes = sources.has_notes(data), sources.has_codes(data)
    if not (has_notes or has_codes):
        raise UserError(f"data.path: {data.path} has neither a note nor a code")
    source = Source(
        digest(files),
        sources.title(data),
        has_notes,
        has_codes,
        sources.is_simulated(data),
        sources.title(data.histories) if data.histories else "",
        sources.unlinkable(data),
    )
    return Found(list(map(str, files)), asdict(source))


def with_open_tied(params: Params, source_digest: str) -> Params:
    """Tie `data.open` to the source's files when it is first said, and close the data if they are others."""
    if not params.data.open:
        return params
    said_of = params.data.open_digest or source_digest
    data = params.data.model_copy(update={"open": said_of == source_digest, "open_digest": said_of})
    return params.model_copy(update={"data": data})


def backbone_files(backbone: Backbone) -> tuple[Path, ...]:
    """Return the files of a backbone that is a folder."""
    folder = Path(backbone.name)
    if not folder.is_absolute():
        return ()
    return tuple(path for path in sorted(folder.glob("[!.]*")) if path.is_file())


def every_path(params: Params, source: Found) -> tuple[Path, ...]:
    """Return every file and folder that the params name, and each source file, as it is behind any link."""
    paths = [*map(Path, source.files), *(path for _, path in trees.paths(params))]
    paths += map(trust.file_of, own_code.references(params.model_dump(mode="json")))
    paths += backbone_files(params.backbone)
    return tuple(path.resolve() for path in paths)
