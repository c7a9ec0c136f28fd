"""The TF-IDF baseline on the task full, which needs only 01_data: python benchmarks/tfidf.py PARAMS_YAML"""

import sys

import pandas as pd

from nclib.evaluation import baseline, metrics
from nclib.workbook import Workbook
from nclib.workbook.prepared import Prepared

workbook = Workbook.open(sys.argv[1])
data = Prepared(workbook)
task = data.task("full")
rankings, method = baseline.open_set_scores(
    task,
    lambda split: data.texts(task, split),
    {split: data.token_ids(task, split) for split in task.notes},
    workbook.params.retriever,
)
matrices = {split: ranking.matrices(task.positives[split]) for split, ranking in rankings.items()}
threshold = metrics.best_threshold(*matrices["dev"])
scores = {split: metrics.evaluate(*pair, threshold, task.seen) for split, pair in matrices.items()}
print(f"Dev chose {method} ({workbook.data_name}).", pd.DataFrame(scores).round(3), sep="\n")
