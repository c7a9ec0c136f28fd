"""A new head is one file: nothing else in nclib has to know of it."""

import sys

import numpy as np
import pytest
from conftest import random_note, schedule, tiny_notes

from nclib.models import checkpoints, heads
from nclib.objectives import multilabel
from nclib.train.loop import fit

SOURCE = """
from torch import nn

from nclib.models.heads import Head


class FirstToken(Head):
    def __init__(self, encoder, descriptions):
        super().__init__(encoder, descriptions)
        self.linear = nn.Linear(encoder.width, len(descriptions))

    def forward(self, pack):
        return self.linear(self.encoder(pack, pack.starts))
"""


@pytest.fixture
def new_head(tmp_path, monkeypatch):
    (tmp_path / "first_token.py").write_text(SOURCE)
    monkeypatch.setattr(heads, "__path__", [*heads.__path__, str(tmp_path)])
    yield "first_token"
    sys.modules.pop(f"{heads.__name__}.first_token", None)
    vars(heads).pop("first_token", None)


def test_a_head_in_a_new_file_is_built_by_name_learns_and_reloads(new_head, tmp_path):
    model = heads.build(new_head, tiny_notes(), ["Fever", "Cough", "Rash"])
    notes = [random_note(model.encoder, length, length) for length in (14, 5, 9, 7)]
    targets = np.array([[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1]], bool)
    fit(multilabel.MultiLabel(model, notes, targets, 100), schedule(60, 4, 1e-2), seed=0)
    logits = multilabel.predict(model, notes, 20)
    np.testing.assert_array_equal(logits > 0, targets)

    checkpoints.save(model, tmp_path / "saved", "notelm_4k")
    loaded = checkpoints.load(tmp_path / "saved", "notelm_4k")
    assert type(loaded).__name__ == "FirstToken" and loaded.descriptions == model.descriptions
    np.testing.assert_array_equal(multilabel.predict(loaded, notes, 20), logits)
