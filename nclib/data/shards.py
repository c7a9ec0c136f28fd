"""The notes table as memory-mapped token shards: an Arrow file that `datasets` opens."""

import logging
import shutil
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nclib.data import cohort
from nclib.data.tokenizing import BatchTokenizer
from nclib.data.tokens import Tokens
from nclib.system import parallel
from nclib.system.logs import COUNT

log = logging.getLogger(__name__)

_BATCH_BYTES = 16_000_000  # of text. A larger batch repeats more of its words, and takes more memory.
_BATCHES_AT_ONCE = 6  # and within each, the tokenizer uses every core
_FILE = "data-00000-of-00001.arrow"
_TEXT_COLUMNS = ("note_id", "patient_id", "encounter_id", "category", "split")
FEATURES = datasets.Features(
    {name: datasets.Value("string") for name in _TEXT_COLUMNS}
    | {"summary": datasets.Value("bool"), "length": datasets.Value("int64")}
    | {"input_ids": datasets.List(datasets.Value("int32"))}
)


def write(tables: str | Path, tokenizer: Any, folder: str | Path) -> None:
    """Write every note's token ids, uncut, since each encoder cuts notes to its own length."""
    tables = Path(tables)
    shards = Path(folder, "shards")
    shutil.rmtree(shards, ignore_errors=True)
    shards.mkdir(parents=True)
    with cohort.open_table(tables, "notes") as file:
        total = file.metadata.num_rows
        done = 0
    with pa.ipc.new_stream(str(shards / _FILE), FEATURES.arrow_schema) as stream:
        if not total:
            stream.write_batch(pa.RecordBatch.from_pylist([], FEATURES.arrow_schema))
        for batch in _tokenized(tables, BatchTokenizer(tokenizer)):
            stream.write_batch(batch)
            done += len(batch)
            log.log(logging.INFO if done == total else COUNT, f"tokenized {done:,} of {total:,} notes")


def _batches(tables: Path) -> Iterator[pa.RecordBatch]:
    held: list[pa.RecordBatch] = []
    with cohort.open_table(tables, "notes") as file:
        for batch in file.iter_batches(256, use_threads=False):
            held.append(batch)
            if sum(each.nbytes for each in held) > _BATCH_BYTES:
                yield pa.concat_batches(held)
                held = []
    if held:
        yield pa.concat_batches(held)


def _tokenized(tables: Path, tokenizer: BatchTokenizer) -> Iterator[pa.RecordBatch]:
    """Yield the tokenized notes in the table's order, with only a few batches in memory."""
    with cohort.open_table(tables, "splits") as file:
        splits = file.read()

    def tokenize(notes: pa.RecordBatch) -> pa.RecordBatch:
        ids = tokenizer(cohort.on_one_line(notes["text"]))
        split = splits["split"].take(pc.index_in(notes["patient_id"], splits["patient_id"])).combine_chunks()
        made = {"split": split, "length": pc.list_value_length(ids), "input_ids": ids}
        columns = [made[name] if name in made else notes[name] for name in FEATURES]
        return pa.record_batch(columns, schema=FEATURES.arrow_schema)

    at_once = min(parallel.cores() + 1, _BATCHES_AT_ONCE)
    running: deque[Future] = deque()
    with ThreadPoolExecutor(at_once) as pool:
        for notes in _batches(tables):
            running.append(pool.submit(tokenize, notes))
            if len(running) == at_once:
                yield running.popleft().result()
        yield from (future.result() for future in running)


class Shards:
    """Every note's token ids. `index` has a row a note, whose labels `token_ids` and `Notes` take."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        chunks = [chunk for chunk in dataset.data.column("input_ids").chunks if len(chunk)]
        self._starts = np.cumsum([0, *map(len, chunks)]).tolist()  # each chunk's first row
        self._chunks = [(chunk.offsets.to_numpy(), chunk.values.to_numpy()) for chunk in chunks]  # no copies
        self.index: pd.DataFrame = dataset.data.table.drop_columns("input_ids").to_pandas()

    def __reduce__(self) -> tuple:
        """Pickle only the files' names, so that a spawned worker maps them and copies no tokens."""
        return type(self), (self._dataset,)

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        return cls(datasets.Dataset.from_file(str(Path(folder, "shards", _FILE).absolute())))

    def token_ids(self, row: int) -> np.ndarray:
        chunk = bisect_right(self._starts, row) - 1
        ends, ids = self._chunks[chunk]
        place = row - self._starts[chunk]
        return ids[ends[place] : ends[place + 1]].astype(np.int64)

    def rows(self, split: str) -> np.ndarray:
        return self.index.index[(self.index["split"] == split) & (self.index["length"] > 0)].to_numpy()


@dataclass(frozen=True)
class TokenIds(Sequence[np.ndarray]):
    """Some rows of the shards, uncut, fetched on demand."""

    shards: Shards
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        return self.shards.token_ids(self.rows[index])


class Framing(Protocol):
    def frame(self, token_ids: np.ndarray) -> Tokens: ...


class Notes(Sequence[Tokens]):
    """Some rows of the shards, cut to what an encoder reads, fetched on demand."""

    def __init__(self, shards: Shards, rows: Sequence[int] | np.ndarray, encoder: Framing) -> None:
        self.shards = shards
        self.rows = rows
        self.encoder = encoder

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Tokens:  # type: ignore[override]
        return self.encoder.frame(self.shards.token_ids(self.rows[index]))
