"""Many texts to token ids, several times faster than a tokenizer alone and with the same result.

BERT's and RoBERTa's tokenizers never look across a space, and clinical text repeats its words. So each
distinct word is tokenized once, and Arrow puts the notes together again.
"""

from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

_MARK = "\n"  # put before each space, to cut there and keep the space. A cleaned text has none of its own.
_KEPT_WORDS = 1_000_000  # between batches. The first to come are the commonest; the rest are done again.
_PROBE = "Dr. O'Neil's 2 pts: (BP 120/80) - naïve, <mask> [SEP] 5µg \u0301x \x1f \u200b 病 'd ." + " ab" * 3


class BatchTokenizer:
    """A fast tokenizer that threads may share. It reads a special token's name as ordinary text."""

    def __init__(self, tokenizer: Any) -> None:
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True
        self._kept = pa.array([], pa.string()), pa.array([], pa.list_(pa.int32()))  # words, and their ids
        # A cleaned text has no run of spaces, so ModernBERT's tokens for those never match.
        added = [t for t in self._backend.get_added_tokens_decoder().values() if "  " not in t.content]
        probe = pa.array([_PROBE])
        self.by_word = (
            type(self._backend.pre_tokenizer).__name__ in ("BertPreTokenizer", "ByteLevel")
            and getattr(self._backend.pre_tokenizer, "use_regex", True)
            and all(t.special or not (" " in t.content or t.lstrip or t.rstrip) for t in added)
            and self._word_by_word(probe).equals(self._text_by_text(probe))
        )

    def __call__(self, texts: pa.Array) -> pa.ListArray:
        """Turn texts that `cohort.clean` has cleaned into lists of int32 ids, without special tokens."""
        return self._word_by_word(texts) if self.by_word else self._text_by_text(texts)

    def _text_by_text(self, texts: pa.Array) -> pa.ListArray:
        ids: list[list[int]] = []
        for start in range(0, len(texts), 20_000):  # an encoding is far larger than its ids
            some = texts[start : start + 20_000].to_pylist()
            ids += [each.ids for each in self._backend.encode_batch_fast(some, add_special_tokens=False)]
        ends = np.cumsum([0, *map(len, ids)], dtype=np.int32)
        return pa.ListArray.from_arrays(ends, np.fromiter(chain.from_iterable(ids), np.int32, ends[-1]))

    def _word_by_word(self, texts: pa.Array) -> pa.ListArray:
        words = pc.split_pattern(pc.replace_substring(texts, " ", _MARK + " "), _MARK)  # "a b" -> "a", " b"
        distinct = words.values.dictionary_encode()
        tokens = self._remembered(distinct.dictionary).take(distinct.indices)  # a list for each word
        return pa.ListArray.from_arrays(tokens.offsets.take(words.offsets), tokens.values)

    def _remembered(self, words: pa.Array) -> pa.ListArray:
        kept, kept_ids = self._kept  # one tuple, so that a thread never sees half of an update
        place = pc.index_in(kept, words).fill_null(-1).to_numpy()  # this way round hashes the shorter array
        rows = np.full(len(words), -1)
        rows[place[place >= 0]] = np.flatnonzero(place >= 0)
        new = words.filter(rows < 0)
        rows[rows < 0] = len(kept) + np.arange(len(new))
        ids = pa.concat_arrays([kept_ids, self._text_by_text(new)])
        if len(kept) < _KEPT_WORDS:
            self._kept = pa.concat_arrays([kept, new]), ids
        return ids.take(rows)
