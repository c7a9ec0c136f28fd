"""Made-up notes with three findings, and the span matcher's objective on them."""

import numpy as np
from conftest import tiny_notes
from scipy.sparse import csr_array

from nclib import params
from nclib.coder.index import Index
from nclib.coder.matcher import SpanMatcher
from nclib.coder.matching import SpanMatching, mine

FINDINGS = {"icd10cm:R50.9": "fever", "icd10cm:I10": "tense vessels", "icd10cm:R31.9": "red water"}


def findings(count):
    """Notes, and their codes."""
    gold = np.random.default_rng(0).random((count, 3)) < 0.4
    gold[~gold.any(1), 0] = True
    words = np.array(list(FINDINGS.values()))
    return [
        f"Seen on day {n} at home. There is {' and '.join(words[row])}." for n, row in enumerate(gold)
    ], gold


def matching(catalogue, count=6, budget=1000, extra=()):
    """The catalogue starts with FINDINGS."""
    texts, gold = findings(count)
    texts, gold = [*texts, *extra], np.vstack([gold, gold[: len(extra)]])
    model = SpanMatcher(tiny_notes())
    mined = mine(Index.build(model, catalogue), texts, csr_array(gold))
    return SpanMatching(model, catalogue, texts, mined, params.Matching(hard_negatives=3), budget)
