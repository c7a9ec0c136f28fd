"""Score the coder that needs no training, as it answers by default.

python benchmarks/icd10cm.py notes FOLDER    FOLDER has notes.csv and codes.csv, each with encounter_id
python benchmarks/icd10cm.py names FILE      FILE has the columns code and term, separated by tabs
"""

import sys
from pathlib import Path

import pandas as pd

from nclib.coder.note_coder import NoteCoder

SAMPLE = 600  # names


def on_notes(coder: NoteCoder, folder: Path) -> str:
    notes, codes = (pd.read_csv(folder / f"{name}.csv") for name in ("notes", "codes"))
    gold = set(zip(codes["encounter_id"], codes["code"], strict=True))
    answers = zip(notes["encounter_id"], coder.code(notes["text"]), strict=True)
    given = {(note, code.code) for note, own in answers for code in own}
    right = len(gold & given)
    counts = f"{len(notes)} notes: {len(gold)} gold codes, {len(given)} given, {right} right"
    return f"{counts}; F1 {2 * right / (len(gold) + len(given)):.3f}"


def on_names(coder: NoteCoder, path: Path) -> str:
    """A list's code may be a branch, and then any code below it is right."""
    names = pd.read_csv(path, sep="\t")
    names = names.sample(min(SAMPLE, len(names)), random_state=0)
    first = [own[0].code if own else "" for own in coder.code(names["term"], top=1)]
    right = sum(map(str.startswith, first, names["code"]))
    return f"{len(names)} names: the first code is right for {right / len(names):.3f}"


if __name__ == "__main__":
    score = {"notes": on_notes, "names": on_names}[sys.argv[1]]
    print(score(NoteCoder.load("icd10cm"), Path(sys.argv[2])))
