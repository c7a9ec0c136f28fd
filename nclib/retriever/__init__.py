"""Span matching: any code of the catalogue, found by how like its names some words of a note are."""
