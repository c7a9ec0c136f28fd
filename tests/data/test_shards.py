import pickle

import datasets
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from nclib import params
from nclib.data import cohort, shards, tokenizing
from nclib.intake.preparation import buckets
from nclib.models import backbones
from nclib.system import logs

PIECES = [
    "ab",
    "Cd",
    "e's",
    "'d",
    " ",
    " ",
    " ",
    "1.5",
    "é",
    "\u0301",
    "\x1f",
    "\u200b",
    "病",
    "[MASK]",
    "<mask>",
]


def trained(pre_tokenizer):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizer
    corpus = [first + second + " ab ab" for first in PIECES for second in PIECES]
    backend.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=150, show_progress=False))
    return PreTrainedTokenizerFast(tokenizer_object=backend, mask_token="<mask>")


def plain(tokenizer, texts):
    return tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids


@pytest.mark.parametrize(
    ("make", "by_word"),
    [
        (lambda: backbones.load_tokenizer(params.Backbone(name="tiny")), True),
        (lambda: trained(pre_tokenizers.ByteLevel(add_prefix_space=False)), True),  # as RoBERTa's
        (lambda: trained(pre_tokenizers.ByteLevel(use_regex=False)), False),  # merges across spaces
        (lambda: trained(pre_tokenizers.Metaspace()), False),
    ],
)
def test_word_by_word_equals_the_plain_tokenizer(make, by_word, monkeypatch):
    monkeypatch.setattr(tokenizing, "_KEPT_WORDS", 60)  # so that it fills up on the way
    tokenizer = make()
    fast = tokenizing.BatchTokenizer(tokenizer)
    assert fast.by_word == by_word

    @given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), min_size=1))
    def agree(texts):
        texts = [" ".join(filter(None, text.split(" "))) for text in texts]
        assert fast(pa.array(texts)).to_pylist() == plain(tokenizer, texts)

    agree()


def test_shards_in_many_batches_hold_every_note(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_BATCH_BYTES", 1)
    (tmp_path / "notes.csv").write_text(
        "patient_id,text\n" + "".join(f"{n % 30},No. {n}\n" for n in range(9000))
    )
    monkeypatch.setattr(buckets, "BYTES", 20_000)
    tables, lines = tmp_path / "out", []
    cohort.prepare(params.Data(format="tables", path=tmp_path), tables)
    tokenizer = backbones.load_tokenizer(params.Backbone(name="tiny"))
    with logs.sent_to(lines.append):
        shards.write(tables, tokenizer, tmp_path)
    notes = cohort.read(tables, "notes").merge(cohort.read(tables, "splits"))
    assert len(notes) == 9000 and notes.set_index(["patient_id", "note_id"]).index.is_monotonic_increasing
    packed = pickle.dumps(shards.Shards.open(tmp_path))
    tokens = pickle.loads(packed)
    assert len(packed) < 9000
    assert [tokens.token_ids(row).tolist() for row in tokens.index.index] == plain(
        tokenizer, notes.text.tolist()
    )
    assert tokens.index[["note_id", "split"]].equals(notes[["note_id", "split"]])
    assert lines[-1] == "tokenized 9,000 of 9,000 notes"
    some = notes.iloc[[8999, 3, 8999]]
    assert cohort.texts(tables, some.note_id).tolist() == some.text.tolist()


def test_codes_alone_give_empty_shards(tmp_path):
    (tmp_path / "codes.csv").write_text("patient_id,encounter_id,code\n1,1,I10\n")
    cohort.prepare(params.Data(format="tables", path=tmp_path), tmp_path / "out")
    shards.write(tmp_path / "out", backbones.load_tokenizer(params.Backbone(name="tiny")), tmp_path)
    assert shards.Shards.open(tmp_path).rows("train").size == 0


def test_pickled_shards_are_mapped_again_and_not_copied(tmp_path):
    ids = [[row] * 100 for row in range(300)]
    datasets.Dataset.from_dict({"input_ids": ids}).save_to_disk(tmp_path / "shards")
    packed = pickle.dumps(shards.Shards.open(tmp_path))
    tokens = pickle.loads(packed)
    assert len(packed) < 300 * 100
    assert [tokens.token_ids(row).tolist() for row in range(300)] == ids
