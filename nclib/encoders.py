"""The two encoders: stock transformers models that read packs."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM, RobertaConfig

from nclib import attention, params, sequences
from nclib.errors import UserError
from nclib.packing import Pack, Tokens, pack


def pick_device(compute: params.Compute) -> torch.device:
    if compute.device == "cuda" and not torch.cuda.is_available():
        raise UserError("compute.device: cuda was asked for, but torch finds no GPU")
    return torch.device("cuda" if compute.device != "cpu" and torch.cuda.is_available() else "cpu")


class Encoder(nn.Module):
    """A BERT or RoBERTa with its masked-token head."""

    mask_id: int
    ordinary_ids: np.ndarray  # what a masked token may be swapped for

    def __init__(self, config: Any, pattern: str) -> None:
        super().__init__()
        self.lm = AutoModelForMaskedLM.from_config(
            copy.deepcopy(config), attn_implementation=attention.IMPLEMENTATION, dtype=torch.float32
        )
        self.pattern = pattern
        self.width: int = config.hidden_size

    @property
    def head(self) -> nn.Module:
        return self.lm.cls if self.lm.config.model_type == "bert" else self.lm.lm_head

    def pack(self, batch: Sequence[Tokens]) -> Pack:
        return pack(batch, self.lm.device)

    def vocabulary_logits(self, hidden: Tensor) -> Tensor:
        """[positions, width] to [positions, vocabulary]. Pass only the masked positions."""
        with self._mixed_precision():
            return self.head(hidden).float()

    def _hidden(self, batch: Pack, **inputs: Tensor) -> Tensor:
        row = {name: tensor[None] for name, tensor in inputs.items()}
        with self._mixed_precision():
            output = self.lm.base_model(**row, lengths=batch.lengths, pattern=self.pattern)
        return output.last_hidden_state.squeeze(0).float()

    def _mixed_precision(self) -> torch.autocast:
        device = self.lm.device.type
        native = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.autocast(device, torch.bfloat16 if native else None, enabled=native)


def day_sinusoids(days: Tensor, width: int) -> Tensor:
    """[tokens] to [tokens, width]: sines in even columns, cosines in odd ones."""
    angles = days[:, None] / 10_000 ** (torch.arange(0, width, 2, device=days.device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class CodeEncoder(Encoder):
    """RoBERTa over ICD-10 codes, which knows when each was billed but not their order."""

    def __init__(self, config: Any, vocabulary: sequences.Vocabulary) -> None:
        super().__init__(config, "dense")
        self.vocabulary = vocabulary
        self.mask_id = sequences.MASK
        self.ordinary_ids = np.arange(len(sequences.SPECIALS), len(vocabulary))
        self.lm.base_model.embeddings.position_embeddings.weight.requires_grad_(False).zero_()

    @classmethod
    def fresh(cls, vocabulary: sequences.Vocabulary, size: params.CodeEncoder) -> Self:
        config = RobertaConfig(
            vocab_size=len(vocabulary),
            hidden_size=size.width,
            intermediate_size=4 * size.width,
            num_hidden_layers=size.layers,
            num_attention_heads=size.heads,
            hidden_dropout_prob=size.dropout,
            attention_probs_dropout_prob=size.attention_dropout,
            type_vocab_size=2,
            max_position_embeddings=2,  # unused: days take the place of positions
        )
        return cls(config, vocabulary)

    def forward(self, batch: Pack) -> Tensor:
        """[tokens, width]"""
        # At amplitude 1 the sinusoids would be 35 times the size of a fresh code embedding and drown it.
        time = day_sinusoids(batch.days, self.width) * self.lm.config.initializer_range
        codes = self.lm.get_input_embeddings()(batch.ids)
        return self._hidden(
            batch,
            inputs_embeds=codes + time,
            token_type_ids=batch.current,
            position_ids=torch.zeros_like(batch.ids),
        )


class NoteEncoder(Encoder):
    def __init__(self, config: Any, tokenizer: Any, pattern: str) -> None:
        super().__init__(config, pattern)
        self.tokenizer = tokenizer
        self.mask_id = tokenizer.mask_token_id
        self.ordinary_ids = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        # RoBERTa keeps the first rows of its position table for padding.
        self.first_position: int = 0 if config.model_type == "bert" else config.pad_token_id + 1
        self.max_length: int = config.max_position_embeddings - self.first_position

    def forward(self, batch: Pack) -> Tensor:
        """[tokens, width]"""
        return self._hidden(
            batch,
            input_ids=batch.ids,
            token_type_ids=torch.zeros_like(batch.ids),
            position_ids=batch.positions + self.first_position,
        )

    def word_ids(self, text: str) -> list[int]:
        return self.tokenizer(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        ).input_ids

    def frame(self, word_ids: Sequence[int] | np.ndarray, max_length: int | None = None) -> Tokens:
        """CLS, as many words as fit, SEP."""
        room = min(max_length or self.max_length, self.max_length) - 2
        words = np.asarray(word_ids[:room], int)
        return Tokens(np.r_[self.tokenizer.cls_token_id, words, self.tokenizer.sep_token_id])

    def tokenize(self, text: str, max_length: int | None = None) -> Tokens:
        return self.frame(self.word_ids(text), max_length)

    def stretched(self, max_length: int) -> "NoteEncoder":
        """A copy that reads `max_length` tokens: its position table repeats this one's."""
        config = copy.deepcopy(self.lm.config)
        config.max_position_embeddings = self.first_position + max_length
        rows = torch.cat(
            [
                torch.arange(self.first_position),
                self.first_position + torch.arange(max_length) % self.max_length,
            ]
        )
        table = f"{self.lm.base_model_prefix}.embeddings.position_embeddings.weight"
        weights = self.lm.state_dict()
        longer = NoteEncoder(config, self.tokenizer, self.pattern)
        longer.lm.load_state_dict(weights | {table: weights[table][rows]})
        return longer.to(self.lm.device).train(self.training)
