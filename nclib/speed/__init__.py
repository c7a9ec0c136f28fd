"""The benchmark behind how_to/speed.ipynb."""
