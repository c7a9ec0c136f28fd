"""Make the files that ship, from a run of the profile `pretrained`: python -m nclib.pretrained.build RUN"""

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from nclib import params, pretrained
from nclib.data.sequences import SPECIALS
from nclib.evaluation import alignment
from nclib.explorer import page, spaces
from nclib.models import checkpoints, devices
from nclib.pretrained import compact, maps

NAME_STEP = 0.04
LAID_OUT_UP_TO = (
    5  # characters of a code, with its dot. UMAP also lays out the lexicon's; the rest are placed.
)
SEED = 7


def step(name: str, difference: np.ndarray) -> float:
    """Return how finely a weight is stored. What fine-tuning changed in MiniLM bears the most rounding."""
    spread = float(difference[difference != 0].std()) if difference.size > 1 else 0
    if difference.ndim < 2 or difference.size < 10_000:
        return 1e-4
    if name.startswith("notes.lm.") or "word_embeddings" in name:
        return spread
    return spread / (3 if ".encoder.layer." in name else 12)


def pack_weights(stage: Path) -> None:
    record = checkpoints.read_record(stage, "notecontrast_names") | {"stage": pretrained.NAME}
    vocabulary = checkpoints.load(stage).codes.vocabulary
    titles = list(map(vocabulary.system.title, vocabulary.ids))
    files = {name: one for name, one in compact.of_files(stage).items() if "tokenizer/" in name}
    for name, content in {"checkpoint.json": record, pretrained.TITLES: titles}.items():
        files |= compact.of_file(name, json.dumps(content).encode())
    weights = load_file(stage / "model.safetensors")
    vectors = weights.pop(pretrained.NAME_VECTORS)[len(SPECIALS) :].astype(np.float32)
    arrays = files | compact.of_weights(weights, step) | compact.of_name_vectors(titles, vectors, NAME_STEP)
    compact.write(arrays, pretrained.WEIGHTS)


def lay_out() -> None:
    """Map the model as it is unpacked, so that the page's cosines are those that a user gets."""
    compute = params.Compute(precision="native", token_budget=4096)
    model = devices.place(checkpoints.load(pretrained.folder()), compute)
    vocabulary = model.codes.vocabulary
    codes = sorted(vocabulary.ids)
    texts, singles = alignment.vectors(model, codes, model.notes.max_length, compute.token_budget)
    is_laid_out = np.isin(codes, vocabulary.codes) | (np.char.str_len(codes) <= LAID_OUT_UP_TO)
    text_map, code_map, _ = alignment.maps(texts[is_laid_out], singles[is_laid_out], 15, SEED)
    sides = {}
    for name, vectors, laid_out in zip(
        spaces.SIDES, (singles, texts), spaces.within_one(np.stack([code_map, text_map])), strict=True
    ):
        points = np.empty((len(codes), 2), np.float32)
        points[is_laid_out] = laid_out
        points[~is_laid_out] = spaces.Space(vectors[is_laid_out], laid_out).place(vectors[~is_laid_out])
        near = spaces.Space(vectors, points).neighbours(np.arange(len(codes)), page.NEIGHBOURS)
        sides[name] = maps.Side(points, *near)
    maps.write(codes, sides)


if __name__ == "__main__":
    pack_weights(Path(sys.argv[1], "notecontrast_names"))
    lay_out()
