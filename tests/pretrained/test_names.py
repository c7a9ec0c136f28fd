"""The stage in which names find their codes, and the compact form in which its model ships."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from conftest import CODE_SIZE, CODES, random_note, run_in_process, schedule, tiny_notes

from nclib import code_systems
from nclib.data.sequences import Vocabulary
from nclib.errors import UserError
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.params import profiles
from nclib.pretrained import compact, maps, names, visits
from nclib.pretrained.objective import FindingCodes, Pool, finding_loss
from nclib.train import loop

NAMED = pd.DataFrame(
    [
        ("knee pain", "M25.569", 3),
        ("torn knee", "S83.90XA", 3),
        ("cough", "R05.9", 2),
        ("a fall", "W19.XXXA", 3),
    ],
    columns=["name", "code", "commonness"],
)


def test_with_one_own_code_the_loss_is_cross_entropy():
    logits, own = torch.randn(5, 9, generator=torch.Generator().manual_seed(0)), torch.arange(5)
    expected = F.cross_entropy(logits, own, reduction="none")
    torch.testing.assert_close(finding_loss(logits, F.one_hot(own, 9).bool()), expected)


def test_texts_learn_to_find_their_codes_among_codes_that_no_text_has():
    torch.manual_seed(0)
    vocabulary = Vocabulary(CODES[:6], others=CODES[6:])
    model = DualEncoder(
        tiny_notes(), CodeEncoder.fresh(vocabulary, CODE_SIZE, F.normalize(torch.randn(24, 32)))
    )
    model.choose({"pooling": "mean"})
    texts = [random_note(model.notes, 8, seed) for seed in range(6)]
    singles = [vocabulary.encounter([code]) for code in CODES]
    pools = [Pool(texts, singles, range(6), 4), Pool(texts, singles, range(0), 2)]
    loop.fit(FindingCodes(model, pools, 3, 2, 999), schedule(60, 4), 0)
    cosines = model.eval().note_vectors(texts, 999) @ model.code_vectors(singles, 999).T
    assert cosines.argmax(1).tolist() == list(range(6))


def test_a_visit_names_each_of_its_codes_in_its_assessment(monkeypatch):
    monkeypatch.setitem(visits._SENTENCES, "followed", ["R05.9"])
    written = visits.written(NAMED, 30, 0, ["An aside."])
    for visit in written:
        named = NAMED.set_index("code")["name"][visit.codes]
        assert all(name in visit.text.splitlines()[-1].lower() for name in named) and "W19.XXXA" not in named
    assert written == visits.written(NAMED, 30, 0, ["An aside."]) and any(
        "An aside." in one.text for one in written
    )


def test_a_profile_without_vectors_for_every_code_cannot_ask_for_the_stage():
    with pytest.raises(UserError, match=r"needs code_encoder\.from_names"):
        profiles.load("smoke", ["names.steps=1"])


@pytest.mark.slow
def test_the_notebook_trains_a_model_whose_vocabulary_has_the_lexicons_codes(tmp_path, monkeypatch):
    table = names.table()
    meant = {"htn": "I10", "heart attack": "I21.9", "mechanical fall": "W19.XXXA"}
    assert table.set_index("name")["code"][list(meant)].to_dict() == meant
    table = table[table["code"].isin([*visits._SENTENCES["followed"], "R05.9", "A00.0"])].reset_index(
        drop=True
    )
    monkeypatch.setattr(names, "table", lambda: table)
    monkeypatch.setattr(code_systems.Edition, "codes", lambda self: dict.fromkeys([*table["code"], "B00.9"]))
    settings = [
        "code_encoder.from_names=true",
        "names={steps: 2, batch_size: 8, warmup_steps: 1, evaluations: 1}",
    ]
    book = run_in_process("smoke", tmp_path, "tasks=top50", *settings, until="05")
    stage = book.stage("notecontrast_names")
    vocabulary = checkpoints.load(stage.require()).codes.vocabulary
    assert "G47.33" in vocabulary.codes and "B00.9" in vocabulary.others and stage.manifest["model_labelled"]


def test_names_vectors_come_back_within_half_a_step(tmp_path):
    rng = np.random.default_rng(0)
    words = {f"w{n}": rng.normal(size=16) for n in range(30)}
    phrases = [" ".join(rng.choice(list(words), 3)) for _ in range(400)]
    vectors = np.array(
        [sum(map(words.get, each.split())) + rng.normal(size=16) for each in phrases], np.float32
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    compact.write(compact.of_name_vectors(phrases, vectors, 0.01), tmp_path / "packed")
    np.testing.assert_allclose(
        compact.name_vectors(phrases, compact.read(tmp_path / "packed")), vectors, atol=0.01
    )


def test_maps_come_back_as_they_were_written(tmp_path, monkeypatch):
    monkeypatch.setattr(maps, "MAPS", tmp_path / "maps")
    rng = np.random.default_rng(0)
    side = maps.Side(rng.uniform(-1, 1, (24, 2)), rng.integers(24, size=(24, 3)), rng.random((24, 3)))
    maps.write(CODES, {"code": side, "text": side})
    codes, sides = maps.read()
    np.testing.assert_allclose(sides["text"].points, side.points, atol=1e-4)
    np.testing.assert_array_equal(sides["text"].near, side.near)
    np.testing.assert_allclose(sides["text"].cosines, side.cosines, atol=2e-3)  # stored in steps of 0.003
    assert codes == CODES
