"""Does the span matcher gain from more steps? python benchmarks/further_training.py PARAMS_YAML [STEPS]

It trains a run's span matcher for one more round: on coded notes, or on uncoded ones that it has labelled
itself. Dev is ranked among the training codes and their siblings. Nothing is stored.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from nclib.coder import matching
from nclib.coder.index import Index
from nclib.coder.retriever import Listed, Retriever
from nclib.data import cohort
from nclib.silver import teacher
from nclib.train import loop
from nclib.workbook import Workbook
from nclib.workbook.prepared import Prepared

workbook = Workbook.open(sys.argv[1])
steps = int(sys.argv[2]) if sys.argv[2:] else 40
params = workbook.params
data = Prepared(workbook)
seed = workbook.params.pretraining_seed
task = data.task("full")
settings = params.matching.model_copy(update={"steps": steps, "rounds": 1, "learning_rate": 5e-5})
count = steps * settings.batch_size  # notes, so that each is read once


def texts(note_ids: pd.Series) -> list[str]:
    return cohort.texts(data.folder, note_ids, lines=True).tolist()


def stored() -> Index:
    index = Index.read(workbook.matcher.require(), params.compute)
    return index.of(index.catalogue.only(index.catalogue.near_training()))


def ranked(index: Index) -> tuple[Retriever, list[Listed]]:
    retriever = Retriever(index, task, params.retriever, seed)
    return retriever, list(retriever.shortlists(texts(task.notes["dev"]["note_id"])))


def scores(retriever: Retriever, dev: list[Listed]) -> dict[str, float]:
    return retriever.measure(retriever.rank_dev(dev))


def trained(own_texts: list[str], gold: csr_array) -> dict[str, float]:
    index = stored()
    mined = matching.mine(index, own_texts, gold)
    budget = params.compute.token_budget
    counts = np.maximum(index.catalogue.counts, np.bincount(gold.indices, minlength=len(index.catalogue)))
    counted = replace(index.catalogue, codes=index.catalogue.codes.assign(training_notes=counts))
    examples = matching.SpanMatching(index.matcher, counted, own_texts, mined, settings, budget)
    loop.fit(examples, settings.schedules()[0], seed, rate_factors=matching.RATE_FACTORS)
    return scores(*ranked(Index.build(index.matcher, index.catalogue)))


def self_labelled(retriever: Retriever, dev: list[Listed], own_texts: list[str]) -> csr_array:
    calibrator = retriever.fit(dev)
    signals = retriever.signals
    rows = np.zeros((len(own_texts), len(signals.catalogue)), bool)
    for row, found in zip(rows, signals.shortlists(list(map(signals.index.reading, own_texts))), strict=True):
        row[found.codes] = expit(calibrator.logits(found.signals)) >= params.silver.threshold
    return csr_array(rows)


before = ranked(stored())
coded = texts(task.notes["train"]["note_id"].iloc[:count])
gold = task.positives["train"][:count]
uncoded = teacher.choose_notes(data.tokens.index, task, count, seed).query("gold.isna()")
uncoded = texts(uncoded["note_id"])
table = {
    "none": scores(*before),
    "coded notes": trained(coded, gold),
    "model-labelled notes": trained(uncoded, self_labelled(*before, uncoded)),
}
print(f"Dev after {steps} more steps ({workbook.data_name})\n{pd.DataFrame(table).T.round(3).to_string()}")
