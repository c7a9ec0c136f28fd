"""A code encoder whose embeddings start from the titles' vectors."""

import pandas as pd
import torch
import torch.nn.functional as F
from conftest import CODE_SIZE, tiny_notes

from nclib.code_systems import CodeSystem
from nclib.data.sequences import Vocabulary
from nclib.models import checkpoints
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.objectives.contrastive import Contrastive

SYSTEM = CodeSystem("own", "Own", {f"c{number}": f"title {number}" for number in range(200)})
VOCABULARY = Vocabulary(list(SYSTEM.titles)[:20], SYSTEM).with_every_code()
SINGLES = [VOCABULARY.encounter([code]) for code in SYSTEM.titles]


def named_model(names):
    return DualEncoder(tiny_notes(), CodeEncoder.fresh(VOCABULARY, CODE_SIZE, names)).eval()


def random_names():
    return F.normalize(torch.randn(200, 32, generator=torch.Generator().manual_seed(0)))


def test_a_code_starts_as_its_name_whether_or_not_training_has_it():
    names = random_names()
    names[150] = names[3]
    vectors = named_model(names).code_vectors(SINGLES, 1000)
    torch.testing.assert_close(vectors[150], vectors[3])
    assert not torch.allclose(vectors[151], vectors[3], atol=1e-3)


def test_only_a_training_code_has_a_part_of_its_own():
    model = named_model(random_names())
    model.code_vectors([SINGLES[3], SINGLES[150]], 1000)[:, 0].sum().backward()
    moved = model.codes.lm.get_input_embeddings().weight.grad.any(1).nonzero().flatten()
    assert [VOCABULARY.tokens[token] for token in moved] == ["<s>", "</s>", "c3"]


def test_matched_projections_put_each_code_at_its_name():
    names = random_names()
    model = named_model(names)
    model.choose({"pooling": "mean"})
    pairs = Contrastive(model, [model.notes.tokenize("a")] * 20, SINGLES[:20], 4, 1000)
    pairs.centre_projections(0)
    before = (model.code_vectors(SINGLES, 1000) * names).sum(1).mean()
    pairs.match_projections(0)
    assert before < 0.3 < 0.8 < (model.code_vectors(SINGLES, 1000) * names).sum(1).mean()


def test_a_checkpoint_gives_the_same_vectors_of_every_code(tmp_path):
    model = named_model(random_names())
    checkpoints.save(model, tmp_path, "named")
    torch.testing.assert_close(
        checkpoints.load(tmp_path).code_vectors(SINGLES, 1000), model.code_vectors(SINGLES, 1000)
    )


def test_no_code_drops_out_of_a_set():
    codes = pd.DataFrame({"note": 1, "icd10": ["I10", "M05.79", "E11.9999"]})
    few = Vocabulary(["I10", "J45.909"])
    for vocabulary, kept in [(few, ["I10"]), (few.with_every_code(), ["E11.9", "I10", "M05.79"])]:
        [tokens] = vocabulary.code_sets(codes, "note", 512)[1]
        assert sorted(vocabulary.tokens[token] for token in tokens.ids[1:-1]) == kept
