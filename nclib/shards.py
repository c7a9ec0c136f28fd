"""The notes table as memory-mapped token shards."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import datasets
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from nclib import cohort
from nclib.encoders import NoteEncoder
from nclib.errors import UserError
from nclib.packing import Tokens

FEATURES = datasets.Features(
    {
        name: datasets.Value("string")
        for name in ("note_id", "patient_id", "encounter_id", "category", "split")
    }
    | {"summary": datasets.Value("bool"), "length": datasets.Value("int64")}
    | {"input_ids": datasets.List(datasets.Value("int32"))}
)

datasets.disable_progress_bars()


def write(tables: Path, tokenizer: Any, folder: Path) -> None:
    """Tokenize every note to its end; each stage cuts to its own length."""
    splits = cohort.read(tables, "splits").set_index("patient_id")["split"].to_dict()
    if cohort.read(tables, "notes", ["note_id"]).empty:
        raise UserError("data.path: the source has codes but no notes")

    # Read here, since `datasets` would take the path for a pattern and keep a copy of the text in its cache.
    def tokenized() -> Iterator[dict[str, Any]]:
        for batch in pq.ParquetFile(tables / "notes.parquet").iter_batches(1000):
            notes = batch.to_pylist()
            texts = [note.pop("text") for note in notes]
            encoded = tokenizer(texts, add_special_tokens=False, split_special_tokens=True, verbose=False)
            for note, ids in zip(notes, encoded.input_ids, strict=True):
                yield note | {"input_ids": ids, "length": len(ids), "split": splits[note["patient_id"]]}

    shutil.rmtree(folder / "shards", ignore_errors=True)
    with TemporaryDirectory(dir=folder) as cache:
        datasets.Dataset.from_generator(tokenized, FEATURES, cache_dir=cache).save_to_disk(folder / "shards")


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
