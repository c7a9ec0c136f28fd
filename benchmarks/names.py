"""What do more names add on dev? python benchmarks/names.py PARAMS_YAML [FILE...]

It gives a run's trained span matcher the spans that it finds in training, and then each file's terms. The
matcher is not trained again. The run need only have got as far as 06_retriever.
"""

import sys
from pathlib import Path

import pandas as pd

from nclib.coder import naming
from nclib.coder.index import Index
from nclib.coder.retriever import Retriever
from nclib.data import cohort, shards
from nclib.workbook import Workbook
from nclib.workbook.prepared import read_tasks

workbook = Workbook.open(sys.argv[1])
params, tables = workbook.params, workbook.data.require()
task = read_tasks(tables, shards.Shards.open(workbook.tokens.require()).index, params, ["full"])["full"]
train, dev = (
    cohort.texts(tables, task.notes[split]["note_id"], lines=True).tolist() for split in ("train", "dev")
)
index, gold = Index.read(workbook.retriever.matcher.require(), params.compute), task.positives["train"]

catalogues = {"none": index.catalogue}
if index.catalogue.phrases is None:
    found = naming.found_spans(index, train, gold)
    catalogues["found spans"] = naming.with_evidence(index.catalogue, found, train, gold)
for path in map(Path, sys.argv[2:]):
    catalogues[path.name] = naming.with_terms(index.catalogue, path, params.task.parsing, print)

rows = {}
for name, catalogue in catalogues.items():
    retriever = Retriever(index.of(catalogue), task, params.retriever, params.pretraining_seed)
    ranking = retriever.rank_dev(list(retriever.shortlists(dev)))
    rows[name] = {"names": len(catalogue.names)} | retriever.measure(ranking)
print(f"Dev ({workbook.data_name})\n{pd.DataFrame(rows).T.round(3).to_string()}")
