"""Backbones as their authors publish them: in a pickle, with a bare vocabulary, or of another family."""

import os
from unittest.mock import Mock

import families
import pyarrow as pa
import pytest
import torch
import transformers
from huggingface_hub import errors
from tokenizers import pre_tokenizers

from nclib.data.tokenizing import BatchTokenizer
from nclib.embed import export
from nclib.errors import UserError
from nclib.models import backbones, checkpoints, hub
from nclib.params import Backbone
from nclib.system import logs

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
CASED, UNCASED = ["Crohn", "crohn", "MS", "ms", "é", "e"], ["crohn", "ms", "e"]
TEXT = "Crohn MS é"


def test_weights_in_a_pickle_load_as_they_do_from_safetensors(tmp_path):
    stock = families.save(tmp_path, "bert", as_pickle=True)
    encoder, has_head = backbones.load(Backbone(name=str(tmp_path)))
    assert has_head
    torch.testing.assert_close(encoder.lm.state_dict(), stock.state_dict(), atol=0, rtol=0)


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_pickle_that_would_run_code_is_refused_and_runs_none(tmp_path, is_zip):
    weights = families.save(tmp_path, "bert", as_pickle=True).state_dict()
    weights["extra"] = MakesAFolder(tmp_path / "ran")
    torch.save(weights, tmp_path / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(UserError, match=r"backbone\.name.*pytorch_model\.bin.*could run code"):
        backbones.load(Backbone(name=str(tmp_path)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "named"),
    [(name, name) for name in ("pytorch_model.bin", "model.safetensors", "config.json")]
    + [("tokenizer.json", "tokenizer")],
)
def test_a_cut_file_of_a_backbone_is_named(tmp_path, file, named):
    families.save(tmp_path, "bert", as_pickle=file.endswith(".bin"))
    os.truncate(tmp_path / file, (tmp_path / file).stat().st_size // 2)
    with pytest.raises(UserError, match=rf"backbone\.name.* has a {named}"):
        backbones.load(Backbone(name=str(tmp_path)))


@pytest.mark.parametrize(
    ("words", "lowercase", "pieces"),
    [
        (CASED, None, "Crohn MS é"),
        (CASED, True, "crohn ms e"),
        (UNCASED, None, "crohn ms e"),
        (UNCASED, False, "[UNK] [UNK] [UNK]"),
    ],
)
def test_a_bare_vocabulary_is_read_in_its_own_case_everywhere(tmp_path, words, lowercase, pieces):
    """Bio_ClinicalBERT comes so: vocab.txt, and no tokenizer_config.json."""
    families.save(folder := tmp_path / "backbone", "bert", as_pickle=True)
    for path in folder.glob("tokenizer*"):
        path.unlink()
    (folder / "vocab.txt").write_text("\n".join(SPECIALS + words), encoding="utf-8")
    encoder = backbones.load(Backbone(name=str(folder), lowercase=lowercase))[0]
    expected = [(SPECIALS + words).index(piece) for piece in pieces.split()]
    assert encoder.token_ids(TEXT) == expected
    assert BatchTokenizer(encoder.tokenizer)(pa.array([TEXT])).to_pylist() == [expected]
    checkpoints.save(encoder, tmp_path / "stage", "stage")
    for is_bare in (False, True):
        assert checkpoints.load(tmp_path / "stage", "stage", is_bare).token_ids(TEXT) == expected
    export.write(tmp_path / "stage", tmp_path / "export")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "export")(TEXT).input_ids == [
        2,
        *expected,
        3,
    ]


def test_a_byte_level_tokenizer_keeps_case_unless_the_param_lowers_it(tmp_path):
    families.save(tmp_path, "roberta")
    tokens = ["<pad>", "<unk>", "<s>", "</s>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(tmp_path)
    cased, lowering = (backbones.load(Backbone(name=str(tmp_path), lowercase=it))[0] for it in (None, True))
    assert lowering.token_ids(TEXT) == cased.token_ids(TEXT.lower()) != cased.token_ids(TEXT)
    checkpoints.save(lowering, tmp_path / "stage", "stage")
    export.write(tmp_path / "stage", tmp_path / "export")
    exported = transformers.AutoTokenizer.from_pretrained(tmp_path / "export")
    assert exported(TEXT).input_ids == lowering.tokenize(TEXT).ids.tolist()


def test_only_a_model_outside_the_packed_path_is_called_slower_and_only_once(tmp_path):
    backbones._warn_once.cache_clear()
    warnings = []
    for family in families.CONFIGS:
        families.save(tmp_path / family, family)
        with logs.sent_to(logs.silent, warnings.append):
            for _ in range(2):
                backbones.load_config(Backbone(name=str(tmp_path / family)))
    for line, family in zip(warnings, ["distilbert", "deberta-v2"], strict=True):
        assert f"a {family} model runs through stock transformers" in line


def test_a_model_that_is_no_plain_masked_language_model_is_refused(tmp_path):
    families.save(tmp_path, "xmod")  # it must be told a language
    with pytest.raises(UserError, match="does not run as a plain masked language model"):
        backbones.load(Backbone(name=str(tmp_path)))
    transformers.BartConfig().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="is a bart model"):
        backbones.load(Backbone(name=str(tmp_path)))


def test_a_gated_or_unreachable_model_is_not_called_missing():
    def wrapped(cause):
        error = OSError("from transformers")
        error.__cause__ = cause
        return hub.why_not(error)

    assert "HF_TOKEN" in wrapped(errors.GatedRepoError("", response=Mock()))
    assert "cannot be reached" in wrapped(errors.LocalEntryNotFoundError("")) and "not found" in wrapped(None)
