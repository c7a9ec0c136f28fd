"""Questions of a run's models: where a text lands, which notes suit some codes, what a history expects."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from numbers import Integral
from textwrap import shorten
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax

from nclib.data import cohort, sequences, shards
from nclib.embed.embedding import NoteContrast, load_model
from nclib.errors import UserError
from nclib.evaluation import alignment
from nclib.explorer import cohort_map, page, spaces
from nclib.explorer.cohort_map import CohortMap
from nclib.explorer.questions import Near, Questions, first, vector_of
from nclib.explorer.spaces import STAGES, Space, Spaces
from nclib.models import checkpoints, devices
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.models.packing import pack
from nclib.report import titles
from nclib.system import logs
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared

LAST = list(STAGES)[-1]
MOST_NOTES = 1000  # how many dev summaries `nearest_notes` searches
MASK = "?"
_TEXTS_AT_ONCE = 128  # between two chances to report progress, or to stop
_SECONDS_BETWEEN_LINES = 5
_QUOTED = 300  # characters of a note


def model_at(run: Run, stage: str) -> DualEncoder:
    """Load a contrastive stage's model, or for "before" the two encoders under untrained projection heads."""

    def load(name: str) -> Any:
        return load_model(run.stage(name).require())

    if stage != "before":
        return devices.place(load(stage), run.params.compute)
    encoders = load("notelm_4k"), load("code_encoder")
    torch.manual_seed(run.params.pretraining_seed)
    model = DualEncoder(*encoders)
    model.choose(run.params.contrastive_4k.choices())
    return devices.place(model.eval(), run.params.compute)


def _around(vector: np.ndarray, count: int, sides: Mapping[str, Space]) -> tuple[dict[str, Near], np.ndarray]:
    near = {side: first(space.nearest(vector[None], count)) for side, space in sides.items()}
    return near, sides["text"].place(vector[None])[0]


def _listed(codes: Iterable[str]) -> list[str]:
    return codes.replace(",", " ").split() if isinstance(codes, str) else list(codes)


def _by_day(history: Mapping[Any, Sequence[str]] | Sequence[str]) -> list[tuple[int, str]]:
    encounters = dict(history) if isinstance(history, Mapping) else {0: history}
    days: list = list(encounters)
    try:
        if not all(isinstance(day, Integral) for day in days):
            days = [datetime.fromisoformat(str(day)).toordinal() for day in days]
        return [
            (day, code) for day, own in zip(days, encounters.values(), strict=True) for code in _listed(own)
        ]
    except (ValueError, TypeError):
        example = '{0: ["I10"], 30: ["?"]} or {"2019-04-23": ["I10", "?"]}'
        raise UserError(f"a history maps numbers of days, or else dates, to codes: {example}") from None


class Live(Questions):
    def __init__(self, run: Run) -> None:
        self.run = run
        self.system = Prepared(run).system
        self.spaces = Spaces.read(run.explorer.require(), self.system)
        self.cohort = CohortMap.read(run)
        self._models: dict[str, DualEncoder] = {}
        self._kept: dict[str, Space] = {}
        self._parts: dict[str, dict[int, Space]] = {}  # of unfinished catalogues, by stage and first row

    def content(self) -> dict[str, Any]:
        return page.content(self.spaces, titles.data_name(self.run), self.cohort)

    def model(self, stage: str) -> DualEncoder:
        if stage not in STAGES:
            raise UserError(f"stage: expected one of {', '.join(STAGES)}, got {stage!r}")
        if stage not in self._models:
            self._models[stage] = model_at(self.run, stage)
        return self._models[stage]

    @cached_property
    def catalogue(self) -> pd.DataFrame:
        """List the codes on the map, and then every other code of the system."""
        others = sorted(self.system.codes().keys() - set(self.spaces.codes["code"]))
        return pd.concat([self.spaces.codes, spaces.describe(others, self.system)], ignore_index=True)

    def text_space(self, stage: str, whole_catalogue: bool = False) -> Space:
        """Return a stage's text space. Embedding the whole catalogue takes minutes on a CPU, once."""
        known = self.spaces.spaces[stage, "text"]
        if not whole_catalogue:
            return known

        def joined() -> Space:
            while (counts := self.embed_catalogue(stage, _SECONDS_BETWEEN_LINES))[0] < counts[1]:
                self.run.explorer.report("embedded {:,} of {:,} descriptions".format(*counts))
            return Space(*map(np.vstack, zip(known, *self._parts.pop(stage).values(), strict=True)))

        return self._cached(f"{stage}-catalogue-{len(self.catalogue)}", joined)

    def embed_catalogue(self, stage: str, seconds: float) -> tuple[int, int]:
        """Go on embedding the catalogue for some seconds. Return how many codes are done, of how many."""
        known = self.spaces.spaces[stage, "text"]
        codes = self.catalogue["code"]
        total = len(codes)
        end = time.monotonic() + seconds
        if cohort_map.cache_path(self.run, f"{stage}-catalogue-{total}").exists():
            return total, total
        parts = self._parts.setdefault(stage, {})
        for start in range(len(known.points), total, _TEXTS_AT_ONCE)[len(parts) :]:
            vectors = self._description_vectors(codes.iloc[start : start + _TEXTS_AT_ONCE].tolist(), stage)
            parts[start] = Space(vectors, known.place(vectors))
            if time.monotonic() > end:
                return start + len(vectors), total
        return total, total

    def map_cohort(self) -> CohortMap:
        """Lay out some patients' histories and their latest notes, once, with one UMAP as in Figure 2."""
        if self.cohort:
            return self.cohort
        run = self.run
        params = self.run.params
        count = min(cohort_map.MOST_PATIENTS, params.embeddings.codes)
        rows = cohort_map.billed(run.data.folder, list(self._code_encoder.vocabulary.ids), count)
        members = cohort_map.members(rows)
        texts = cohort.texts(run.data.folder, members["note_id"])
        notes = self._note_vectors(texts.tolist(), cohort_map.STAGE, run.explorer.report)
        has_words = notes.any(axis=1)
        members, notes = members[has_words], notes[has_words]
        model = self._embedder(cohort_map.STAGE, run.explorer.report)
        patients = model.embed_patients(
            rows[["patient_id", "encounter_id", "date", "code"]], system="icd10cm"
        )
        histories = np.stack(patients.set_index("id")["vector"][members.index].tolist())
        run.explorer.report(f"laying out {len(members):,} patients and their notes")
        *maps, _ = alignment.maps(notes, histories, params.embeddings.neighbours, params.pretraining_seed)
        text_map, code_map = spaces.within_one(np.stack(maps))
        self.cohort = CohortMap(members, {"code": Space(histories, code_map), "text": Space(notes, text_map)})
        self.cohort.write(run)
        return self.cohort

    def vector(self, text: str, stage: str = LAST) -> np.ndarray:
        """Return a phrase's or a note's vector."""
        return vector_of(self._embedder(stage, logs.silent).embed_notes([text]))

    def _sides(self, stage: str, whole_catalogue: bool) -> dict[str, Space]:
        return {"code": self.spaces.spaces[stage, "code"], "text": self.text_space(stage, whole_catalogue)}

    def near_code(self, place: int, count: int, stage: str, whole_catalogue: bool) -> dict[str, Near]:
        sides = self._sides(stage, whole_catalogue).items()
        return {
            side: first(own.neighbours(np.array([place]), count))
            for side, own in sides
            if place < len(own.points)
        }

    def near_text(
        self, text: str, count: int, stage: str, whole_catalogue: bool = False
    ) -> tuple[dict[str, Near], np.ndarray]:
        vector = self.vector(text, stage)
        return _around(vector, count, self._sides(stage, whole_catalogue))

    def near_text_in_cohort(self, text: str, count: int) -> tuple[dict[str, Near], np.ndarray]:
        return _around(self.vector(text, cohort_map.STAGE), count, self.map_cohort().spaces)

    def nearest_notes(self, codes: Iterable[str], count: int = 5, stage: str = LAST) -> pd.DataFrame:
        """List the dev summaries nearest to a set of codes, with those of them that each was billed.

        Their ids and text are shown only for open data.
        """
        folder = self.run.data.folder
        ids = self._note_ids
        params = self.run.params
        wanted = self._spelled(codes)
        vector = self._embedder(stage, print).code_set_vector(wanted)[None]
        if not params.data.open:  # a notebook saves this table
            wanted = [code for code in wanted if code in set(self.spaces.codes["code"])]

        def embedded() -> Space:
            vectors = self._note_vectors(cohort.texts(folder, ids).tolist(), stage, self.run.explorer.report)
            return Space(vectors, self.text_space(stage).place(vectors))

        [places], [cosines] = self._cached(f"{stage}-notes", embedded).nearest(vector, count)
        billed = cohort_map.codes_of(folder, ids[places].tolist())
        has = [" ".join(code for code in wanted if code in billed.get(note, ())) for note in ids[places]]
        rows = pd.DataFrame({"note_id": ids[places], "cosine": cosines, "billed": has})
        if params.data.open:
            return rows.assign(text=self.quotes(ids[places]))
        return rows.drop(columns="note_id")

    def quotes(self, note_ids: Iterable[str]) -> list[str]:
        """Return the beginning of each note."""
        return [
            shorten(text, _QUOTED, placeholder="…") for text in cohort.texts(self.run.data.folder, note_ids)
        ]

    @torch.no_grad()
    def expected(self, history: Mapping[Any, Sequence[str]] | Sequence[str], count: int = 10) -> pd.DataFrame:
        """Predict the one "?" in `history`, which maps days or dates to codes, or lists one encounter's.

        The encounter with the "?" is the current one. Its other codes cannot be the answer, and `known` marks
        the codes that other days have. Only codes on the map are listed, since a notebook saves this table.
        """
        encoder = self._code_encoder
        rows = []
        for day, code in _by_day(history):
            token = sequences.MASK if code == MASK else encoder.vocabulary.id_of(self._spelled([code])[0])
            if token is None:
                print(f"{code} is not in the code encoder's vocabulary, and is left out of the history.")
            else:
                rows.append((day, token))
        days, ids = np.array(rows, int).reshape(-1, 2).T
        if len(masked := np.flatnonzero(ids == sequences.MASK)) != 1:
            raise UserError(f'a history needs one "{MASK}" among its codes, and has {len(masked)}')
        days = days - days[masked[0]]
        state = encoder(pack([sequences.framed(ids, days, days == 0)]), masked + 1)
        logits = encoder.vocabulary_logits(state)[0].cpu().numpy()
        logits[: len(sequences.SPECIALS)] = -np.inf
        logits[ids[(days == 0) & (ids < len(logits))]] = -np.inf  # a code that is only a name has no logit
        tokens = pd.Index(encoder.vocabulary.tokens[: len(logits)])
        is_listed = np.isfinite(logits) & tokens.isin(self.spaces.codes["code"])
        order = np.argsort(-logits)
        best = order[is_listed[order]][:count]
        found = spaces.describe([encoder.vocabulary.tokens[token] for token in best], self.system)
        return found.assign(probability=softmax(logits)[best], known=np.isin(best, ids))

    @cached_property
    def _code_encoder(self) -> CodeEncoder:
        """Load the code encoder as pretraining left it, since contrastive training masks no codes."""
        encoder = checkpoints.load(self.run.code_encoder.require(), "code_encoder")
        return devices.place(encoder, self.run.params.compute)

    @cached_property
    def _note_ids(self) -> np.ndarray:
        index = shards.Shards.open(self.run.tokens.require()).index
        return index.query("summary and split == 'dev' and length > 0")["note_id"].to_numpy()[:MOST_NOTES]

    def _spelled(self, codes: Iterable[str]) -> list[str]:
        return [self.system.spelled(str(code)) for code in _listed(codes)]

    def _embedder(self, stage: str, report: logs.Report) -> NoteContrast:
        return NoteContrast(self.model(stage), self.run.params.compute, report)

    def _note_vectors(self, texts: list[str], stage: str, report: logs.Report) -> np.ndarray:
        """Return [texts, width], each text read to its end. One with no words gets zeros."""
        zeros = np.zeros_like(self.spaces.spaces[stage, "text"].vectors[0])
        vectors = self._embedder(stage, report).embed_notes(texts)["vector"]
        return np.stack([zeros if vector is None else vector for vector in vectors])

    @devices.plain_errors()
    def _description_vectors(self, codes: list[str], stage: str) -> np.ndarray:
        params = self.run.params
        limits = params.descriptions.max_length, params.compute.token_budget
        return alignment.vectors(self.model(stage), codes, *limits)[0]

    def _cached(self, name: str, compute: Callable[[], Space]) -> Space:
        """Compute a space once for each result of the stage, and keep it hidden in the stage's folder."""
        if name not in self._kept:
            path = cohort_map.cache_path(self.run, name)
            if not path.exists():
                for stale in path.parent.glob(f"{name}.*"):
                    stale.unlink()
                spaces.write_spaces({"space": compute()}, path)
            self._kept[name] = spaces.read_spaces(path)["space"]
        return self._kept[name]
