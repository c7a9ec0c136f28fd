"""Notes, codes and patients as vectors: `nclib.NoteContrast`, and `notecontrast embed`."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

from nclib import pretrained, silver
from nclib.code_systems import CodeSystem, Edition
from nclib.data import sequences
from nclib.data.tokens import Tokens
from nclib.errors import UserError
from nclib.intake import histories, sources, to_embed
from nclib.models import checkpoints, devices
from nclib.models.dual_encoder import DualEncoder, MeanPooling, cls_states
from nclib.models.encoders import AS_PLAIN_TEXT, CodeEncoder, NoteEncoder
from nclib.params import CodeEncoder as CodeEncoderParams
from nclib.params import Compute, Source, profiles
from nclib.store import integrity, migrate
from nclib.system import logs

log = logging.getLogger(__name__)

_AT_ONCE = 256  # sequences between two chances to report progress
_UNRECORDED = "neither this checkpoint nor a run's folder around it gives the {} that its histories had"


def load_model(folder: Path) -> Any:
    """Load a checkpoint whose code encoder knows how its histories were prepared, as 0.4's did not."""
    model = checkpoints.load(folder)
    for encoder in model.modules():
        if isinstance(encoder, CodeEncoder) and encoder.icd9_mapping.is_guess:
            max_length, mapping = migrate.history_settings(folder)
            encoder.max_length = encoder.max_length or max_length
            encoder.icd9_mapping = sequences.Icd9Mapping(**mapping)
    return model


class NoteContrast:
    """A trained stage as an embedder. Each method returns a table of `id` and `vector`, in the order given.

    Vectors have length 1. What has none, such as an empty note, keeps its row with None, and is reported.
    A contrastive stage gives vectors in its shared space, and any other the mean of its token states.
    """

    def __init__(
        self, model: nn.Module, compute: Compute | None = None, report: logs.Report = logs.to_stderr
    ) -> None:
        self.compute, self.report = compute or Compute(), report
        self.model = devices.place(model, self.compute).eval()

    @classmethod
    def load(
        cls, folder: str | Path, compute: Compute | None = None, report: logs.Report = logs.to_stderr
    ) -> Self:
        """Open a stage's folder, or by the name "icd10cm" the shipped model. `report` gets the progress."""
        if pretrained.is_named(folder):
            return cls(checkpoints.load(pretrained.folder(), is_bare=True), compute, report)
        folder = Path(folder).expanduser()
        if (folder / "notecontrast_8k").is_dir():
            raise UserError(
                f"{folder} is a whole run; give one stage of it, such as {folder / 'notecontrast_8k'}"
            )
        stage = checkpoints.read_record(folder, None)["stage"]
        integrity.verify(folder)
        if notice := silver.notice(folder):
            report(f"{stage}: {notice}")
        return cls(load_model(folder), compute, report)

    def embed_notes(self, notes: str | Path | pd.DataFrame | Iterable[str]) -> pd.DataFrame:
        """Embed some texts, or a table with `text` and an id: a DataFrame, or the path of a file."""
        if isinstance(notes, str) and _is_path(notes):
            notes = Path(os.path.expanduser(notes))
        elif isinstance(notes, str):
            if to_embed.names_a_table(notes):
                self.report(
                    "warning: the text ends as a table's name does, but is no file, and is read as a note"
                )
            notes = [notes]
        return pd.concat([_table([], []), *self.note_batches(notes)], ignore_index=True)

    def note_batches(self, notes: Path | pd.DataFrame | Iterable[str]) -> Iterator[pd.DataFrame]:
        """Yield what `embed_notes` returns in parts, so that a table need not fit in memory."""
        return logs.each_sent_to(self.report, self._note_batches(notes))

    def _note_batches(self, notes: Path | pd.DataFrame | Iterable[str]) -> Iterator[pd.DataFrame]:
        encoder, counts = self._encoder(NoteEncoder), Counter[str]()
        for rows in to_embed.notes(notes):
            for start in range(0, len(rows), _AT_ONCE):
                some = rows[start : start + _AT_ONCE]
                each = encoder.tokenizer(some["text"].tolist(), **AS_PLAIN_TEXT).input_ids
                yield _table(some["id"], self._note_vectors(encoder, each))
                counts.update(all=len(each), long=sum(len(ids) > encoder.max_length - 2 for ids in each))
                counts.update(empty=sum(not ids for ids in each))
                log.log(logs.COUNT, f"embedded {counts['all']:,} notes")
        of_all = f"of {counts['all']:,} notes"
        if counts["long"]:
            log.info(f"{counts['long']:,} {of_all} were read in windows of {encoder.max_length:,} tokens")
        _warn(counts["empty"], f"{of_all} have no text, and so no vector")

    def _note_vectors(self, encoder: NoteEncoder, notes: list[list[int]]) -> list[np.ndarray | None]:
        """Return each note's vector: the mean of its windows', weighted by their tokens, at length 1."""
        windows = [encoder.windows(ids) for ids in notes]
        vectors = iter(self._vectors(encoder, [window for own in windows for window in own]))
        found: list[np.ndarray | None] = []
        for own in windows:
            parts: list = list(islice(vectors, len(own)))
            if len(parts) > 1:
                mean = np.average(parts, axis=0, weights=[len(window) - 2 for window in own])
                found.append((mean / np.linalg.norm(mean)).astype(np.float32))
            else:
                found.append(parts[0] if parts else None)
        return found

    def embed_codes(self, codes: str | Iterable[str] | None = None) -> pd.DataFrame:
        """Embed codes, in any case and with or without dots. By default, all that the code encoder knows.

        `made_from` is `code` for a code that was trained on, `name` for one that the code encoder makes from
        its title, and `description` for one that only the note encoder can read.
        """
        encoder = self._encoder(CodeEncoder)
        vocabulary, system = encoder.vocabulary, encoder.vocabulary.system
        typed = codes.replace(",", " ").split() if isinstance(codes, str) else codes
        spelled = list(vocabulary.ids) if typed is None else [_spelled(str(code), system) for code in typed]
        ways = [self._way_to_embed(code, vocabulary) for code in spelled]
        singles = [
            vocabulary.encounter([code]) if way in ("code", "name") else None
            for code, way in zip(spelled, ways, strict=True)
        ]
        with logs.sent_to(self.report):
            vectors = self._vectors(encoder, singles)
            if described := [place for place, way in enumerate(ways) if way == "description"]:
                notes = self._encoder(NoteEncoder)
                titles = [notes.tokenize(system.title(spelled[place])) for place in described]
                for place, vector in zip(described, self._vectors(notes, titles), strict=True):
                    vectors[place] = vector
                _warn_of_unknown([spelled[place] for place in described], "have their descriptions' vectors")
            _warn_of_unknown(
                [code for code, way in zip(spelled, ways, strict=True) if not way], "have no vector"
            )
        return _table(spelled, vectors).assign(made_from=pd.Series(ways, dtype=object))

    def code_set_vector(self, codes: str | Iterable[str]) -> np.ndarray:
        """Return the vector of some codes as one encounter. One outside the vocabulary adds its title's."""
        encoder = self._encoder(CodeEncoder)
        each = self.embed_codes(codes).dropna()
        if each.empty:
            raise UserError(f"give at least one code of {encoder.vocabulary.system.name}")
        is_described = each["made_from"] == "description"
        total = sum(each["vector"][is_described])
        if known := each["id"][~is_described].tolist():
            total = total + len(known) * self._vectors(encoder, [encoder.vocabulary.encounter(known)])[0]  # type: ignore[operator]
        return total / np.linalg.norm(total)

    def _way_to_embed(self, code: str, vocabulary: sequences.Vocabulary) -> str | None:
        if (token := vocabulary.id_of(code)) is not None:
            return "code" if token < len(vocabulary) and vocabulary.tokens[token] == code else "name"
        return "description" if isinstance(self.model, DualEncoder) and vocabulary.system.has(code) else None

    def embed_patients(
        self,
        codes: str | Path | pd.DataFrame | Source,
        as_of: Any = None,
        system: str | None = None,
        date_order: str | None = None,
        day_numbers: str | None = None,
        format: str | None = None,
    ) -> pd.DataFrame:
        """Embed each patient's history, with the latest encounter as current.

        `codes` is a table of billed codes, a folder in some `format`, or a profile, whose data is then read.
        Nothing is used that is dated after `as_of`: a date, or a table with a date for each patient.
        The other arguments are the keys of `data` with those names.
        `codes_given` counts a patient's distinct codes, and `codes_used` those that the vector stands on.
        """
        encoder = self._encoder(CodeEncoder)
        table = _table_or_source(codes) if isinstance(codes, str | Path) else codes
        keys: dict[str, Any] = {"system": system, "date_order": date_order, "day_numbers": day_numbers}
        keys |= {"format": format, "extra_columns": encoder.extra_columns}
        with logs.sent_to(self.report):
            rows = to_embed.histories(table, as_of, keys, encoder.icd9_mapping, encoder.vocabulary.system)
            return self._patients(encoder, rows)

    def _patients(self, encoder: CodeEncoder, rows: pd.DataFrame) -> pd.DataFrame:
        mapping = encoder.icd9_mapping
        if mapping.is_guess and (rows["system"] == "icd9cm").any():
            log.warning(
                f"{_UNRECORDED.format('mapping from ICD-9')}. The ICD-9 codes are mapped with the "
                f"bundled table and seed {mapping.seed}"
            )
        is_diagnosis, is_known = rows["code"].notna(), encoder.vocabulary.ids_of(rows["code"]).notna()
        _warn((~is_diagnosis).sum(), "codes are procedures or have no ICD-10-CM equal, and are left out")
        _warn_of_unknown(rows.loc[is_diagnosis & ~is_known, "code"].tolist(), "are left out")
        patients, tokens = rows["patient_id"].unique(), self._histories(encoder, rows)
        written = rows["code"].fillna(rows["billed"])
        return _table(patients, self._vectors(encoder, tokens)).assign(
            made_from=pd.Series(["history" if each else None for each in tokens], dtype=object),
            codes_given=written.groupby(rows["patient_id"]).nunique()[patients].to_numpy(),
            codes_used=[len(set(each.ids[1:-1])) if each else 0 for each in tokens],
        )

    def _histories(self, encoder: CodeEncoder, rows: pd.DataFrame) -> list[Tokens | None]:
        """Return each patient's tokens, by training's own steps, or None for one with no known code."""
        with logs.only_warnings():
            table, undated = histories.build(rows)
        _warn(undated, "encounters have no date though the patient's others do, and are left out")
        settings = CodeEncoderParams(max_length=encoder.max_length or CodeEncoderParams().max_length)
        found = sequences.Histories(table, encoder.vocabulary, settings, seed=0)
        patients = rows["patient_id"].unique()
        of_all = f"of {len(patients):,} patients"
        cut = sum(len(own) > found.room for own in found.patients.values())
        _warn(cut, f"{of_all} were cut to their latest {found.room} codes")
        if encoder.max_length is None:
            log.warning(f"{_UNRECORDED.format('max_length')}. It is taken as {settings.max_length}")
        unknown = len(patients) - len(found.patients)
        _warn(unknown, f"{of_all} have no code that the model knows, and so no vector")
        return [found.latest(patient) if patient in found.patients else None for patient in patients]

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
        for start in range(0, len(present), _AT_ONCE):
            some = present[start : start + _AT_ONCE]
            if isinstance(model, DualEncoder):
                vectors = (model.note_vectors if encoder is model.notes else model.code_vectors)(some, budget)
            else:
                vectors = F.normalize(cls_states(encoder, some, budget, MeanPooling()))
            found.extend(vectors.cpu().numpy())
            if len(present) > _AT_ONCE:
                log.log(logs.COUNT, f"embedded {len(found):,} of {len(present):,}")
        left = iter(found)
        return [next(left) if isinstance(each, Tokens) else None for each in inputs]


def _warn(count: int, what: str) -> None:
    if count:
        log.warning(f"{count:,} {what}")


def _warn_of_unknown(codes: list[str], outcome: str) -> None:
    commonest = ", ".join(code for code, _ in Counter(codes).most_common(5))
    _warn(len(codes), f"codes are not in the model's vocabulary, and {outcome} (such as {commonest})")


def _spelled(text: str, system: CodeSystem) -> str:
    """Refuse what has not the shape of an ICD code. A listed system has no shape, so there it is kept."""
    return system.spelled(text) if isinstance(system, Edition) else system.find(text) or text.strip()


def _table_or_source(given: str | Path) -> Path | Source:
    if not profiles.is_profile(given):
        return Path(given).expanduser()
    data = profiles.load(given).data
    return data if sources.has_codes(data) else data.histories or data


def _is_path(text: str) -> bool:
    """Tell a table's path, even a mistyped one, from a note that ends in words such as "see labs.csv"."""
    if not to_embed.names_a_table(text):
        return False
    path = os.path.expanduser(text)  # os.path, unlike Path, takes a text that is too long to be a name
    is_one_word, is_in_a_folder = len(text.split()) == 1, os.path.isdir(os.path.dirname(path))
    return is_one_word or is_in_a_folder or os.path.isabs(path) or os.path.lexists(path)


def _table(ids: Iterable[str], vectors: list) -> pd.DataFrame:
    return pd.DataFrame({"id": pd.Series(list(ids), dtype=str), "vector": pd.Series(vectors, dtype=object)})
