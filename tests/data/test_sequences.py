import pandas as pd
import pytest

from nclib import params
from nclib.data import sequences
from nclib.data.sequences import CLS, SEP, Histories, Vocabulary
from nclib.errors import UserError


def table(rows):
    return pd.DataFrame(rows, columns=["patient_id", "encounter_id", "day", "code", "split"])


def visits(patient, count, split="train"):
    return [(patient, f"e{n}", 10 * n, code, split) for n in range(count) for code in ("E11.9", "I10")]


VOCABULARY = Vocabulary(["E11.9", "I10"])


def test_days_are_signed_and_another_encounter_that_day_is_not_current():
    rows = [("p", "a", 0, "I10"), ("p", "b", 30, "E11.9"), ("p", "c", 30, "I10"), ("p", "d", 45, "I10")]
    views = Histories(table([(*row, "train") for row in rows]), VOCABULARY, params.CodeEncoder(), seed=0)
    [view] = [view for view in views if view.current[2]]
    assert view.ids.tolist() == [CLS, 6, 5, 6, 6, SEP]
    assert view.days.tolist() == [0, -30, 0, 0, 15, 0]
    assert view.current.tolist() == [0, 0, 1, 0, 0, 0]


def test_a_patient_gives_five_sequences_with_different_current_encounters():
    views = Histories(table(visits("p", 9) + visits("q", 2)), VOCABULARY, params.CodeEncoder(), seed=0)
    assert [len(view) for view in views] == [20] * 5 + [6] * 2
    assert len({view.days.tobytes() for view in views}) == 7


def test_a_long_history_keeps_the_current_encounter_and_its_nearest():
    size = params.CodeEncoder(max_length=8, sequences_per_patient=50)
    for view in Histories(table(visits("p", 50)), VOCABULARY, size, seed=0):
        assert len(view) == 8 and view.current.sum() == 2 and abs(view.days).max() <= 20


def test_the_vocabulary_counts_training_patients_only():
    rows = (
        visits("p", 3)
        + [("p", "e0", 0, "R05", "train")]
        + [("d", f"e{n}", n, "J45", "dev") for n in range(9)]
    )
    assert Vocabulary.from_histories(table(rows), min_count=3).codes == ["E11.9", "I10"]
    with pytest.raises(UserError, match="min_count"):
        Vocabulary.from_histories(table(rows), min_count=4)


def test_the_encounter_minimum():
    histories = table(visits("p", 5) + visits("q", 4) + visits("d", 5, "dev"))
    assert set(sequences.frequent_patients(histories, 5)["patient_id"]) == {"p", "d"}
    with pytest.raises(UserError, match="min_encounters"):
        sequences.frequent_patients(histories, 6)


def test_an_encounter_is_a_set_of_known_codes():
    encounter = VOCABULARY.encounter(["I10", "Z99", "E11.9", "I10"])
    assert encounter.ids.tolist() == [CLS, 5, 6, SEP]
    assert encounter.current.tolist() == [0, 1, 1, 0] and not encounter.days.any()
