"""The shipped model's two maps of every code, with each code's neighbours."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nclib.pretrained import MAPS, compact

_POINT_STEP = 1e-4  # of maps that are 2 wide
_COSINE_STEP = 3e-3


class Side(NamedTuple):
    points: np.ndarray  # [codes, 2]
    near: np.ndarray  # [codes, neighbours]: places among the codes, the nearest first
    cosines: np.ndarray  # [codes, neighbours]


def write(codes: Sequence[str], sides: Mapping[str, Side]) -> None:
    """Store differences, which are small: codes that follow each other lie near each other."""
    arrays: compact.Arrays = {"codes": np.frombuffer(" ".join(codes).encode(), np.uint8)}
    for name, side in sides.items():
        points = np.diff(np.round(side.points / _POINT_STEP), axis=0, prepend=0)
        cosines = np.diff(np.round(side.cosines / _COSINE_STEP), axis=1, prepend=0)
        arrays[f"{name}:points"] = points.astype(np.int16)
        arrays[f"{name}:cosines"] = cosines.T.astype(np.int16)
        arrays[f"{name}:near"] = (side.near - np.arange(len(codes))[:, None]).astype(np.int32)
    compact.write(arrays, MAPS)


def read() -> tuple[list[str], dict[str, Side]]:
    arrays = compact.read(MAPS)
    codes = arrays["codes"].tobytes().decode().split()
    sides = {}
    for name in ("code", "text"):
        sides[name] = Side(
            arrays[f"{name}:points"].cumsum(0) * _POINT_STEP,
            arrays[f"{name}:near"] + np.arange(len(codes))[:, None],
            arrays[f"{name}:cosines"].T.cumsum(1) * _COSINE_STEP,
        )
    return codes, sides
