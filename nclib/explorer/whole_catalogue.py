"""The explorer of the model `icd10cm`, whose maps and neighbours ship with it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from nclib import pretrained
from nclib.explorer import page
from nclib.explorer.questions import Near, Questions, first, vector_of
from nclib.explorer.spaces import ALONE, SIDES, Space, Spaces, describe
from nclib.pretrained import cache, maps

_TITLE = "the pretrained model icd10cm"
_ABOUT = f"{pretrained.NOTICE} It has read these titles, so the maps' agreement is no evidence."
_CANDIDATES = 200  # codes near a text, among whose descriptions the nearest are looked for


class WholeCatalogue(Questions):
    def __init__(self) -> None:
        codes, self._sides = maps.read()
        no_vectors = np.empty((len(codes), 0), np.float32)  # only a typed text needs any
        drawn = {(ALONE, side): Space(no_vectors, self._sides[side].points) for side in SIDES}
        self.spaces = Spaces(describe(codes), drawn)

    def content(self) -> dict[str, Any]:
        return page.content(self.spaces, _TITLE, about=_ABOUT) | {"isWhole": True}

    def fragment(self) -> str:
        """Return the explorer with every code's neighbours, as HTML for the body of a page."""
        data = self.content()
        for side, own in self._sides.items():
            data["stages"][0][side] |= page.nearest_lists(own.near, own.cosines)
        return page.of_content(data)

    def near_code(self, place: int, count: int, stage: str, whole_catalogue: bool) -> dict[str, Near]:
        sides = self._sides.items()
        return {side: Near(own.near[place, :count], own.cosines[place, :count]) for side, own in sides}

    def near_text(
        self, text: str, count: int, stage: str, whole_catalogue: bool = False
    ) -> tuple[dict[str, Near], np.ndarray]:
        """Embedding every description would take minutes, so only those of the nearest codes are."""
        vector = vector_of(self._model.embed_notes([text]))[None]
        codes, cosines = first(self._code_space.nearest(vector, max(count, _CANDIDATES)))
        described = self._model.embed_notes(self.spaces.codes["description"][codes].tolist())["vector"]
        texts = Space(np.stack(described.tolist()), self._sides["text"].points[codes])
        among = first(texts.nearest(vector, count))
        near = {
            "code": Near(codes[:count], cosines[:count]),
            "text": Near(codes[among.places], among.cosines),
        }
        return near, texts.place(vector)[0]

    @cached_property
    def _model(self) -> Any:
        from nclib.embed.embedding import NoteContrast  # the page alone needs neither torch nor a download

        return NoteContrast.load(pretrained.NAME, report=lambda line: None)

    @cached_property
    def _code_space(self) -> Space:
        def embed(folder: Path) -> None:
            vectors = self._model.embed_codes(self.spaces.codes["code"].tolist())["vector"]
            save_file({"codes": np.stack(vectors.tolist()).astype(np.float16)}, folder / "codes.safetensors")

        folder = cache.folder("code-vectors", [pretrained.WEIGHTS, pretrained.MAPS], embed)
        vectors = load_file(folder / "codes.safetensors")["codes"].astype(np.float32)
        return Space(vectors, self._sides["code"].points)
