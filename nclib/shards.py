"""The notes table as memory-mapped token shards."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import datasets
import numpy as np
import pandas as pd

from nclib import cohort
from nclib.encoders import NoteEncoder
from nclib.errors import UserError
from nclib.packing import Tokens

datasets.disable_progress_bars()


def write(tables: Path, tokenizer: Any, folder: Path) -> None:
    """Tokenize every note to its end; each stage cuts to its own length."""
    splits = cohort.read(tables, "splits").set_index("patient_id")["split"].to_dict()
    if cohort.read(tables, "notes", ["note_id"]).empty:
        raise UserError("data.path: the source has codes but no notes")

    def tokenize(notes: dict[str, list]) -> dict[str, list]:
        ids = tokenizer(
            notes["text"], add_special_tokens=False, split_special_tokens=True, verbose=False
        ).input_ids
        return {
            "input_ids": [np.array(note, np.int32) for note in ids],
            "length": [len(note) for note in ids],
            "split": [splits[patient] for patient in notes["patient_id"]],
        }

    shutil.rmtree(folder / "shards", ignore_errors=True)
    # By default `datasets` would keep a copy of the text in the user's home folder.
    with TemporaryDirectory(dir=folder) as cache:
        notes = datasets.Dataset.from_parquet(str(tables / "notes.parquet"), cache_dir=cache)
        tokens = notes.map(tokenize, batched=True, remove_columns=["text"], new_fingerprint="tokens")
        tokens.save_to_disk(folder / "shards")


class Shards:
    """`index` has a row a note, without text; its row labels are what `words` and `Notes` take."""

    def __init__(self, dataset: Any) -> None:
        self._ids = dataset.select_columns("input_ids").with_format("numpy")
        self.index: pd.DataFrame = dataset.remove_columns("input_ids").to_pandas()

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(datasets.load_from_disk(str(folder / "shards")))

    def words(self, row: int) -> np.ndarray:
        return self._ids[int(row)]["input_ids"]

    def rows(self, split: str) -> np.ndarray:
        return self.index.index[(self.index["split"] == split) & (self.index["length"] > 0)].to_numpy()


class Notes(Sequence[Tokens]):
    """Some rows of the shards, cut to what an encoder reads, fetched on demand."""

    def __init__(self, shards: Shards, rows: Sequence[int] | np.ndarray, encoder: NoteEncoder) -> None:
        self.shards, self.rows, self.encoder = shards, rows, encoder

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Tokens:  # type: ignore[override]
        return self.encoder.frame(self.shards.words(self.rows[index]))
