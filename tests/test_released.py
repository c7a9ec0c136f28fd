"""What an earlier release stored still opens, and is still done.

Each zip in released/ is part of that release's `smoke` run, on simulated data: its params and manifests, its
tables and shards, and one coder with its scores. From 0.2 it also has the first stage and a re-ranker.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nclib.data import cohort, shards, tasks
from nclib.evaluation.rankings import Ranking
from nclib.models import checkpoints
from nclib.models.heads import prompt as prompts
from nclib.models.heads.reranker import Reranking
from nclib.params import profiles
from nclib.workbook import Workbook

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=sorted(RELEASED.glob("*.zip")), ids=lambda path: path.stem)
def workbook(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return Workbook(profiles.load(tmp_path / "params.yaml", out=tmp_path))


def test_nothing_that_was_trained_is_trained_again(workbook):
    trained = [stage for stage in workbook.stages() if stage.trains]
    assert len(trained) == (13 if "full" in workbook.tasks else 15) and all(stage.done for stage in trained)


def test_a_stored_ridge_first_stage_stays_under_its_profiles_name_until_a_method_is_named(tmp_path):
    shutil.unpack_archive(RELEASED / "0.2.zip", tmp_path)
    kept, changed = (
        Workbook(profiles.load("smoke", ["seeds=7", *more], tmp_path))
        for more in ([], ["retriever.method=spans"])
    )
    [reranker] = kept.reported("full")
    assert reranker.stage.done and not changed.candidates.done
    task = tasks.read(kept.data.folder, shards.Shards.open(kept.tokens.folder).index, kept.params, ["full"])[
        "full"
    ]
    first, stored = (Ranking.read(stage.folder, task, "dev") for stage in (kept.candidates, reranker.stage))
    model = checkpoints.load(reranker.stage.folder, reranker.model)
    notes = shards.Notes(shards.Shards.open(kept.tokens.folder), task.rows("dev"), model.encoder)
    again = Reranking(model, notes, first, first.descriptions(task), task.positives["dev"], 500, 7).predict()
    np.testing.assert_allclose(again.scores, stored.scores_of(first), atol=1e-5)


def test_a_stored_coder_gives_its_stored_scores_on_the_stored_notes(workbook):
    folder = workbook.params.out / "top50" / "notelm_4k" / "seed_7"
    model, stored = checkpoints.load(folder, "notelm_4k"), pd.read_parquet(folder / "scores_dev.parquet")
    tokens, text = shards.Shards.open(workbook.tokens.folder), cohort.read(workbook.data.folder, "notes")
    rows = pd.Index(tokens.index["note_id"]).get_indexer(stored.index)
    assert [tokens.token_ids(row).tolist() for row in rows] == list(
        map(model.encoder.token_ids, text["text"][rows])
    )
    np.testing.assert_allclose(
        prompts.predict(model, shards.Notes(tokens, rows, model.encoder), 500), stored, atol=1e-5
    )
