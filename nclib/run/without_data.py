"""The plan of a MIMIC profile for someone who does not have the files yet."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nclib.simulate import rehearsal

NOTICE = "No data.path is given, so this is the plan for MIMIC's sizes. Its disk space leaves out the data."


@contextmanager
def stand_in(layout: str) -> Iterator[list[str]]:
    """Yield settings that name a few simulated files, of which a plan reads only the headers."""
    with tempfile.TemporaryDirectory() as folder:
        rehearsal.write(Path(folder), layout, patients=40)
        yield [f"data.path={folder}"]
