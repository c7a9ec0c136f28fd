"""Past the paper: model-labelled pairs for data with many notes and few codes, and the cloze on them."""

import json
from pathlib import Path

from nclib.store.contents import MANIFEST

MODEL_LABELLED = (
    "It trained on silver pairs, which are model-labelled and not in the paper. "
    "Their teacher was calibrated on dev."
)


def notice(folder: Path) -> str:
    """Return a sentence for the user of a stage's folder if silver pairs went into it, and else ""."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):  # a checkpoint is of use without its manifest
        return ""
    return MODEL_LABELLED if manifest.get("model_labelled") else ""
