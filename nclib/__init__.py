"""The library under the NoteContrast notebooks. docs/running.md names what is public."""
