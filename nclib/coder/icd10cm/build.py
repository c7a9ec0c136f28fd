"""Make the files that ship with this coder: python -m nclib.coder.icd10cm.build [codiesp.zip]

Run it after a change to the lexicon or to the edition of ICD-10-CM. CodiEsp's training reports fit the
calibrator, and its dev reports choose the threshold. Test is not read.
"""

import json
import re
import sys
import tempfile
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file
from scipy.special import expit

from nclib import params, pretrained
from nclib.coder import calibration, icd10cm, reading
from nclib.coder.catalogue import Catalogue, as_name
from nclib.coder.index import Index
from nclib.coder.lexicon import building, tabular
from nclib.coder.lexicon.mentions import SIDES
from nclib.coder.matcher import SpanMatcher
from nclib.coder.note_coder import FORMAT, Settings
from nclib.coder.signals import Signals
from nclib.data import cohort
from nclib.evaluation import metrics
from nclib.models import backbones, devices, hub
from nclib.pretrained import compact

SEED = 7
COMPUTE = params.Compute(precision="native", token_budget=4096)
NAME_STEP = 0.05  # a name's shipped vector then has a cosine of about 0.97 with its exact one
_LATER_ENCOUNTER = -4  # in place of a code's commonness, so that it does not crowd the shortlist
_SIDE = re.compile(r",? ?\b(?:right|left|bilateral)\b")


def catalogue() -> Catalogue:
    """Return the billable codes. Those that differ only in side or encounter share their names."""
    listed = tabular.load()
    names = defaultdict(list)
    sided = set()
    for name, code in reversed(building.names()):  # the one that counts most comes first
        words = listed.words.of_name(name)
        if listed.codes.get(words) == tabular.NO_CODE or "subsequent" in words:
            continue
        if words & SIDES and listed.codes.get(words - SIDES, "")[:3] == code[:3]:
            name = _SIDE.sub("", name)
            sided.add(tabular.stem_of(code))
        names[tabular.stem_of(code)].append(as_name(name))
    rows = []
    for code, title in building.billable().items():
        stem = listed.stem(code)
        rate = _LATER_ENCOUNTER if stem.sevenths.get(code) else stem.commonness
        if stem.code in sided:
            rate = min(rate, 0) - 1
        own = list(dict.fromkeys(names[stem.code] or [as_name(title)]))
        rows.append((f"{pretrained.NAME}:{code}", title, own, float(rate)))
    codes = pd.DataFrame(rows, columns=["label", "description", "names", "form_rate"]).set_index("label")
    return Catalogue(codes.assign(training_notes=0))


def pack_index(scratch: Path) -> None:
    encoder = backbones.load(params.Backbone(name=hub.MINILM, attention="dense"))[0]
    index = Index.build(devices.place(SpanMatcher(encoder), COMPUTE), catalogue())
    index.write(scratch)
    listed = scratch / "catalogue.parquet"
    pd.read_parquet(listed).to_parquet(listed, compression=None, use_dictionary=False)  # xz does better
    arrays = compact.of_files(scratch)
    arrays |= compact.of_weights(load_file(scratch / "model.safetensors"), lambda *_: 1e-6)
    arrays |= compact.of_name_vectors(index.catalogue.names, index.vectors.cpu().numpy(), NAME_STEP)
    groups = load_file(scratch / "names.safetensors")["groups"]
    compact.write(arrays | {"groups": groups.astype(np.int32)}, icd10cm.INDEX)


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


def calibrate(signals: Signals, tables: Path, folder: Path) -> Settings:
    calibrator = calibration.fit(*shortlists(signals, tables, "train")[:2], SEED)
    dev, hits, count = shortlists(signals, tables, "dev")
    logits = np.concatenate([calibration.demoted(calibrator.logits(note), note) for note in dev])
    missed = np.ones(count - sum(map(np.sum, hits)), bool)
    gold = np.concatenate([*hits, missed])
    scores = np.r_[logits, np.full(len(missed), -np.inf)]
    threshold = metrics.floored_threshold(gold[None], scores[None], calibration.NEGATED_CEILING)
    candidates = params.Retriever().candidates
    settings = Settings(float(expit(threshold)), candidates, True, precision=COMPUTE.precision, bills=True)
    calibrator.write(folder)
    record = json.dumps({"format": FORMAT, **asdict(settings)}, indent=1)
    (folder / "coder.json").write_text(record + "\n", encoding="utf-8")
    return settings


if __name__ == "__main__":
    data = params.Data(format="codiesp", path=Path(sys.argv[1]) if sys.argv[1:] else None)
    tabular.write(building.record())
    with tempfile.TemporaryDirectory() as name:
        index_folder, tables = Path(name, "index"), Path(name, "tables")
        tables.mkdir()
        cohort.prepare(data, tables)
        pack_index(index_folder)
        icd10cm.unpack_index(index_folder)  # so that the calibrator meets the vectors as users get them
        print(calibrate(Signals(Index.read(index_folder, COMPUTE), links=True), tables, icd10cm.SHIPPED))
