"""The probe of the next visit finds the simulated cohort's time effect, and sees nothing of that visit."""

import numpy as np
import pandas as pd
import pytest
from conftest import run_in_process, tiny_codes

from nclib.data import cohort
from nclib.embed import next_visit
from nclib.models import checkpoints


def test_the_next_visits_codes_do_not_reach_its_vector_and_even_spacing_keeps_only_the_order():
    def first_patient(last_code, dates):
        rows = pd.DataFrame({"date": pd.to_datetime(dates), "code": ["A00", "A01", last_code]})
        copies = [
            rows.assign(patient_id=f"{split}{n}", split=split)
            for split in ("train", "dev", "test")
            for n in range(10)
        ]
        return next_visit.patients(pd.concat(copies, ignore_index=True), 99, 0)["test"][0]

    soon, late = ["2020-01-01", "2020-03-01", "2020-03-05"], ["2018-01-01", "2020-03-01", "2021-09-09"]
    one, other, later = first_patient("A02", soon), first_patient("A03", soon), first_patient("A02", late)
    assert (one.next_codes, one.history["day"].tolist()) == ({"A02"}, [-64, -4])
    vectors = next_visit.vectors(
        tiny_codes(), [one, other, later, *map(next_visit.evenly_spaced, (one, later))]
    )
    np.testing.assert_allclose(vectors[[0, 3]], vectors[[1, 4]], atol=1e-6)
    assert not np.allclose(vectors[0], vectors[2], atol=1e-6)


@pytest.mark.slow
def test_the_days_are_worth_something_in_the_simulated_cohort(tmp_path):
    sizes = (
        "code_encoder={layers: 2, width: 64, dropout: 0, attention_dropout: 0, min_count: 10, steps: 400, "
    )
    sizes += "batch_size: 32, learning_rate: 4e-3, warmup_steps: 20, evaluations: 1}"
    settings = "data.patients=1600", "data.test_share=0.3", "tasks=top50", "compute.token_budget=8192"
    book = run_in_process("smoke", tmp_path, sizes, *settings, until="02")
    rows = (
        cohort.read(book.data.folder, "codes")
        .explode("icd10")
        .drop(columns="code")
        .rename(columns={"icd10": "code"})
    )
    splits = next_visit.patients(rows.merge(cohort.read(book.data.folder, "splits")), 2000, 0)
    found = pd.DataFrame(next_visit.measure(checkpoints.load(book.code_encoder.folder), splits)).loc["map"]
    assert found["code_encoder"] > found["without_days"] + 0.005, found  # 0.010 to 0.019 in three cohorts
