"""A stored BERT or RoBERTa without transformers, which takes longer to import than a note takes to code.

`layers.run` needs only torch's modules under the stock names, and the `tokenizers` library does the rest.
"""

from collections import OrderedDict
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

from nclib.models.fast import BERTS


class Config(SimpleNamespace):
    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def can_build(config: dict[str, Any]) -> bool:
    return config["model_type"] in BERTS and config["hidden_act"] == "gelu" and config["tie_word_embeddings"]


class _Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Draw nothing, since stored weights follow."""


class _Parts(nn.Module):
    def __init__(self, /, **parts: nn.Module | nn.Parameter) -> None:
        super().__init__()
        for name, part in parts.items():
            setattr(self, name, part)


class _Embeddings(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()

        def table(rows: int, padding: int | None = None) -> nn.Embedding:
            return nn.Embedding.from_pretrained(torch.empty(rows, config.hidden_size), False, padding)

        reserved = None if config.model_type == "bert" else config.pad_token_id
        self.word_embeddings = table(config.vocab_size, config.pad_token_id)
        self.position_embeddings = table(config.max_position_embeddings, reserved)
        self.token_type_embeddings = table(config.type_vocab_size)
        self.LayerNorm = _norm(config)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(
        self,
        token_type_ids: Tensor,
        position_ids: Tensor,
        input_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
    ) -> Tensor:
        words = self.word_embeddings(input_ids) if inputs_embeds is None else inputs_embeds
        words = words + self.token_type_embeddings(token_type_ids)
        return self.dropout(self.LayerNorm(words + self.position_embeddings(position_ids)))


def _norm(config: Config) -> nn.LayerNorm:
    return nn.LayerNorm(config.hidden_size, config.layer_norm_eps)


def _layer(config: Config) -> nn.Module:
    width = config.hidden_size
    inner = config.intermediate_size

    def output(inputs: int) -> nn.Module:
        dropout = nn.Dropout(config.hidden_dropout_prob)
        return _Parts(dense=_Linear(inputs, width), LayerNorm=_norm(config), dropout=dropout)

    projections = {name: _Linear(width, width) for name in ("query", "key", "value")}
    attention = _Parts(**projections, dropout=nn.Dropout(config.attention_probs_dropout_prob))
    attention.num_attention_heads = config.num_attention_heads
    return _Parts(
        attention=_Parts(self=attention, output=output(width)),
        intermediate=nn.Sequential(OrderedDict(dense=_Linear(width, inner), activation=nn.GELU())),
        output=output(inner),
    )


class Model(nn.Module):
    """The modules of a stock masked language model, under its names. Its weights must be loaded."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        width = config.hidden_size
        layers = nn.ModuleList(_layer(config) for _ in range(config.num_hidden_layers))
        embeddings = _Embeddings(config)
        decoder = _Linear(width, config.vocab_size)
        decoder.weight = embeddings.word_embeddings.weight
        body = _Parts(embeddings=embeddings, encoder=_Parts(layer=layers))
        dense = _Linear(width, width)
        if config.model_type == "bert":
            transform = nn.Sequential(OrderedDict(dense=dense, activation=nn.GELU(), LayerNorm=_norm(config)))
            self.bert = body
            self.cls = _Parts(predictions=_Parts(bias=decoder.bias, transform=transform, decoder=decoder))
        else:
            self.roberta = body
            self.lm_head = _Parts(bias=decoder.bias, dense=dense, layer_norm=_norm(config), decoder=decoder)

    @property
    def base_model(self) -> Any:
        return self.bert if self.config.model_type == "bert" else self.roberta

    @property
    def device(self) -> torch.device:
        return self.base_model.embeddings.word_embeddings.weight.device

    def get_input_embeddings(self) -> nn.Module:
        return self.base_model.embeddings.word_embeddings

    def get_output_embeddings(self) -> nn.Module:
        return self.get_submodule("cls.predictions.decoder" if hasattr(self, "cls") else "lm_head.decoder")
