"""Time a coder against release 0.3's code on dev notes: python benchmarks/coding.py CODER PARAMS_YAML [NOTES]

Run it in a clone, from whose history the release is taken. The run of PARAMS_YAML needs only 01_data.
The cold start is `notecontrast code` on the first dev note. With NOTES = 0, only that is timed.
"""

import compileall
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from safetensors.numpy import load_file, save_file

from nclib.coder import icd10cm
from nclib.coder.signals import COLUMNS, GROUPS
from nclib.data import cohort, shards, tasks
from nclib.evaluation import metrics
from nclib.evaluation.rankings import Ranking
from nclib.workbook import Workbook

RELEASE, CLONE, DEPTH = "b61d7b4", Path(__file__).resolve().parents[1], 300
COLD_STARTS, COMMAND = 5, "import sys; from nclib.cli import main; sys.exit(main())"
TIMED = f"""
import json, sys, time
from nclib.note_coder import NoteCoder  # its name in 0.3, which still works

coder, texts = NoteCoder.load(sys.argv[1]), json.load(sys.stdin)
coder.code(texts[0])  # the first note waits for tables that the others share
start = time.perf_counter()
found = coder.code(texts, {DEPTH}) if sys.argv[2] == "today" else [coder.code(t, {DEPTH}) for t in texts]
seconds = time.perf_counter() - start
rows = [(note, c.system + ":" + c.code, c.score) for note, codes in enumerate(found) for c in codes]
print(json.dumps([seconds, rows]))
"""


def measure(name: str, source: Path, coder: Path, texts: list[str], task: tasks.Task) -> dict[str, float]:
    command, given = [sys.executable, "-c", TIMED, coder, name], json.dumps(texts).encode()
    seconds, rows = json.loads(subprocess.check_output(command, cwd=source, input=given))
    ranking = Ranking.of_labels(task, len(texts), rows)
    values = metrics.evaluate(*ranking.matrices(task.positives["dev"][: len(texts)]), threshold=0.5)
    return {"notes a second": len(texts) / seconds, "MAP": values["map"]}


def cold_start(source: Path, coder: Path, note: Path) -> dict[str, float]:
    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    cpu, wall = cpu_seconds(), time.perf_counter()
    subprocess.check_output([sys.executable, "-c", COMMAND, "code", coder, note], cwd=source)
    return {"wall seconds": time.perf_counter() - wall, "CPU seconds": cpu_seconds() - cpu}


workbook = Workbook.open(sys.argv[2])
index = shards.Shards.open(workbook.tokens.require()).index
task = tasks.read(workbook.data.require(), index, workbook.params, ["full"])["full"]
count = int(sys.argv[3]) if sys.argv[3:] else None
texts = cohort.texts(workbook.data.folder, task.notes["dev"]["note_id"], lines=True).tolist()
with tempfile.TemporaryDirectory() as scratch:
    original = icd10cm.resolve(sys.argv[1]).resolve()
    coder = shutil.copytree(original, Path(scratch, "coder"), ignore=shutil.ignore_patterns("manifest.json"))
    record = json.loads((coder / "coder.json").read_text()) | {"format": 1}  # which both can open
    record.pop("precision", None)
    (coder / "coder.json").write_text(json.dumps(record))
    weights, known = load_file(coder / "mixer.safetensors"), len(COLUMNS) - len(GROUPS["phrases"])
    for name in ("centre", "factor", "hidden.weight", "direct.weight"):  # 0.3 has no signals of phrases
        weights[name] = weights[name][..., :known].copy()
    save_file(weights, coder / "mixer.safetensors")
    subprocess.run(["git", "archive", "-o", f"{scratch}/old.tar", RELEASE, "nclib"], cwd=CLONE, check=True)
    sources = {name: Path(scratch, name) for name in ("0.3", "today")}
    shutil.unpack_archive(f"{scratch}/old.tar", sources["0.3"])
    shutil.copytree(CLONE / "nclib", sources["today"] / "nclib")
    compileall.compile_dir(scratch, quiet=1)  # as an installation does

    (note := Path(scratch, "note.txt")).write_text(texts[0], encoding="utf-8")
    coders = {"0.3": coder, "today": original}  # today's has its manifest to verify
    turns = [(turn, name) for turn in range(1 + COLD_STARTS) for name in sources]  # turn 0 fills the caches
    starts = pd.DataFrame(
        {(turn, name): cold_start(sources[name], coders[name], note) for turn, name in turns}
    )
    timed = starts.drop(columns=0, level=0).T
    ratios = timed.xs("0.3", level=1) / timed.xs("today", level=1)
    print(f"A cold start: medians of {COLD_STARTS} turns, and how many times as fast today is")
    print(timed.groupby(level=1).median().T.join(ratios.agg(["median", "min", "max"]).T).round(2))

    if texts := texts[:count]:
        table = pd.DataFrame(
            {name: measure(name, path, coder, texts, task) for name, path in sources.items()}
        )
        print(f"{len(texts)} dev notes ({workbook.data_name})")
        print(table.assign(ratio=table["today"] / table["0.3"]).round(3))
