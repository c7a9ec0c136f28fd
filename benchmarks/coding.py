"""Time a coder against release 0.3's code on dev notes: python benchmarks/coding.py CODER PARAMS_YAML [NOTES]

Run it in a clone, from whose history the release is taken. The run of PARAMS_YAML needs only 01_data.
"""

import json
import shutil
import subprocess
import sys
import tempfile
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


workbook = Workbook.open(sys.argv[2])
index = shards.Shards.open(workbook.tokens.require()).index
task = tasks.read(workbook.data.require(), index, workbook.params, ["full"])["full"]
ids = task.notes["dev"]["note_id"].iloc[: int(sys.argv[3]) if sys.argv[3:] else None]
texts = cohort.texts(workbook.data.folder, ids, lines=True).tolist()
with tempfile.TemporaryDirectory() as scratch:
    coder = shutil.copytree(icd10cm.resolve(sys.argv[1]), Path(scratch, "coder"))
    record = json.loads((coder / "coder.json").read_text()) | {"format": 1}  # which both can open
    record.pop("precision", None)
    (coder / "coder.json").write_text(json.dumps(record))
    weights, known = load_file(coder / "mixer.safetensors"), len(COLUMNS) - len(GROUPS["phrases"])
    for name in ("centre", "factor", "hidden.weight", "direct.weight"):  # 0.3 has no signals of phrases
        weights[name] = weights[name][..., :known].copy()
    save_file(weights, coder / "mixer.safetensors")
    subprocess.run(["git", "archive", "-o", f"{scratch}/old.tar", RELEASE, "nclib"], cwd=CLONE, check=True)
    shutil.unpack_archive(f"{scratch}/old.tar", scratch)
    sources = {"0.3": Path(scratch), "today": CLONE}
    table = pd.DataFrame({name: measure(name, path, coder, texts, task) for name, path in sources.items()})
print(f"{len(texts)} dev notes ({workbook.data_name})")
print(table.assign(ratio=table["today"] / table["0.3"]).round(3))
