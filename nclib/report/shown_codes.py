"""Which codes of the code encoder's vocabulary a run's maps and notebooks show."""

from collections.abc import Sequence

import pandas as pd

from nclib.report import disclosure
from nclib.workbook.description import Run

LEAST_CODES = 3  # that make a map
WHICH = f"only codes that at least {disclosure.PATIENTS_FOR_A_CODE} patients have"
RULE = f"The data is not marked open, so {WHICH} are shown."
TOO_FEW = f"{RULE} Fewer than {LEAST_CODES} are that common, so there is no map."


def among(vocabulary: Sequence[str], run: Run) -> list[str]:
    """Return every code of open data. Of closed data, return the common ones, or none if they make no map."""
    if run.params.data.open:
        return list(vocabulary)
    silver = (
        pd.read_parquet(run.silver_pairs.require() / "codes.parquet") if run.has("silver_pairs") else None
    )
    common = disclosure.common_diagnoses(run.data.require(), silver)
    shown = [code for code in vocabulary if code in common]
    return shown if len(shown) >= LEAST_CODES else []


def are_too_few(run: Run) -> bool:
    """Return whether the finished stage `embeddings` was left without a map."""
    return not (run.embeddings.folder / "coordinates.parquet").exists()
