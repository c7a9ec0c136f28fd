"""Whatever can code a note, by its folder: icd10cm, a coder, or a fine-tuned stage."""

from pathlib import Path

from nclib.coder import icd10cm
from nclib.coder.note_coder import Coder, NoteCoder
from nclib.errors import UserError
from nclib.params import Compute


def load(folder: str | Path, compute: Compute | None = None) -> Coder:
    folder = icd10cm.resolve(folder)
    if seeds := sorted(folder.glob("seed_*/checkpoint.json")):
        raise UserError(f"{folder} has a model for each seed; give one, such as {seeds[0].parent}")
    is_a_coder = (folder / "coder.json").exists() or (folder / "catalogue.parquet").exists()
    if is_a_coder or not (folder / "checkpoint.json").exists():
        return NoteCoder.load(folder, compute)
    from nclib.coder import finetuned  # a coder need not wait for what this imports

    return finetuned.load(folder, compute)
