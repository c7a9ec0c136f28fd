"""A checkpoint's tokenizer for a bare model: it reads plain text without importing transformers."""

import json
import tempfile
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tokenizers import Tokenizer

# Tokenizer options: add no CLS or SEP, and read "[MASK]" in a note as ordinary text.
AS_PLAIN_TEXT = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}


class StoredTokenizer:
    """It answers what an encoder asks. Anything else goes to the stock tokenizer, which is then loaded."""

    def __init__(self, folder: Path) -> None:
        self._files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        self._backend = Tokenizer.from_buffer(self._files["tokenizer.json"])
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True
        names = json.loads(self._files["tokenizer_config.json"])
        self.cls_token_id, self.sep_token_id, self.mask_token_id = (
            self._backend.token_to_id(names[f"{role}_token"]) for role in ("cls", "sep", "mask")
        )
        added = self._backend.get_added_tokens_decoder()
        self.all_special_ids = [number for number, token in added.items() if token.special]

    def __len__(self) -> int:
        return self._backend.get_vocab_size()

    def __call__(self, text: str | list[str], **options: Any) -> Any:
        if options not in (AS_PLAIN_TEXT, AS_PLAIN_TEXT | {"return_offsets_mapping": True}):
            return self.stock(text, **options)
        if isinstance(text, str):
            encoded = self._backend.encode(text, add_special_tokens=False)
            return SimpleNamespace(input_ids=encoded.ids, offset_mapping=encoded.offsets)
        each = self._backend.encode_batch(text, add_special_tokens=False)
        offsets = {"offset_mapping": [one.offsets for one in each]} if options != AS_PLAIN_TEXT else {}
        return SimpleNamespace(input_ids=[one.ids for one in each], **offsets)

    def save_pretrained(self, folder: str | Path) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, content in self._files.items():
            Path(folder, name).write_bytes(content)

    @cached_property
    def stock(self) -> Any:
        from transformers import AutoTokenizer  # it takes seconds, which a bare model spares

        with tempfile.TemporaryDirectory() as folder:  # the checkpoint may have been replaced by now
            self.save_pretrained(folder)
            return AutoTokenizer.from_pretrained(folder)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "stock":
            raise AttributeError(name)
        return getattr(self.stock, name)
