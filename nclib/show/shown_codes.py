"""Which codes of the code encoder's vocabulary a run's maps and notebooks show."""

from collections.abc import Sequence

from nclib.data import disclosure
from nclib.data.silver import SilverPairs
from nclib.workbook import Workbook

LEAST_CODES = 3  # that make a map
WHICH = f"only codes that at least {disclosure.PATIENTS_FOR_A_CODE} patients have"
RULE = f"The data is not marked open, so {WHICH} are shown."
TOO_FEW = f"{RULE} Fewer than {LEAST_CODES} are that common, so there is no map."


def among(vocabulary: Sequence[str], workbook: Workbook) -> list[str]:
    """Return every code of open data. Of closed data, return the common ones, or none if they make no map."""
    if workbook.params.data.open:
        return list(vocabulary)
    silver = SilverPairs.read(workbook.silver.pairs.require()) if workbook.silver.is_planned else None
    common = disclosure.common_diagnoses(workbook.data.require(), silver)
    shown = [code for code in vocabulary if code in common]
    return shown if len(shown) >= LEAST_CODES else []


def are_too_few(workbook: Workbook) -> bool:
    """Return whether the finished stage `embeddings` was left without a map."""
    return not (workbook.embeddings.folder / "coordinates.parquet").exists()
