"""The TF-IDF baseline on the task full, which needs only 01_data: python benchmarks/tfidf.py PARAMS_YAML"""

import sys

import pandas as pd

from nclib.data import cohort, shards
from nclib.evaluation import baseline, metrics
from nclib.workbook import Workbook
from nclib.workbook.prepared import read_tasks

workbook = Workbook.open(sys.argv[1])
tokens = shards.Shards.open(workbook.tokens.require())
task = read_tasks(workbook.data.require(), tokens.index, workbook.params, ["full"])["full"]
rankings, method = baseline.open_set_scores(
    task,
    lambda split: cohort.texts(workbook.data.folder, task.notes[split]["note_id"]),
    {split: shards.TokenIds(tokens, task.rows(split)) for split in task.notes},
    workbook.params.retriever,
)
matrices = {split: ranking.matrices(task.positives[split]) for split, ranking in rankings.items()}
threshold = metrics.best_threshold(*matrices["dev"])
scores = {split: metrics.evaluate(*pair, threshold, task.seen) for split, pair in matrices.items()}
print(f"Dev chose {method} ({workbook.data_name}).", pd.DataFrame(scores).round(3), sep="\n")
