"""What the widget and notebook 09 ask of any model: which codes are near a code, or near a text."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nclib.errors import UserError
from nclib.explorer.cohort_map import CohortMap
from nclib.explorer.spaces import Spaces


class Near(NamedTuple):
    places: np.ndarray  # [count], on a map, the nearest first
    cosines: np.ndarray  # [count]


def first(found: tuple[np.ndarray, np.ndarray]) -> Near:
    """Return the answer to the first of some queries."""
    return Near(found[0][0], found[1][0])


def vector_of(table: pd.DataFrame) -> np.ndarray:
    """Return the vector of the one text that was embedded."""
    if (vector := table["vector"].item()) is None:
        raise UserError("the text is empty")
    return vector


class Questions:
    spaces: Spaces
    cohort: CohortMap | None = None

    def content(self) -> dict[str, Any]:
        """Return what the widget draws."""
        raise NotImplementedError

    def near_code(self, place: int, count: int, stage: str, whole_catalogue: bool) -> dict[str, Near]:
        """Return a code's nearest others, for each side that has it."""
        raise NotImplementedError

    def near_text(
        self, text: str, count: int, stage: str, whole_catalogue: bool = False
    ) -> tuple[dict[str, Near], np.ndarray]:
        """Return a text's nearest codes on each side, and its point on the descriptions' map."""
        raise NotImplementedError

    def nearest_codes(self, text: str, count: int = 10, stage: str | None = None) -> pd.DataFrame:
        """List the codes nearest to a text, by the code encoder's vectors and by the descriptions'."""
        sides = {}
        for side, (places, cosines) in self.near_text(text, count, stage or self.spaces.stages[-1])[
            0
        ].items():
            rows = self.spaces.codes.loc[places, ["code", "description"]].assign(cosine=cosines)
            sides[f"{side} space"] = rows.reset_index(drop=True)
        return pd.concat(sides, axis=1)
