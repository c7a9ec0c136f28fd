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
MOST_NOTES = 1000  # how many dev summaries `nearest_notes` searches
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
    model = DualEncoder(*encoders)
    model.choose(workbook.params.contrastive_4k.choices())
    return devices.place(model.eval(), workbook.params.compute)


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
        """List the code encoder's vocabulary, and then every other code of ICD-10-CM."""
        others = sorted(icd.titles("icd10cm").keys() - set(self.spaces.codes["code"]))
        return pd.concat([self.spaces.codes, spaces.describe(others)], ignore_index=True)

    def text_space(self, stage: str, whole_catalogue: bool = False) -> Space:
        """Return a stage's text space. Embedding the whole catalogue takes minutes on a CPU, once."""
        known = self.spaces.spaces[stage, "text"]
        if not whole_catalogue:
            return known
        others = self.catalogue["description"][len(known.points) :]
        length = self.workbook.params.descriptions.max_length
        name = f"{stage}-catalogue-{len(self.catalogue)}"
        return self._cached(name, lambda: known.extended(self._embed(others.tolist(), stage, length)))

    def locate(self, text: str, stage: str = LAST) -> tuple[np.ndarray, np.ndarray]:
        """Return a phrase's or a note's vector, and its point on the text map."""
        if not (text := cohort.clean(text)):
            raise UserError("the text is empty")
        vectors = self._embed([text], stage)
        return vectors[0], self.text_space(stage).place(vectors)[0]

    def nearest_codes(self, text: str, count: int = 10, stage: str = LAST) -> pd.DataFrame:
        """List the codes nearest to a text, by the code encoder's vectors and by the descriptions'."""
        vector, sides = self.locate(text, stage)[0], {}
        for side in spaces.SIDES:
            [places], [cosines] = self.spaces.spaces[stage, side].nearest(vector[None], count)
            rows = self.spaces.codes.loc[places, ["code", "description"]].assign(cosine=cosines)
            sides[f"{side} space"] = rows.reset_index(drop=True)
        return pd.concat(sides, axis=1)

    @torch.no_grad()
    def nearest_notes(self, codes: Iterable[str], count: int = 5, stage: str = LAST) -> pd.DataFrame:
        """List the dev summaries nearest to a set of codes. Their text is shown only for open data."""
        model, folder, ids = self.model(stage), self.workbook.data.folder, self._note_ids
        params = self.workbook.params
        encounter = model.codes.vocabulary.encounter(self._known(codes), params.code_encoder.max_length)
        vector = model.code_vectors([encounter], params.compute.token_budget).cpu().numpy()

        def embedded() -> Space:
            vectors = self._embed(cohort.texts(folder, ids).tolist(), stage)
            return Space(vectors, self.text_space(stage).place(vectors))

        [places], [cosines] = self._cached(f"{stage}-notes", embedded).nearest(vector, count)
        rows = pd.DataFrame({"note_id": ids[places], "cosine": cosines})
        if params.data.open:
            rows["text"] = cohort.texts(folder, rows["note_id"]).str[:300].to_numpy()
        return rows

    @torch.no_grad()
    def expected(self, history: Mapping[int, Sequence[str]], count: int = 10) -> pd.DataFrame:
        """Predict the one "?" in `history`, which maps days to codes. Its day is the current encounter."""
        listed = {day: [codes] if isinstance(codes, str) else codes for day, codes in history.items()}
        rows = [(day, code) for day, codes in listed.items() for code in codes]
        if len(masked := [place for place, (_, code) in enumerate(rows) if code == MASK]) != 1:
            raise UserError(f'a history needs one "{MASK}" among its codes, and has {len(masked)}')
        encoder, id_of = self._code_encoder, self._code_encoder.vocabulary.ids
        ids = [sequences.MASK if code == MASK else id_of[self._known([code])[0]] for _, code in rows]
        days = np.array([day for day, _ in rows]) - rows[masked[0]][0]
        state = encoder(pack([sequences.framed(np.array(ids), days, days == 0)]), np.array(masked) + 1)
        shares = encoder.vocabulary_logits(state)[0, len(sequences.SPECIALS) :].softmax(0).cpu().numpy()
        best = np.argsort(-shares)[:count]
        codes = [encoder.vocabulary.codes[place] for place in best]
        return spaces.describe(codes).assign(probability=shares[best])

    @cached_property
    def _code_encoder(self) -> CodeEncoder:
        """Load the code encoder as pretraining left it, since contrastive training masks no codes."""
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
            hint = f", but {kin} is" if kin else ""
            raise UserError(f"{code} is not in the code encoder's vocabulary{hint}")
        return dotted

    @devices.plain_errors()
    @torch.no_grad()
    def _embed(self, texts: Sequence[str], stage: str, max_length: int | None = None) -> np.ndarray:
        model, parts = self.model(stage), []
        for batch in (texts[at : at + _TEXTS_AT_ONCE] for at in range(0, len(texts), _TEXTS_AT_ONCE)):
            tokens = [model.notes.tokenize(text, max_length) for text in batch]
            parts.append(model.note_vectors(tokens, self.workbook.params.compute.token_budget).cpu().numpy())
        return np.vstack(parts)

    def _cached(self, name: str, compute: Callable[[], Space]) -> Space:
        """Compute a space once for each result of the stage, and keep it hidden in the stage's folder."""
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
