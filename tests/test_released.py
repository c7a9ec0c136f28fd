"""What an earlier release stored still opens, and is still done.

Each zip in released/ is part of that release's `smoke` run, on simulated data: its params and manifests, its
tables and shards, and one coder with its scores.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nclib import checkpoints, cohort, profiles, prompts, shards
from nclib.workbook import Workbook


@pytest.fixture(params=sorted(Path(__file__).with_name("released").glob("*.zip")), ids=lambda path: path.stem)
def workbook(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return Workbook(profiles.load(tmp_path / "params.yaml", out=tmp_path))


def test_nothing_that_was_trained_is_trained_again(workbook):
    trained = [stage for stage in workbook.stages() if "steps" in stage.settings]
    assert len(trained) == 15 and all(stage.done for stage in trained)


def test_a_stored_coder_gives_its_stored_scores_on_the_stored_notes(workbook):
    folder = workbook.params.out / "top50" / "notelm_4k" / "seed_7"
    model, stored = checkpoints.load(folder, "notelm_4k"), pd.read_parquet(folder / "scores_dev.parquet")
    tokens, text = shards.Shards.open(workbook.tokens.folder), cohort.read(workbook.data.folder, "notes")
    rows = pd.Index(tokens.index["note_id"]).get_indexer(stored.index)
    assert [tokens.words(row).tolist() for row in rows] == list(
        map(model.encoder.word_ids, text["text"][rows])
    )
    np.testing.assert_allclose(
        prompts.predict(model, shards.Notes(tokens, rows, model.encoder), 500), stored, atol=1e-5
    )
