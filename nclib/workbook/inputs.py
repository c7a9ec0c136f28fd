"""The user's files that a run reads."""

from pathlib import Path

from nclib.data import sources
from nclib.params import Backbone, Data, Params, own_code, trees, trust


def source_files(data: Data) -> list[Path]:
    """Return the files that the prepared tables are made from."""
    files = sources.files(data)
    if data.gem_path:
        files.append(data.gem_path)
    if data.histories:
        files += sources.files(data.histories)
    return files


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
    return (
        tuple(path for path in sorted(folder.glob("[!.]*")) if path.is_file()) if folder.is_absolute() else ()
    )


def of_run(params: Params) -> tuple[Path, ...]:
    """Return every file and folder that the params name, and each source file, as it is behind any link."""
    paths = source_files(params.data)
    for value in trees.flattened(params.model_dump(exclude={"out", "speed", "variants"})).values():
        paths += [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, Path)]
    paths += map(trust.file_of, own_code.references(params.model_dump(mode="json")))
    paths += backbone_files(params.backbone)
    return tuple(path.resolve() for path in paths)
