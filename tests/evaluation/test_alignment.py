import numpy as np
import pytest
from scipy.stats import ortho_group

from nclib.evaluation import alignment


def test_a_rotated_space_has_the_same_shape_but_no_recall():
    points = np.random.default_rng(0).normal(size=(200, 16))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    same = alignment.measure(points, points, 0)
    rotated = alignment.measure(points @ ortho_group.rvs(16, random_state=0), points, 0)
    assert same["recall_at_1"] == 1 and rotated["recall_at_10"] < 3 * rotated["chance_at_10"]
    assert rotated["disparity_vectors"] == pytest.approx(0, abs=1e-9)
    assert rotated["disparity_vectors_shuffled"] > 0.9
