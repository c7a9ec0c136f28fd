"""A re-ranker's scores beside the retriever's."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from ranked import CANDIDATES, GOLD, task_of
from scipy.sparse import csr_array

from nclib.coder import blending
from nclib.coder.calibration import NEGATED_CEILING
from nclib.evaluation import results
from nclib.evaluation.rankings import Ranking

RNG = np.random.default_rng(0)
TRUTH = RNG.random((200, 30)) < 0.15


def ranking(signal):
    scores = signal * TRUTH + RNG.normal(size=TRUTH.shape) - 2
    return Ranking.of_best(pd.Index(map(str, range(30))), scores.astype(np.float32), 30)


def test_a_reranker_is_kept_if_it_helps_and_else_the_ranking_is_the_retrievers():
    first, positives = ranking(1.5), csr_array(TRUTH)
    logits = blending.reranker_logits(first, helper := ranking(1.5), depth=None)
    blend, gain = blending.fit(first, logits, positives)
    maps = [one.average_precisions(positives).mean() for one in (first, helper, blend.rerank(first, logits))]
    assert maps[2] - maps[0] == pytest.approx(gain["dev_map_gain"]) and maps[2] > max(maps[:2]) + 0.05
    for useless in (ranking(0).scores_of(first), ranking(-2).scores_of(first)):
        assert blending.fit(first, useless, positives)[0].rerank(first, useless) is first


def test_a_blend_leaves_a_demoted_code_unlikely_and_behind_five_others():
    first, is_demoted = ranking(1.5), np.zeros(TRUTH.shape, bool)
    is_demoted[:, 20] = True
    logits, blend = np.where(is_demoted, 9, -9).astype(np.float32), blending.Blend(1, 2, 12)
    assert (blend.rerank(first, logits).places[:, 0] == first.places[:, 20]).all()
    blended = blend.rerank(first, logits, is_demoted)
    assert (blended.places[:, :5] == first.places[:, :5]).all()
    assert (blended.scores_of(first)[:, 20] <= NEGATED_CEILING).all()


def test_candidates_past_the_reranked_ones_follow_in_their_old_order_and_no_threshold_calls_them():
    scores = np.array([[-7, 5], [2, 3], [-np.inf] * 2, [1, 4]], np.float32)
    whole = CANDIDATES.with_head(replace(CANDIDATES.head(2), scores=scores))
    assert whole.places.tolist() == [[0, 4, 1, 2, 3], [1, 2, 0, -1, -1], [-1] * 5, [4, 3, 0, 1, -1]]
    assert (whole.scores[:, 2:] <= -7).all()
    assert blending.reranker_logits(CANDIDATES, whole, depth=2)[1, :3].tolist() == [2, 3, 2]


def test_the_threshold_stays_above_its_floor_though_a_lower_one_would_score_better(tmp_path):
    task = task_of({"dev": GOLD.toarray(), "test": GOLD.toarray()})
    candidates = {"dev": replace(CANDIDATES, labels=task.labels.index.append(CANDIDATES.labels[3:]))}
    assert [results.save_scores(tmp_path, task, candidates, least) for least in (-np.inf, -0.5, 7)] == [
        -1,
        0,
        7,
    ]
