"""Questions that need the models: where a text lands, which notes suit some codes, what a history expects."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from nclib import icd
from nclib.data import cohort, sequences, shards
from nclib.errors import UserError
from nclib.models import checkpoints, devices
from nclib.models.dual_encoder import DualEncoder
from nclib.models.encoders import CodeEncoder
from nclib.models.packing import pack
from nclib.show.explorer import spaces
from nclib.show.explorer.spaces import STAGES, Space, Spaces
from nclib.workbook import Workbook

LAST = list(STAGES)[-1]
MOST_NOTES = 1000  # of dev's summaries, among which `nearest_notes` looks
MASK = "?"
_TEXTS_AT_ONCE = 8192


def model_at(workbook: Workbook, stage: str) -> DualEncoder:
    """Load a contrastive stage's model, or for "before" the two encoders under untrained projection heads."""

    def load(name: str) -> Any:
        return checkpoints.load(workbook.pretrained[name].require(), name)

    if stage != "before":
        return devices.place(load(stage), workbook.params.compute)
    encoders = load("notelm_4k"), load("code_encoder")
    torch.manual_seed(workbook.params.pretraining_seed)
    return devices.place(DualEncoder(*encoders).eval(), workbook.params.compute)


class Live:
    def __init__(self, workbook: Workbook) -> None:
        self.workbook, self.spaces = workbook, Spaces.read(workbook.explorer.require())
        self._models: dict[str, DualEncoder] = {}
        self._kept: dict[str, Space] = {}

    def model(self, stage: str) -> DualEncoder:
        if stage not in STAGES:
            raise UserError(f"stage: expected one of {', '.join(STAGES)}, got {stage!r}")
        if stage not in self._models:
            self._models[stage] = model_at(self.workbook, stage)
        return self._models[stage]

    @cached_property
    def catalogue(self) -> pd.DataFrame:
        """The vocabulary, and then every other code of ICD-10-CM."""
        others = sorted(icd.titles("icd10cm").keys() - set(self.spaces.codes["code"]))
        return pd.concat([self.spaces.codes, spaces.describe(others)], ignore_index=True)

    def text_space(self, stage: str, whole_catalogue: bool = False) -> Space:
        """The whole catalogue takes minutes on a CPU, once for each stage."""
        own = self.spaces.spaces[stage, "text"]
        if not whole_catalogue:
            return own
        others, length = (
            self.catalogue["description"][len(own.points) :],
            self.workbook.params.descriptions.max_length,
        )
        name = f"{stage}-catalogue-{len(self.catalogue)}"
        return self._cached(name, lambda: own.extended(self._embed(others.tolist(), stage, length)))

    def locate(self, text: str, stage: str = LAST) -> tuple[np.ndarray, np.ndarray]:
        """A phrase's or a note's vector, and its point on the text map."""
        if not (text := cohort.clean(text)):
            raise UserError("the text is empty")
        vectors = self._embed([text], stage)
        return vectors[0], self.text_space(stage).place(vectors)[0]

    def nearest_codes(self, text: str, count: int = 10, stage: str = LAST) -> pd.DataFrame:
        """By the code encoder's vectors, and by the descriptions'."""
        vector, sides = self.locate(text, stage)[0], {}
        for side in spaces.SIDES:
            [places], [cosines] = self.spaces.spaces[stage, side].nearest(vector[None], count)
            rows = self.spaces.codes.loc[places, ["code", "description"]].assign(cosine=cosines)
            sides[f"{side} space"] = rows.reset_index(drop=True)
        return pd.concat(sides, axis=1)

    @torch.no_grad()
    def nearest_notes(self, codes: Iterable[str], count: int = 5, stage: str = LAST) -> pd.DataFrame:
        """Among dev's summaries. Their text is shown only if the profile marks the data open."""
        model, folder, ids = self.model(stage), self.workbook.data.folder, self._note_ids
        encounter = model.codes.vocabulary.encounter(
            self._known(codes), self.workbook.params.code_encoder.max_length
        )
        vector = model.code_vectors([encounter], self.workbook.params.compute.token_budget).cpu().numpy()

        def embedded() -> Space:
            vectors = self._embed(cohort.texts(folder, ids).tolist(), stage)
            return Space(vectors, self.text_space(stage).place(vectors))

        [places], [cosines] = self._cached(f"{stage}-notes", embedded).nearest(vector, count)
        rows = pd.DataFrame({"note_id": ids[places], "cosine": cosines})
        if self.workbook.params.data.open:
            rows["text"] = cohort.texts(folder, rows["note_id"]).str[:300].to_numpy()
        return rows

    @torch.no_grad()
    def expected(self, history: Mapping[int, Sequence[str]], count: int = 10) -> pd.DataFrame:
        """`history` has each day's codes, with "?" at one place. That day's encounter is the current one."""
        rows = [
            (day, code) for day, own in history.items() for code in ([own] if isinstance(own, str) else own)
        ]
        if len(masked := [place for place, (_, code) in enumerate(rows) if code == MASK]) != 1:
            raise UserError(f'a history needs one "{MASK}" among its codes, and has {len(masked)}')
        encoder = self._code_encoder
        ids = [
            sequences.MASK if code == MASK else encoder.vocabulary.ids[self._known([code])[0]]
            for _, code in rows
        ]
        days = np.array([day for day, _ in rows]) - rows[masked[0]][0]
        state = encoder(pack([sequences.framed(np.array(ids), days, days == 0)]), np.array(masked) + 1)
        shares = encoder.vocabulary_logits(state)[0, len(sequences.SPECIALS) :].softmax(0).cpu().numpy()
        best = np.argsort(-shares)[:count]
        return spaces.describe([encoder.vocabulary.codes[place] for place in best]).assign(
            probability=shares[best]
        )

    @cached_property
    def _code_encoder(self) -> CodeEncoder:
        """As 02 left it: contrastive training has no masked codes."""
        encoder = checkpoints.load(self.workbook.code_encoder.require(), "code_encoder")
        return devices.place(encoder, self.workbook.params.compute)

    @cached_property
    def _note_ids(self) -> np.ndarray:
        index = shards.Shards.open(self.workbook.tokens.require()).index
        return index.query("summary and split == 'dev' and length > 0")["note_id"].to_numpy()[:MOST_NOTES]

    def _known(self, codes: Iterable[str]) -> list[str]:
        typed = codes.replace(",", " ").split() if isinstance(codes, str) else codes
        dotted = [icd.parse(code, "icd10cm").code for code in typed]
        vocabulary = self.spaces.codes["code"].tolist()
        if not dotted:
            raise UserError("give at least one code")
        for code in set(dotted) - set(vocabulary):
            kin = ", ".join(sorted(other for other in vocabulary if other[:3] == code[:3]))
            raise UserError(
                f"{code} is not in the code encoder's vocabulary" + (f", but {kin} is" if kin else "")
            )
        return dotted

    @devices.plain_errors()
    @torch.no_grad()
    def _embed(self, texts: Sequence[str], stage: str, max_length: int | None = None) -> np.ndarray:
        model, parts = self.model(stage), []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            tokens = [
                model.notes.tokenize(text, max_length) for text in texts[start : start + _TEXTS_AT_ONCE]
            ]
            parts.append(model.note_vectors(tokens, self.workbook.params.compute.token_budget).cpu().numpy())
        return np.vstack(parts)

    def _cached(self, name: str, compute: Callable[[], Space]) -> Space:
        """Hidden in the stage's folder, so that it is no part of its result, and named after that result."""
        if name not in self._kept:
            stage = self.workbook.explorer
            path = stage.folder / ".cache" / f"{name}.{stage.manifest['digest'][:16]}.safetensors"
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                for stale in path.parent.glob(f"{name}.*"):
                    stale.unlink()
                spaces.write_spaces({"space": compute()}, path)
            self._kept[name] = spaces.read_spaces(path)["space"]
        return self._kept[name]
