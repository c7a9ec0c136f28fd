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
from nclib.workbook import Workbook
from nclib.workbook.prepared import Prepared

workbook = Workbook.open(sys.argv[1])
params = workbook.params
data = Prepared(workbook)
task = data.task("full")
train, dev = (data.texts(task, split, lines=True).tolist() for split in ("train", "dev"))
index = Index.read(workbook.matcher.require(), params.compute)
gold = task.positives["train"]

catalogues = {"none": index.catalogue}
if index.catalogue.phrases is None:
    found = naming.found_spans(index, train, gold)
    catalogues["found spans"] = naming.with_evidence(index.catalogue, found, train, gold)
for path in map(Path, sys.argv[2:]):
    catalogues[path.name] = naming.with_terms(index.catalogue, path, params.task.parsing)

rows = {}
for name, catalogue in catalogues.items():
    retriever = Retriever(index.of(catalogue), task, params.retriever, params.pretraining_seed)
    ranking = retriever.rank_dev(list(retriever.shortlists(dev)))
    rows[name] = {"names": len(catalogue.names)} | retriever.measure(ranking)
print(f"Dev ({workbook.data_name})\n{pd.DataFrame(rows).T.round(3).to_string()}")
