"""Pretrained masked language models, and a tiny untrained one that needs no download."""

import logging
import pickle
import string
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import normalizers

from nclib.errors import UserError
from nclib.models import fast, hub
from nclib.models.encoders import NoteEncoder
from nclib.settings import TINY, Backbone

log = logging.getLogger(__name__)

_SAFE_WEIGHTS = ("model.safetensors", "model.safetensors.index.json")
_WEIGHTS = (*_SAFE_WEIGHTS, "pytorch_model.bin", "pytorch_model.bin.index.json")
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "merges.txt")
_CASED_FROM = 0.01  # the fraction of a vocabulary's words that have a capital. BERT's cased one has 0.3.
# What the families call the same settings.
_DROPOUTS = ("hidden_dropout_prob", "hidden_dropout", "dropout", "embedding_dropout", "mlp_dropout")
_ATTENTION_DROPOUTS = ("attention_probs_dropout_prob", "attention_dropout")
_LISTS_BY_LAYER = ("layer_types", "attention_window")


@cache
def _transformers() -> Any:
    """Import transformers, which takes seconds that a bare model does not need to spend."""
    import transformers

    # Silence its table of missing weights: `load` handles a missing head, and refuses any other gap.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


@cache
def _located(name: str) -> str:
    """Return what transformers knows a backbone by. pyproject.toml lists those that ship with the package."""
    shipped = entry_points(group="nclib.backbones")
    return str(shipped[name].load()()) if name in shipped.names else name


def _source(name: str) -> dict[str, bool]:
    """Return the option that leaves the hub unasked if it can be. With no network, asking takes minutes."""
    from huggingface_hub import try_to_load_from_cache  # slow, and a bare model needs none of it

    def has(*files: str) -> bool:
        return any(isinstance(try_to_load_from_cache(name, file), str) for file in files)

    needed = ["config.json"], _VOCABULARIES, ["model.safetensors", "pytorch_model.bin"]
    return {"local_files_only": not Path(name).is_dir() and all(has(*files) for files in needed)}


def _refusal(name: str, problem: str, cause: Exception | None = None) -> UserError:
    reason = f" ({' '.join(str(cause).split())[:200] or type(cause).__name__})" if cause else ""
    return UserError(f"backbone.name: {name} {problem}{reason}")


def load_tokenizer(backbone: Backbone) -> Any:
    """Return the backbone's tokenizer, which puts text in lower case only as `backbone.lowercase` says."""
    tokenizer = _tiny_tokenizer() if backbone.name == TINY else _published_tokenizer(_located(backbone.name))
    lowercase = backbone.lowercase
    if lowercase is None:  # without a tokenizer_config.json, BERT's tokenizer lowers any vocabulary's text
        lowercase = _lowers(tokenizer) and not _is_cased(tokenizer)
    if lowercase == _lowers(tokenizer):
        return tokenizer
    backend = tokenizer.backend_tokenizer
    if isinstance(backend.normalizer, normalizers.BertNormalizer):
        backend.normalizer.lowercase = lowercase
    elif lowercase:
        backend.normalizer = normalizers.Sequence(
            [*filter(None, [backend.normalizer]), normalizers.Lowercase()]
        )
    elif isinstance(backend.normalizer, normalizers.Sequence):
        steps: Any = backend.normalizer
        backend.normalizer = normalizers.Sequence(
            [s for s in steps if not isinstance(s, normalizers.Lowercase)]
        )
    else:
        backend.normalizer = None
    # A family's own class would build its normalizer anew at every load. This one keeps what is stored.
    return _transformers().PreTrainedTokenizerFast(tokenizer_object=backend, **tokenizer.special_tokens_map)


def _lowers(tokenizer: Any) -> bool:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer is not None and "a" in normalizer.normalize_str("A")


def _is_cased(tokenizer: Any) -> bool:
    pieces = tokenizer.backend_tokenizer.decode_batch([[number] for number in range(len(tokenizer))])
    words = [piece for piece in pieces if piece.strip("# ").isalpha()]
    return sum(word != word.lower() for word in words) > _CASED_FROM * len(words)


def _tiny_tokenizer() -> Any:
    letters = string.ascii_lowercase
    pieces = [*letters, *string.digits, *(first + second for first in letters for second in letters)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "yes", *string.punctuation, *pieces]
    tokens += ["##" + piece for piece in pieces]
    return _transformers().BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def _published_tokenizer(name: str) -> Any:
    try:
        tokenizer = _transformers().AutoTokenizer.from_pretrained(
            name, trust_remote_code=False, **_source(name)
        )
    except OSError:
        raise
    except Exception as error:  # the tokenizers library raises no narrower kind
        raise _refusal(name, "has a tokenizer that cannot be read", error) from None
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers makes of missing files
        raise _refusal(name, "has no tokenizer files")
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise _refusal(name, "has no fast tokenizer, which evidence needs for its offsets")
    for role in ("cls", "sep", "mask"):
        if getattr(tokenizer, f"{role}_token") is None:
            raise _refusal(name, f"has a tokenizer with no {role}_token")
    return tokenizer


def load_config(backbone: Backbone) -> Any:
    """Return the backbone's configuration under our params, or refuse a backbone that cannot be used."""
    if backbone.name == TINY:
        sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = _transformers().BertConfig(vocab_size=len(_tiny_tokenizer()), **sizes)
    else:
        config = _published_config(_located(backbone.name))
    if (backbone.layers or 0) > config.num_hidden_layers:
        raise UserError(f"backbone.layers: {backbone.name} has only {config.num_hidden_layers} layers")
    if backbone.layers:
        config.num_hidden_layers = backbone.layers
        for key in _LISTS_BY_LAYER:
            if isinstance(getattr(config, key, None), list):
                setattr(config, key, getattr(config, key)[: backbone.layers])
    for keys, rate in ((_DROPOUTS, backbone.dropout), (_ATTENTION_DROPOUTS, backbone.attention_dropout)):
        config.update({key: rate for key in keys if hasattr(config, key)})
    if getattr(config, "max_relative_positions", 1) < 1:  # or DeBERTa's distances would change in a stretch
        config.max_relative_positions = config.max_position_embeddings
    config.max_position_embeddings = getattr(config, "max_position_embeddings", 512)
    return config


def _published_config(name: str) -> Any:
    transformers = _transformers()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False, **_source(name))
    except Exception as error:  # each version of the hub's client has kinds of its own
        if not Path(name, "config.json").exists() and isinstance(error, OSError | ValueError):
            raise _refusal(name, hub.why_not(error)) from None
        raise _refusal(name, "has a config.json that transformers cannot use", error) from None
    if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
        raise _refusal(name, f"is a {config.model_type} model, not an encoder with a masked-token head")
    _weights_file(name)
    if not fast.reads_packs(config):
        _warn_once(
            f"backbone.name: a {config.model_type} model runs through stock transformers, which is slower "
            "than the packed path of BERT, RoBERTa, ModernBERT, Longformer and BigBird"
        )
    return config


@cache
def _warn_once(line: str) -> None:
    log.warning(line)


def _weights_file(name: str) -> str:
    """Return the name of the file that holds or lists the weights, and download it if need be."""
    for file in _WEIGHTS:
        try:
            if _transformers().utils.cached_file(name, file, **_source(name)):
                return file
        except OSError:
            continue
    raise _refusal(name, "has neither model.safetensors nor pytorch_model.bin")


def pattern(backbone: Backbone, config: Any) -> str:
    """Return how the backbone attends: as the params say, or in its family's own way."""
    return backbone.attention if config.model_type in fast.BERTS else config.model_type


def load(backbone: Backbone) -> tuple[NoteEncoder, bool]:
    """Return the encoder at its published length, and whether it came with a trained masked-token head."""
    config = load_config(backbone)
    name = _located(backbone.name)
    encoder = NoteEncoder(config, load_tokenizer(backbone), pattern(backbone, config))
    if name == TINY:
        return encoder, False
    if len(encoder.tokenizer) > config.vocab_size:
        raise _refusal(name, f"has {len(encoder.tokenizer):,} tokens, but embeds only {config.vocab_size:,}")
    stock, missing = _published_model(name, config)
    if gaps := [key for key in missing if key.startswith(stock.base_model_prefix)]:
        raise _refusal(name, f"has no weights for {gaps[0]}")
    encoder.lm.load_state_dict(stock.state_dict())
    if not fast.reads_packs(config):
        _try_out(encoder, name)
    return encoder, not missing


def _published_model(name: str, config: Any) -> tuple[Any, list[str]]:
    """Return the stock model, and the weights that its file lacks. No pooler is used, so none is missed."""
    file = _weights_file(name)
    # Left to choose the format, transformers would ask the hub to convert a pickle.
    options = {"use_safetensors": file in _SAFE_WEIGHTS, "weights_only": True, **_source(name)}
    try:
        stock, report = _transformers().AutoModelForMaskedLM.from_pretrained(
            name, config=config, output_loading_info=True, **options
        )
    except pickle.UnpicklingError:
        problem = "is damaged, or holds more than weights and could run code, so it was not loaded"
        raise _refusal(name, f"has a {file} that {problem}") from None
    except Exception as error:  # a damaged file raises whatever its reader meets first
        raise _refusal(name, f"has a {file} that cannot be loaded", error) from None
    return stock, sorted(key for key in report["missing_keys"] if ".pooler." not in key)


@torch.no_grad()
def _try_out(encoder: NoteEncoder, name: str) -> None:
    """Refuse a stock model that does not turn token ids into a state and logits for each token."""
    note = encoder.eval().tokenize("a " * 30)
    try:
        states = encoder(encoder.pack([note]))
        theirs = encoder.lm(input_ids=torch.from_numpy(note.ids)[None]).logits[0]
        np.testing.assert_equal(states.shape, (len(note), encoder.width))
        torch.testing.assert_close(encoder.vocabulary_logits(states), theirs, atol=1e-3, rtol=1e-3)
    except Exception as error:
        raise _refusal(name, "does not run as a plain masked language model", error) from None
    encoder.train()
