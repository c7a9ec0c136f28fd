"""Time `notecontrast run smoke` against release 0.3's, in turns: python benchmarks/smoke.py [REPEATS]

Run it in a clone, from whose history the release is taken. Each side runs its own notebooks and profile.
Release 0.3 needs one more package: `pip install plotly`.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import pandas as pd

RELEASE, CLONE = "b61d7b4", Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-c", "import sys; from nclib.cli import main; sys.exit(main())", "run", "smoke"]


def seconds(source: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began, variables = perf_counter(), os.environ | {"PYTHONPATH": str(source)}
        subprocess.run(COMMAND, cwd=folder, env=variables, stdout=subprocess.DEVNULL, check=True)
        return perf_counter() - began


with tempfile.TemporaryDirectory() as scratch:
    subprocess.run(["git", "archive", "-o", f"{scratch}/old.tar", RELEASE], cwd=CLONE, check=True)
    shutil.unpack_archive(f"{scratch}/old.tar", scratch)
    sources = {"0.3": Path(scratch), "today": CLONE}
    for source in sources.values():  # as an installation would
        compileall.compile_dir(source / "nclib", quiet=1)
    repeats = range(int(sys.argv[1]) if sys.argv[1:] else 1)
    table = pd.DataFrame([{name: seconds(source) for name, source in sources.items()} for _ in repeats])
print(table.assign(ratio=table["0.3"] / table["today"]).round(2).to_string(index=False))
