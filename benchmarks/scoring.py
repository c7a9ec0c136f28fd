"""Time scoring and the ridge retriever at MIMIC-III-full's size, on random notes and labels.

python benchmarks/scoring.py scores
python benchmarks/scoring.py first-stage
"""

import argparse
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib import params
from nclib.data.tasks import Task
from nclib.evaluation import comparisons, metrics, ridge
from nclib.intake.sources.lists import COUNTS
from nclib.settings import SPLITS

LABELS = 8921
CODES_A_NOTE = 16
TOKENS = 50_000
TOKENS_A_NOTE = 2500
NOTES = dict(zip(SPLITS, COUNTS["caml"][params.FULL], strict=True))
RNG = np.random.default_rng(0)


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{step}: {time.perf_counter() - start:.1f} s; peak so far {peak:.1f} GiB", flush=True)


def zipf(kinds: int, shape: tuple[int, int]) -> np.ndarray:
    """Draw whole numbers below `kinds`, each with a probability of about one over itself."""
    return (kinds ** RNG.random(shape, np.float32)).astype(np.int32) - 1


def random_task() -> Task:
    notes = {}
    positives = {}
    for split, count in NOTES.items():
        cells = np.arange(count).repeat(CODES_A_NOTE), zipf(LABELS, (count, CODES_A_NOTE)).ravel()
        positives[split] = csr_array((np.ones(len(cells[0]), bool), cells), (count, LABELS))
        notes[split] = pd.DataFrame({"patient_id": np.arange(count)})
    return Task(params.FULL, pd.DataFrame({"training_notes": positives["train"].sum(0)}), notes, positives)


def scores(task: Task) -> None:
    gold = task.gold("test")
    values = RNG.standard_normal(gold.shape, np.float32)
    values[gold] += 3
    with timed(f"the threshold, on {len(gold):,} notes by {LABELS:,} labels"):
        threshold = metrics.best_threshold(gold, values)
    with timed("every metric"):
        metrics.evaluate(gold, values, threshold, task.seen)
    with timed(f"a paired bootstrap of two models, {comparisons.RESAMPLES:,} resamples"):
        found = [comparisons.outcome(str(shift), 0, gold, values, threshold + shift) for shift in (0, 0.1)]
        comparisons.differences(task, found, seed=0)


def retriever(task: Task) -> None:
    settings = params.Retriever()
    notes = {split: (zipf(TOKENS, (1, TOKENS_A_NOTE)) for _ in range(n)) for split, n in NOTES.items()}
    with timed(f"the retriever, on {NOTES['train']:,} training notes by {LABELS:,} labels"):
        ridge.candidates(ridge.features(notes, settings.terms), task, settings, seed=0)


if __name__ == "__main__":
    steps = {"scores": scores, "first-stage": retriever}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    steps[parser.parse_args().step](random_task())
