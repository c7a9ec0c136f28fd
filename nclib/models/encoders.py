"""The two encoders: stock transformers models that read packs."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from nclib import settings
from nclib.data import sequences
from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.models import devices, fast, own_code
from nclib.models.fast import bare
from nclib.models.fast.stored_tokenizer import AS_PLAIN_TEXT as AS_PLAIN_TEXT
from nclib.models.packing import Pack, pack

_POSITIONS = ".position_embeddings"


def _language_model(config: Any) -> Any:
    if isinstance(config, bare.Config):
        return bare.Model(config)
    from transformers import AutoModelForMaskedLM  # it takes seconds, which a bare model spares

    return AutoModelForMaskedLM.from_config(config, dtype=torch.float32)


class Encoder(nn.Module):
    """A masked language model. It gives what the stock model gives, by the faster paths of `fast`."""

    own_code: dict[str, Any] | None = None  # set for a subclass that a profile names as FILE:CLASS
    mask_id: int
    ordinary_ids: np.ndarray  # what a masked token may be swapped for

    def __init__(self, config: Any, pattern: str) -> None:
        super().__init__()
        self.lm = _language_model(copy.deepcopy(config))
        self.pattern = pattern
        self.width: int = config.hidden_size
        self.compute: settings.Compute = settings.DefaultCompute()  # `devices.place` sets these two
        self.is_compiled = False

    @classmethod
    def build(cls, spec: dict[str, Any] | None, *arguments: Any) -> Self:
        """Call this class or, with a `spec`, the user's subclass of it, which then remembers its code."""
        if spec is None:
            return cls(*arguments)
        encoder = own_code.build(spec, *arguments)
        if not isinstance(encoder, cls):
            raise UserError(f"{spec['code']} must be a subclass of {__name__}.{cls.__name__}")
        encoder.own_code = spec
        return encoder

    @property
    def device(self) -> torch.device:
        return self.lm.device

    def pack(self, batch: Sequence[Tokens]) -> Pack:
        return pack(batch)

    def forward(self, batch: Pack, rows: np.ndarray | None = None) -> Tensor:
        """Return the last states, [tokens, width], or only those at `rows`, [*rows.shape, width] (faster)."""
        with devices.mixed_precision(self.compute, self.device):
            return fast.states(self, batch, rows).float()

    def vocabulary_logits(self, hidden: Tensor) -> Tensor:
        """Turn [..., width] states into [..., vocabulary] logits."""
        with devices.mixed_precision(self.compute, self.device):
            return fast.logits(self, hidden).float()

    def masked_token_loss(self, hidden: Tensor, labels: np.ndarray) -> Tensor:
        """Return the summed cross-entropy of [positions, width] states against [positions] labels."""
        with devices.mixed_precision(self.compute, self.device):
            return fast.cross_entropy(self, hidden, self._upload(labels).long())

    def _upload(self, array: np.ndarray) -> Tensor:
        return devices.upload(array, self.device)

    def embedding_inputs(self, batch: Pack) -> dict[str, Tensor]:
        """Return the arguments of the stock embedding layer, each of shape [tokens, ...]."""
        raise NotImplementedError


def day_sinusoids(days: Tensor, width: int) -> Tensor:
    """Encode [tokens] days as [tokens, width]: sines in even columns, cosines in odd ones."""
    angles = days[:, None] / 10_000 ** (torch.arange(0, width, 2, device=days.device) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class CodeEncoder(Encoder):
    """RoBERTa over codes, which knows when each was billed but not their order."""

    def __init__(self, config: Any, vocabulary: sequences.Vocabulary) -> None:
        super().__init__(config, "dense")
        self.vocabulary = vocabulary
        # How the histories that it trained on were prepared, so that a new patient's can be the same.
        self.max_length: int | None = None
        self.extra_columns: list[str] = []
        self.icd9_mapping = sequences.Icd9Mapping(is_guess=True)
        self.mask_id = sequences.MASK
        self.ordinary_ids = np.arange(len(sequences.SPECIALS), len(vocabulary))
        self.lm.base_model.embeddings.position_embeddings.weight.requires_grad_(False).zero_()
        if getattr(config, "ancestors", False):
            prefixes = vocabulary.prefixes()
            self.register_buffer("prefixes", torch.from_numpy(prefixes), persistent=False)
            self.lm.prefix_embeddings = nn.Embedding(prefixes.max() + 1, self.width, padding_idx=0)
            nn.init.normal_(self.lm.prefix_embeddings.weight[1:], std=config.initializer_range / 2)
        self.from_names = hasattr(config, "name_width")
        if self.from_names:
            self._add_names(config.name_width)

    def _add_names(self, width: int) -> None:
        """Have a code's embedding start as its title's vector: all that is added to that starts at zero."""
        self.lm.register_buffer("name_vectors", torch.zeros(len(self.vocabulary.tokens), width).half())
        self.lm.name_map = nn.Linear(width, self.width, bias=False)
        nn.init.orthogonal_(self.lm.name_map.weight)
        nn.init.zeros_(self.lm.get_input_embeddings().weight[len(sequences.SPECIALS) :])
        if hasattr(self, "prefixes"):
            nn.init.zeros_(self.lm.prefix_embeddings.weight)

    @classmethod
    def fresh(
        cls, vocabulary: sequences.Vocabulary, size: settings.CodeEncoder, names: Tensor | None = None
    ) -> Self:
        """Return an untrained encoder. `names` are unit vectors of the titles, [codes + others, width]."""
        from transformers import RobertaConfig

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
        if not size.time_embedding:
            config.time_embedding = False
        if size.ancestors:
            config.ancestors = True
        if names is not None:
            config.name_width = names.shape[1]
            config.tie_word_embeddings = False  # tied to parts that start at zero, it would learn only counts
        encoder = cls.build(size.own("encoder"), config, vocabulary)
        if names is not None:
            encoder.lm.name_vectors[len(sequences.SPECIALS) :] = names
        encoder.max_length = size.max_length
        return encoder

    def embedding_inputs(self, batch: Pack) -> dict[str, Tensor]:
        ids = self._upload(batch.ids)
        codes, types = self._code_embeddings(ids), self._upload(batch.current)
        if hasattr(self, "prefixes"):
            codes = codes + self.lm.prefix_embeddings(self.get_buffer("prefixes")[ids]).sum(1)
        if getattr(self.lm.config, "time_embedding", True):
            # At amplitude 1 the sinusoids would be 35 times the size of a fresh code embedding and drown it.
            time = day_sinusoids(self._upload(batch.days), self.width)
            codes = codes + time * self.lm.config.initializer_range
        return {"inputs_embeds": codes, "token_type_ids": types, "position_ids": torch.zeros_like(ids)}

    def _code_embeddings(self, ids: Tensor) -> Tensor:
        own = self.lm.get_input_embeddings()
        if not self.from_names:
            return own(ids)
        has_own = ids < own.num_embeddings
        names = self.lm.name_vectors[ids].float()
        size = self.lm.config.initializer_range * names.shape[1] ** 0.5  # that of a fresh embedding
        return size * self.lm.name_map(names) + own(ids.where(has_own, 0)) * has_own[:, None]


class NoteEncoder(Encoder):
    def __init__(self, config: Any, tokenizer: Any, pattern: str) -> None:
        super().__init__(config, pattern)
        self.tokenizer = tokenizer
        self.mask_id = tokenizer.mask_token_id
        self.ordinary_ids = np.setdiff1d(np.arange(len(tokenizer)), tokenizer.all_special_ids)
        tables = (part for name, part in self.lm.named_modules() if name.endswith(_POSITIONS))
        padding = getattr(next(tables, None), "padding_idx", None)
        # RoBERTa and its kin keep the first rows of their position table for padding.
        self.first_position: int = 0 if padding is None else padding + 1
        self.max_length: int = config.max_position_embeddings - self.first_position

    def embedding_inputs(self, batch: Pack) -> dict[str, Tensor]:
        ids, positions = self._upload(batch.ids), self._upload(batch.positions + self.first_position)
        return {"input_ids": ids, "token_type_ids": torch.zeros_like(ids), "position_ids": positions}

    def token_ids(self, text: str) -> list[int]:
        return self.tokenizer(text, **AS_PLAIN_TEXT).input_ids

    def frame(self, word_ids: Sequence[int] | np.ndarray, max_length: int | None = None) -> Tokens:
        """Return CLS, as many of the token ids as fit, and SEP."""
        room = min(max_length or self.max_length, self.max_length) - 2
        kept = np.asarray(word_ids[:room], int)
        return Tokens(np.r_[self.tokenizer.cls_token_id, kept, self.tokenizer.sep_token_id])

    def windows(self, word_ids: Sequence[int]) -> list[Tokens]:
        """Frame all of a note's token ids, in consecutive windows of the length that this model reads."""
        room = self.max_length - 2
        return [self.frame(word_ids[start : start + room]) for start in range(0, len(word_ids), room)]

    def tokenize(self, text: str, max_length: int | None = None) -> Tokens:
        return self.frame(self.token_ids(text), max_length)

    def as_own(self, spec: dict[str, Any] | None) -> "NoteEncoder":
        """Return the user's subclass with this one's weights, or with no `spec` this one itself."""
        if spec is None:
            return self
        own = NoteEncoder.build(spec, self.lm.config, self.tokenizer, self.pattern)
        own.load_state_dict(self.state_dict(), strict=False)
        return own

    def stretched(self, max_length: int) -> "NoteEncoder":
        """Return a copy that reads `max_length` tokens: its position table, if any, repeats this one's."""
        config = copy.deepcopy(self.lm.config)
        config.max_position_embeddings = self.first_position + max_length
        longer = NoteEncoder.build(self.own_code, config, self.tokenizer, self.pattern)
        weights, learned = self.state_dict(), dict(self.named_parameters())
        for name, fresh in longer.state_dict().items():
            if fresh.shape == weights[name].shape:
                continue
            if name.endswith(f"{_POSITIONS}.weight"):
                reserved = len(fresh) - max_length
                rows = torch.cat(
                    [torch.arange(reserved), reserved + torch.arange(max_length) % self.max_length]
                )
                weights[name] = weights[name][rows]
            elif name in learned and learned[name].requires_grad:
                problem = (
                    f"{name} depends on the length, so this backbone reads only {self.max_length} tokens"
                )
                raise UserError(f"note_lm.max_length, contrastive_8k.max_length: {problem}")
            else:  # a table that is computed, such as sinusoids
                weights[name] = fresh
        longer.load_state_dict(weights)
        longer.compute, longer.is_compiled = self.compute, self.is_compiled
        return longer.to(self.device).train(self.training)
