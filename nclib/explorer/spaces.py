"""Each stage's vectors of the codes and of their descriptions, and where they lie on its map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file
from scipy.special import softmax

from nclib.code_systems import ICD10CM, CodeSystem
from nclib.report.figures import onto_last
from nclib.system import files

STAGES = {
    "before": "Before",
    "notecontrast_4k": "4k",
    "notecontrast_8k": "8k",
    "notecontrast_8k_icd": "8k ICD",
}
ALONE = "model"  # the stage of a model that is shown without its run
SIDES = ("code", "text")
ANCHORS, SHARPNESS = 5, 4  # a new point is a mean of ANCHORS others, weighted by distance**-SHARPNESS
_ROWS_AT_ONCE = 2048


class Space(NamedTuple):
    vectors: np.ndarray  # [codes, width], of length 1
    points: np.ndarray  # [codes, 2]

    def nearest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest codes' indices and cosines, [queries, count], by the full vectors."""
        count = min(count, len(self.vectors))
        places = []
        cosines = []
        for start in range(0, len(queries), _ROWS_AT_ONCE):
            every = queries[start : start + _ROWS_AT_ONCE] @ self.vectors.T
            top = np.argpartition(every, -count, axis=1)[:, -count:]
            places.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(every, top, 1), 1), 1))
            cosines.append(np.take_along_axis(every, places[-1], 1))
        return np.vstack(places), np.vstack(cosines)

    def neighbours(self, codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return what `nearest` does for these codes' vectors, leaving out each code itself."""
        places, cosines = self.nearest(self.vectors[codes], count + 1)
        others = np.argsort(places == codes[:, None], axis=1, kind="stable")[:, :-1]
        return np.take_along_axis(places, others, 1), np.take_along_axis(cosines, others, 1)

    def place(self, vectors: np.ndarray) -> np.ndarray:
        """Return a point for each vector, [vectors, 2], among its nearest codes'. No existing point moves."""
        if not len(vectors):
            return np.empty((0, 2), self.points.dtype)
        places, cosines = self.nearest(vectors, ANCHORS)
        weights = softmax(-SHARPNESS * np.log(np.maximum(1e-6, 1 - cosines)), axis=1)
        return (weights[..., None] * self.points[places]).sum(1).astype(self.points.dtype)

    def extended(self, vectors: np.ndarray) -> "Space":
        return Space(np.vstack([self.vectors, vectors]), np.vstack([self.points, self.place(vectors)]))


def within_one(points: np.ndarray) -> np.ndarray:
    """Move and scale points [..., 2] together, so that they just fit between -1 and 1."""
    low, high = points.reshape(-1, 2).min(0), points.reshape(-1, 2).max(0)
    return ((2 * points - low - high) / (high - low).max()).astype(np.float32)


def describe(codes: Sequence[str], system: CodeSystem = ICD10CM) -> pd.DataFrame:
    rows = [(code, system.title(code), system.chapter(code)) for code in codes]
    return pd.DataFrame(rows, columns=["code", "description", "chapter"])


@dataclass(frozen=True)
class Spaces:
    codes: pd.DataFrame  # code, description, chapter: the encoder's vocabulary, with Figure 2's codes first
    spaces: Mapping[tuple[str, str], Space]  # by stage and side
    system: CodeSystem = ICD10CM

    @property
    def stages(self) -> list[str]:
        return [stage for stage in [*STAGES, ALONE] if (stage, "code") in self.spaces]

    def aligned(self) -> Self:
        """Rotate each stage's maps to lie over the last stage's, and scale them to fill the frame.

        A stage's two sides move together.
        """
        both = [np.stack([self.spaces[stage, side].points for side in SIDES]) for stage in self.stages]
        turned = {}
        for stage, points in zip(self.stages, onto_last(both), strict=True):
            for side, own in zip(SIDES, within_one(points), strict=True):
                turned[stage, side] = Space(self.spaces[stage, side].vectors, own)
        return type(self)(self.codes, turned, self.system)

    def first(self, count: int) -> Self:
        cut = {key: Space(*(part[:count] for part in space)) for key, space in self.spaces.items()}
        return type(self)(self.codes[:count], cut, self.system)

    def write(self, folder: Path) -> None:
        self.codes.to_parquet(folder / "codes.parquet", index=False)
        named = {"/".join(key): space for key, space in self.spaces.items()}
        write_spaces(named, folder / "spaces.safetensors")

    @classmethod
    def read(cls, folder: Path, system: CodeSystem = ICD10CM) -> Self:
        stored = read_spaces(folder / "spaces.safetensors")
        spaces = {(stage, side): stored[f"{stage}/{side}"] for stage in STAGES for side in SIDES}
        return cls(pd.read_parquet(folder / "codes.parquet"), spaces, system)


def write_spaces(spaces: Mapping[str, Space], path: Path) -> None:
    arrays = {
        f"{name}:{part}": np.ascontiguousarray(array, np.float32)
        for name, space in spaces.items()
        for part, array in space._asdict().items()
    }
    path.parent.mkdir(exist_ok=True)
    with files.replacing(path) as draft:
        save_file(arrays, draft)


def read_spaces(path: Path) -> dict[str, Space]:
    arrays = load_file(path)
    names = {key.partition(":")[0] for key in arrays}
    return {name: Space(*(arrays[f"{name}:{part}"] for part in Space._fields)) for name in names}
