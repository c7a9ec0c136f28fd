"""Notes, codes and patients as vectors: `nclib.NoteContrast`, and `notecontrast embed`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.nn.functional as F
from torch import nn

from nclib import icd
from nclib.data import sequences, to_embed
from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.models import checkpoints, devices
from nclib.models.dual_encoder import DualEncoder, MeanPooling, cls_states
from nclib.models.encoders import AS_PLAIN_TEXT, CodeEncoder, NoteEncoder
from nclib.params import CodeEncoder as CodeEncoderParams
from nclib.params import Compute
from nclib.stages import silver_notice
from nclib.system import files
from nclib.system.reporting import Report, throttled

_SCHEMA = pa.schema({"id": pa.string(), "vector": pa.list_(pa.float32())}, {"notecontrast_format": "1"})
_AT_ONCE = 256  # sequences between two chances to report progress
_SECONDS_BETWEEN_LINES = 10
_MOST_CODES = CodeEncoderParams().max_length - 2  # in one history


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class NoteContrast:
    """A trained stage as an embedder. Each method returns a table of `id` and `vector`, in the order given.

    Vectors have length 1. What has none, such as an unknown code, keeps its row with None, and is reported.
    A contrastive stage gives vectors in its shared space, and any other the mean of its token states.
    """

    def __init__(self, model: nn.Module, compute: Compute | None = None, report: Report = _to_stderr) -> None:
        self.compute, self.report = compute or Compute(), report
        self.model = devices.place(model, self.compute).eval()

    @classmethod
    def load(cls, folder: str | Path, compute: Compute | None = None, report: Report = _to_stderr) -> Self:
        """Open a stage's folder, such as outputs/demo/notecontrast_8k. `report` gets lines of progress."""
        folder = Path(folder).expanduser()
        if (folder / "notecontrast_8k").is_dir():
            raise UserError(
                f"{folder} is a whole run; give one stage of it, such as {folder / 'notecontrast_8k'}"
            )
        stage = checkpoints.read_record(folder, None)["stage"]
        checkpoints.verify(folder)
        if notice := silver_notice(folder):
            report(f"{stage}: {notice}")
        return cls(checkpoints.load(folder, stage), compute, report)

    def embed_notes(self, notes: str | Path | pd.DataFrame | Iterable[str]) -> pd.DataFrame:
        """Embed some texts, or a table with `text` and an id: a DataFrame, or the path of a file."""
        if isinstance(notes, str):
            notes = Path(notes).expanduser() if to_embed.names_a_table(notes) else [notes]
        return pd.concat([_table([], []), *self.note_batches(notes)], ignore_index=True)

    def note_batches(self, notes: Path | pd.DataFrame | Iterable[str]) -> Iterator[pd.DataFrame]:
        """Yield what `embed_notes` returns in parts, so that a table need not fit in memory."""
        encoder, counts = self._encoder(NoteEncoder), Counter[str]()
        progress = throttled(self.report, _SECONDS_BETWEEN_LINES)
        for rows in to_embed.notes(notes):
            for start in range(0, len(rows), _AT_ONCE):
                some = rows[start : start + _AT_ONCE]
                each = encoder.tokenizer(some["text"].tolist(), **AS_PLAIN_TEXT).input_ids
                yield _table(some["id"], self._vectors(encoder, [ids and encoder.frame(ids) for ids in each]))
                counts.update(all=len(each), cut=sum(len(ids) > encoder.max_length - 2 for ids in each))
                counts.update(empty=sum(not ids for ids in each))
                progress(f"embedded {counts['all']:,} notes")
        of_all = f"of {counts['all']:,} notes"
        self._warn(counts["cut"], f"{of_all} were cut at the model's {encoder.max_length:,} tokens")
        self._warn(counts["empty"], f"{of_all} have no text, and so no vector")

    def embed_codes(self, codes: str | Iterable[str] | None = None) -> pd.DataFrame:
        """Embed ICD-10-CM codes, in any case and with or without dots. By default, the whole vocabulary."""
        vocabulary = self._encoder(CodeEncoder).vocabulary
        typed = codes.replace(",", " ").split() if isinstance(codes, str) else codes
        dotted = vocabulary.codes if typed is None else [icd.dotted(str(code), "icd10cm") for code in typed]
        self._warn_of_unknown([code for code in dotted if code not in vocabulary.ids], "have no vector")
        singles = [code in vocabulary.ids and vocabulary.encounter([code]) for code in dotted]
        return _table(dotted, self._vectors(self._encoder(CodeEncoder), singles))

    def embed_patients(
        self, codes: str | Path | pd.DataFrame, as_of: Any = None, system: str | None = None
    ) -> pd.DataFrame:
        """Embed each patient's history, from a table of billed codes, with the latest encounter as current.

        Nothing dated after `as_of` is used. `system` is that of the codes whose row does not say.
        """
        encoder = self._encoder(CodeEncoder)
        table = Path(codes).expanduser() if isinstance(codes, str) else codes
        rows = to_embed.histories(table, as_of, {"system": system}, None, self.report)
        patients, is_diagnosis = rows["patient_id"].unique(), rows["code"].notna()
        self._warn((~is_diagnosis).sum(), "codes are procedures or have no ICD-10-CM equal, and are left out")
        is_known = rows["code"].isin(encoder.vocabulary.codes)
        self._warn_of_unknown(rows.loc[is_diagnosis & ~is_known, "code"].tolist(), "are left out")
        rows = rows[is_known].drop_duplicates(["patient_id", "encounter_id", "code"])
        is_adrift = rows["date"].isna() & rows.groupby("patient_id")["date"].transform("count").gt(0)
        self._warn(is_adrift.sum(), "codes have no date though the patient's others do, and are left out")
        rows = rows[~is_adrift]
        ids, encounters = (
            rows["code"].map(encoder.vocabulary.ids).to_numpy(int),
            rows["encounter_id"].to_numpy(),
        )
        days = (rows["date"] - rows["date"].min()).dt.days.fillna(0).to_numpy(int)
        places = rows.groupby("patient_id").indices
        histories = {
            patient: sequences.around(ids[at], days[at], encounters[at] == encounters[at[-1]], _MOST_CODES)
            for patient, at in places.items()
        }
        of_all, cut = f"of {len(patients):,} patients", sum(len(at) > _MOST_CODES for at in places.values())
        self._warn(cut, f"{of_all} were cut to their latest {_MOST_CODES} codes")
        self._warn(
            len(patients) - len(histories), f"{of_all} have no code that the model knows, and so no vector"
        )
        return _table(patients, self._vectors(encoder, list(map(histories.get, patients))))

    def _encoder(self, kind: type) -> Any:
        for module in self.model.modules():
            if isinstance(module, kind):
                return module
        lacking = "note" if kind is NoteEncoder else "code"
        raise UserError(
            f"this model has no {lacking} encoder; a contrastive stage such as notecontrast_8k has both"
        )

    @devices.plain_errors()
    @torch.no_grad()
    def _vectors(self, encoder: Any, inputs: Sequence[Any]) -> list[np.ndarray | None]:
        """Return a vector for each input that is `Tokens`, and None for any other."""
        model, budget, found = self.model, self.compute.token_budget, list[np.ndarray]()
        present = [each for each in inputs if isinstance(each, Tokens)]
        progress = throttled(self.report, _SECONDS_BETWEEN_LINES)
        for start in range(0, len(present), _AT_ONCE):
            some = present[start : start + _AT_ONCE]
            if isinstance(model, DualEncoder):
                vectors = (model.note_vectors if encoder is model.notes else model.code_vectors)(some, budget)
            else:
                vectors = F.normalize(cls_states(encoder, some, budget, MeanPooling()))
            found.extend(vectors.cpu().numpy())
            if len(present) > _AT_ONCE:
                progress(f"embedded {len(found):,} of {len(present):,}")
        left = iter(found)
        return [next(left) if isinstance(each, Tokens) else None for each in inputs]

    def _warn(self, count: int, what: str) -> None:
        if count:
            self.report(f"warning: {count:,} {what}")

    def _warn_of_unknown(self, codes: list[str], outcome: str) -> None:
        commonest = ", ".join(code for code, _ in Counter(codes).most_common(5))
        self._warn(
            len(codes), f"codes are not in the model's vocabulary, and {outcome} (such as {commonest})"
        )


def _table(ids: Iterable[str], vectors: list) -> pd.DataFrame:
    return pd.DataFrame({"id": pd.Series(list(ids), dtype=str), "vector": pd.Series(vectors, dtype=object)})


def write(parts: Iterable[pd.DataFrame], out: Path) -> int:
    """Write vectors to a Parquet file, which appears only once it is whole. Return how many there were."""
    count = 0
    out.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing(out) as draft, pq.ParquetWriter(draft, _SCHEMA) as writer:
        for part in parts:
            writer.write_table(pa.Table.from_pydict(part.to_dict("list"), _SCHEMA))
            count += int(part["vector"].notna().sum())
        if not count:
            raise UserError(f"nothing had a vector, so {out} was not written")
    return count
