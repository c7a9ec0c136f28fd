"""Which files of a folder are a stage's result."""

from pathlib import Path, PurePath

MANIFEST = "manifest.json"
# What is drawn or written for people may be drawn again, edited or deleted.
_DRAWN_FOLDERS, _DRAWN_SUFFIXES = {"figures", "tables"}, {".png", ".pdf", ".svg", ".tex", ".md", ".html"}


def of(folder: Path) -> list[Path]:
    """Return the files of a stage's result. Nothing hidden is part of it."""
    found = (path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return [path for path in found if not path.relative_to(folder).parts[0].startswith(".")]


def is_drawn(name: PurePath) -> bool:
    return name.parts[0] in _DRAWN_FOLDERS or name.suffix in _DRAWN_SUFFIXES
