"""The library under the NoteContrast notebooks. docs/code.md is its map, and docs/reference.md its API."""

from nclib import compat

compat.install()
