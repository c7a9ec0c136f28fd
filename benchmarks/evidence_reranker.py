"""Can the prompt model re-rank by evidence? python benchmarks/evidence_reranker.py PARAMS_YAML CLOZE_FOLDER

For each of a dev note's best candidates, a model that the cloze has trained is asked about that one code and
the sentence of its best span. Its answers are blended with the retriever's, as a re-ranker's are.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from nclib.coder import blending
from nclib.coder.index import Index
from nclib.coder.signals import Signals
from nclib.evaluation.rankings import Ranking
from nclib.models import checkpoints
from nclib.models.devices import place
from nclib.workbook import Workbook
from nclib.workbook.prepared import Prepared

DEPTH = 25

workbook = Workbook.open(sys.argv[1])
cloze = Path(sys.argv[2])
params = workbook.params
data = Prepared(workbook)
task = data.task("full")
signals = Signals(Index.read(workbook.matcher.require(), params.compute))
model = place(checkpoints.load(cloze), params.compute).eval()
first = Ranking.read(workbook.candidates.require(), task, "dev")
codes = signals.catalogue.codes

notes = list(map(signals.index.reading, data.texts(task, "dev", lines=True)))
logits = np.empty_like(first.scores)
for row, places, note, found in zip(logits, first.places, notes, signals.shortlists(notes), strict=True):
    asked = codes.index[found.codes].get_indexer(first.labels[places[:DEPTH]])
    sentences = note.passage[found.spans[asked, found.cosines[asked].argmax(1)]]
    names = model.names(codes["description"].iloc[found.codes[asked]].tolist())
    prompts = [model.prompt([name], note.passages[at]) for name, at in zip(names, sentences, strict=True)]
    with torch.no_grad():
        answers = model.read(model.inputs(prompts)).float().cpu().numpy()
    row[:DEPTH] = answers
    row[DEPTH:] = answers.min()

blend, gain = blending.fit(first, logits, task.positives["dev"])
print(f"Dev ({workbook.data_name}): {gain}. The blend is {'kept' if blend.reranker else 'not kept'}.")
