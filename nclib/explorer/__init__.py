"""The code space and the text space, side by side: as a page, and as a widget with a kernel behind it."""
