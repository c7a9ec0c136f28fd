"""A note's text before any model sees it: its markup, its layout, and what it asserts."""
