"""Make the weights that ship with this coder: python -m nclib.coder.icd10cm.calibrate [codiesp.zip]

CodiEsp's training reports fit the calibrator, and its dev reports choose the threshold. Test is not read.
"""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.special import expit

from nclib import params
from nclib.coder import calibration, icd10cm, reading
from nclib.coder.note_coder import FORMAT, Settings
from nclib.coder.signals import Signals
from nclib.data import cohort
from nclib.evaluation import metrics

SEED = 7


def shortlists(signals: Signals, tables: Path, split: str) -> tuple[list[np.ndarray], list[np.ndarray], int]:
    """Return each coded note's signals, which of its codes are right, and the number of gold codes."""
    gold = cohort.read(tables, "codes").query("system == 'icd10cm'").merge(cohort.read(tables, "splits"))
    gold = gold[gold["split"] == split].groupby("encounter_id")["code"].agg(list)
    encoder = signals.index.matcher.encoder
    texts = cohort.texts(tables, gold.index, lines=True)
    found = list(signals.shortlists([reading.read(text, encoder) for text in texts]))
    labels = signals.catalogue.codes.index.to_numpy(str)
    hits = []
    for note, codes in zip(found, gold, strict=True):
        # CodiEsp has incomplete codes, and those of 2018. Each counts for the best candidate below it.
        below = [np.char.startswith(labels[note.codes], f"icd10cm:{code[:7]}") for code in codes]
        hits.append(np.any([each & (each.cumsum() == 1) for each in below], 0))
    return [note.signals for note in found], hits, sum(map(len, gold))


def write(signals: Signals, tables: Path, folder: Path) -> Settings:
    calibrator = calibration.fit(*shortlists(signals, tables, "train")[:2], SEED)
    dev, hits, count = shortlists(signals, tables, "dev")
    logits = np.concatenate([calibration.demoted(calibrator.logits(note), note) for note in dev])
    missed = np.ones(count - sum(map(np.sum, hits)), bool)
    gold = np.concatenate([*hits, missed])
    scores = np.r_[logits, np.full(len(missed), -np.inf)]
    threshold = metrics.floored_threshold(gold[None], scores[None], calibration.NEGATED_CEILING)
    settings = Settings(
        float(expit(threshold)), params.Retriever().candidates, demotes_denied=True, bills=True
    )
    calibrator.write(folder)
    record = json.dumps({"format": FORMAT, **asdict(settings)}, indent=1)
    (folder / "coder.json").write_text(record + "\n", encoding="utf-8")
    return settings


if __name__ == "__main__":
    data = params.Data(format="codiesp", path=Path(sys.argv[1]) if sys.argv[1:] else None)
    with tempfile.TemporaryDirectory() as scratch:
        cohort.prepare(data, Path(scratch))
        print(write(Signals(icd10cm.index(), links=True), Path(scratch), icd10cm.SHIPPED))
