"""The library under the NoteContrast notebooks. docs/reference.md names what is public."""
