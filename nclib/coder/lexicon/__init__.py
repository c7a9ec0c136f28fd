"""Clinicians' words for ICD-10-CM's codes, and where a note has them. The data files are model-labelled."""

from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).parent


def rows(name: str) -> Iterator[list[str]]:
    """Yield the cells of a data file's rows, after its comments."""
    lines = (FOLDER / name).read_text(encoding="utf-8").splitlines()
    return (line.split("\t") for line in lines if not line.startswith("#"))
