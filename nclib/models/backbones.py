"""Pretrained BERT and RoBERTa checkpoints, and a tiny untrained one that needs no download."""

import string
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer, BertConfig, BertTokenizer
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from nclib.errors import UserError
from nclib.models.encoders import NoteEncoder
from nclib.params import TINY, Backbone

MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "camembert")

# Silence transformers' table of missing weights: `load` handles a missing head, and refuses any other gap.
transformers_logging.set_verbosity_error()
transformers_logging.disable_progress_bar()


def _is_cached(name: str) -> bool:
    """Return whether the hub can go unasked. Without a network, asking means minutes of retries."""
    needed = ("config.json", "tokenizer.json", "model.safetensors")
    cached = (isinstance(try_to_load_from_cache(name, file), str) for file in needed)
    return not Path(name).is_dir() and all(cached)


def load_tokenizer(backbone: Backbone) -> Any:
    if backbone.name != TINY:
        tokenizer = AutoTokenizer.from_pretrained(backbone.name, local_files_only=_is_cached(backbone.name))
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers makes of missing files
            raise UserError(f"backbone.name: {backbone.name} has no tokenizer files")
        return tokenizer
    letters = string.ascii_lowercase
    pieces = [*letters, *string.digits, *(first + second for first in letters for second in letters)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "yes", *string.punctuation, *pieces]
    tokens += ["##" + piece for piece in pieces]
    return BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def load_config(backbone: Backbone) -> Any:
    """Return the backbone's configuration under our params, or refuse a backbone that cannot be used."""
    if backbone.name == TINY:
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = BertConfig(vocab_size=len(load_tokenizer(backbone)), **sizes)
    else:
        config = _published_config(backbone.name)
    if (backbone.layers or 0) > config.num_hidden_layers:
        raise UserError(f"backbone.layers: {backbone.name} has only {config.num_hidden_layers} layers")
    config.num_hidden_layers = backbone.layers or config.num_hidden_layers
    config.hidden_dropout_prob = backbone.dropout
    config.attention_probs_dropout_prob = backbone.attention_dropout
    return config


def _published_config(name: str) -> Any:
    try:
        config = AutoConfig.from_pretrained(name, local_files_only=_is_cached(name))
    except (OSError, ValueError, HFValidationError):
        raise UserError(f"backbone.name: {name} is no model folder and was not found on the hub") from None
    if config.model_type not in MODEL_TYPES:
        raise UserError(f"backbone.name: {name} is a {config.model_type} model, not a BERT or RoBERTa")
    try:
        if not (Path(name) / "model.safetensors.index.json").exists():
            cached_file(name, "model.safetensors", local_files_only=_is_cached(name))
    except OSError:
        problem = "has no model.safetensors, and pickles are not loaded"
        raise UserError(f"backbone.name: {name} {problem}") from None
    return config


def load(backbone: Backbone) -> tuple[NoteEncoder, bool]:
    """Return the encoder at its published length, and whether it came with a trained masked-token head."""
    config = load_config(backbone)
    encoder = NoteEncoder(config, load_tokenizer(backbone), backbone.attention)
    if backbone.name == TINY:
        return encoder, False
    options = {"config": config, "use_safetensors": True, "local_files_only": _is_cached(backbone.name)}
    stock, report = AutoModelForMaskedLM.from_pretrained(backbone.name, output_loading_info=True, **options)
    missing = sorted(report["missing_keys"])
    if gaps := [key for key in missing if key.startswith(stock.base_model_prefix)]:
        raise UserError(f"backbone.name: {backbone.name} has no weights for {gaps[0]}")
    encoder.lm.load_state_dict(stock.state_dict())
    return encoder, not missing
