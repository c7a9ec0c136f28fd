"""What an earlier release offered still works, and what it stored still opens and is still done.

Each zip in released/ is part of that release's `smoke` run, on simulated data: its params and manifests, its
tables and shards, and fine-tuned models with their scores. 0.3's lacks only the explorer. `0.3-api.txt` has
that release's public names with their arguments, and test_notebooks.py runs its notebooks. This file uses the
old names on purpose.
"""

import inspect
import pickle
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import tiny_notes
from nclib.note_coder import NoteCoder
from nclib.rankings import Ranking
from nclib.reranking import Reranking
from scipy.special import expit

from nclib import checkpoints, cohort, compat, profiles, prompts, shards, tasks
from nclib.workbook import Workbook

RELEASED = Path(__file__).with_name("released")


def unpack(release, folder, monkeypatch):
    shutil.unpack_archive(RELEASED / f"{release}.zip", folder)
    if release < "0.3":  # most of its stages are kept as a manifest alone, which would count as damage
        monkeypatch.setattr("nclib.system.integrity.UNLISTED", [])


@pytest.fixture(params=sorted(path.stem for path in RELEASED.glob("*.zip")))
def workbook(request, tmp_path, monkeypatch):
    unpack(request.param, tmp_path, monkeypatch)
    return Workbook(profiles.load(tmp_path / "params.yaml", out=tmp_path))


def test_nothing_that_was_trained_is_trained_again(workbook):
    trained = [stage for stage in workbook.stages() if stage.trains]
    stored = [
        path for path in workbook.params.out.rglob("manifest.json") if '"kept_step"' in path.read_text()
    ]
    assert {stage.folder for stage in trained} >= {path.parent for path in stored} and len(trained) >= 10
    assert all(stage.done for stage in trained)


def test_every_name_of_0_3_is_in_its_old_place_and_takes_its_old_arguments_in_their_order():
    lines = (RELEASED / "0.3-api.txt").read_text().splitlines()
    for name, _, arguments in (line.removesuffix(")").partition("(") for line in lines):
        found = resolve_name(name)
        if arguments:
            today = [each for each in inspect.signature(found).parameters.values() if each.name != "self"]
            old = arguments.split(", ")
            assert len(today) >= len(old), name
            for each, was in zip(today, old, strict=False):  # a renamed field has a test of its own
                assert each.name == was or isinstance(getattr(found, was, None), property), name
            added = [each for each in today[len(old) :] if each.kind < each.VAR_KEYWORD]
            assert all(
                each.default is not each.empty or each.kind == each.VAR_POSITIONAL for each in added
            ), name
    assert len(lines) > 800


def test_an_old_module_is_the_new_one_itself():
    for old, new in (compat.MOVED | {"sources.mimic": "data.sources.mimic"}).items():
        assert import_module(f"nclib.{old}") is import_module(f"nclib.{new}")
        assert import_module(f"nclib.{old}").__spec__.name == f"nclib.{new}"
    with pytest.raises(ModuleNotFoundError):
        import_module("nclib.sources.nothing")
    with pytest.raises(ImportError):
        from nclib.parallel import nothing  # noqa: F401


def test_old_names_cost_nothing_until_they_are_used():
    code = "import sys, nclib; print(*sorted(m for m in sys.modules if m.startswith(('nclib', 'numpy'))))"
    code += "; from nclib.retriever import denial; print(denial.denied('No fever'))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == ["nclib nclib.compat", "[(2, 8)]"]


def test_renamed_arguments_and_fields_answer_to_their_old_names():
    from nclib import contrastive, masked_lm, mixing
    from nclib.speed.baselines import Padded

    vectors = torch.eye(3)
    assert contrastive.ranks(vectors, own=torch.tensor([0, 2, 2]), candidates=vectors).tolist() == [1, 3, 1]
    assert mixing.Mix(2.0).logits(answers=np.zeros(1), first=np.ones(1)).tolist() == [2]
    masked = masked_lm.Masked(tiny_notes().tokenize("a"), answers=np.arange(3))
    assert masked.answers is masked.labels and Padded(1, 2, answers=3).answers == 3
    assert pickle.loads(b"cnclib.prompts\nPromptCoder\n.") is prompts.PromptHead


def sentences_of_0_3(text):
    return [match.span() for match in re.finditer(r".+?(?:[.!?;](?= )|$)", text)]


def negations_of_0_3(text, items, language):
    cues = re.finditer(r"(?:No evidence|negative for)[^.,]*", text)
    return [(match.start() + 3 + 10 * match[0].startswith("neg"), match.end(), "negated") for match in cues]


def test_all_that_0_3_trained_or_scored_is_done_and_its_coder_gives_its_stored_ranking(tmp_path, monkeypatch):
    shutil.unpack_archive(RELEASED / "0.3.zip", tmp_path)
    workbook = Workbook.open(tmp_path / "params.yaml")  # which names another folder as `out`
    assert [stage.name for stage in workbook.stages() if not stage.done] == [
        "results",
        "explorer",
        "coder",
        "probes",
    ]
    # Its results miscounted wrong calls by group, and are made again from its scores, as is the coder's card.
    stored = pd.read_parquet(workbook.first_stage.folder / "ranking_test.parquet")
    coder = NoteCoder.load(workbook.coder.folder)
    # The weights are what is stored. The rules that read a note have been corrected, so 0.3's stand in here.
    monkeypatch.setattr("nclib.coder.text.layout.items", sentences_of_0_3)
    monkeypatch.setattr("nclib.coder.text.assertions.marked", negations_of_0_3)
    for note_id, rows in list(stored.groupby("note_id"))[:3]:
        codes = coder.code(cohort.texts(workbook.data.folder, [note_id]).item(), top=10)
        found = {f"{code.system}:{code.code}": code.score for code in codes}
        assert found == pytest.approx(dict(zip(rows["label"], expit(rows["score"]), strict=True)), abs=1e-3)
    for stage in (stage for stage in workbook.stages() if (stage.folder / "checkpoint.json").exists()):
        assert checkpoints.load(stage.folder, checkpoints.read_record(stage.folder, None)["stage"])


def test_a_stored_ridge_first_stage_stays_under_its_profiles_name_until_a_method_is_named(
    tmp_path, monkeypatch
):
    unpack("0.2", tmp_path, monkeypatch)
    kept, changed = (
        Workbook(profiles.load("smoke", ["seeds=7", *more], tmp_path))
        for more in ([], ["retriever.method=spans"])
    )
    [reranker] = kept.reported("full")
    assert reranker.stage.done and not changed.first_stage.done
    task = tasks.read(kept.data.folder, shards.Shards.open(kept.tokens.folder).index, kept.params, ["full"])[
        "full"
    ]
    first, stored = (Ranking.read(stage.folder, task, "dev") for stage in (kept.first_stage, reranker.stage))
    model = checkpoints.load(reranker.stage.folder, reranker.model)
    notes = shards.Notes(shards.Shards.open(kept.tokens.folder), task.rows("dev"), model.encoder)
    again = Reranking(model, notes, first, first.descriptions(task), task.positives["dev"], 500, 7).predict()
    np.testing.assert_allclose(again.scores, stored.scores_of(first), atol=1e-5)


def test_a_stored_prompt_model_gives_its_stored_scores_on_the_stored_notes(workbook):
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


def test_old_labels_are_not_taken_for_those_of_data_that_was_prepared_after_them(workbook):
    assert workbook.labels["top50"].done
    path = workbook.data.folder / "manifest.json"
    path.write_text(path.read_text().replace('"finished": "2', '"finished": "3'))
    assert workbook.tokens.done and not workbook.labels["top50"].done
