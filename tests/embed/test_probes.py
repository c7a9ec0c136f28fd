import numpy as np
import pytest

from nclib import icd
from nclib.embed import probes

CODES = [f"{start}{digit}" for start in ("I2", "I6", "K5", "K7") for digit in range(6)] + ["I20.0", "I20.9"]


def test_a_block_is_the_range_of_categories_that_the_tabular_list_gives():
    assert list(map(icd.block, ["I21.4", "C50.911", "E11"])) == ["I20-I25", "C50-C50", "E08-E13"]


def test_vectors_that_know_only_the_chapters_recover_them_and_random_ones_are_at_chance(monkeypatch):
    monkeypatch.setattr(probes, "_CODES_AT_ONCE", 7)
    rng, chance = np.random.default_rng(0), probes.hierarchy(CODES, None)
    chapters = np.eye(2)[["IK".index(code[0]) for code in CODES]]
    assert probes.hierarchy(CODES, chapters)["same_chapter"] == 1
    assert chance["same_chapter"] == pytest.approx((3 * 11 / 23 + 11 * 13 / 25 + 12 * 11 / 25) / 26)
    drawn = [probes.hierarchy(CODES, rng.normal(size=(len(CODES), 30))) for _ in range(60)]
    assert {key: np.mean([each[key] for each in drawn]) for key in chance} == pytest.approx(chance, abs=0.02)


@pytest.mark.parametrize(("signal", "low", "high"), [(6, 0.99, 1), (0, 0.4, 0.6)])
def test_a_probe_reads_labels_only_off_vectors_that_hold_them(signal, low, high):
    rng = np.random.default_rng(0)
    gold = {split: rng.random((150, 4)) < 0.3 for split in ("train", "dev", "test")}
    vectors = {
        split: 1e-3 * (rng.normal(size=(150, 4)) + np.where(rows, signal, 0)) + 5
        for split, rows in gold.items()
    }
    auc = probes.measure(probes.linear_probe(vectors, gold), gold)["micro_auc"]
    assert low < auc <= high
