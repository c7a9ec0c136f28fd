"""How often the nearest of all billable codes is right, for the model icd10cm and for plain MiniLM.

python benchmarks/pretrained.py SET...

A set is codiesp.zip, whose test reports are read; a folder with notes.csv and codes.csv, each with
encounter_id; or a file with the columns term and code, such as benchmarks/everyday_names.tsv. Of such a
file, only names that training has not seen count. Every second one is dev's, and the others are test's.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from nclib import NoteContrast, params
from nclib.coder.lexicon import tabular
from nclib.data import cohort
from nclib.models import backbones, hub
from nclib.models.dual_encoder import name_vectors
from nclib.pretrained import names

COMPUTE = params.Compute(precision="native", token_budget=4096)
MOST_NAMES = 1200


def with_gold(notes: pd.DataFrame, codes: pd.DataFrame) -> pd.DataFrame:
    gold = codes.groupby("encounter_id")["code"].agg(tuple).rename("gold")
    return notes.join(gold, on="encounter_id", how="inner")[["text", "gold"]]


def sets(path: Path, seen: set[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield a name and a table of each `text` with its `gold` codes."""
    if path.is_dir():
        yield path.name, with_gold(*(pd.read_csv(path / f"{name}.csv") for name in ("notes", "codes")))
    elif path.suffix == ".zip":
        with tempfile.TemporaryDirectory() as folder:
            cohort.prepare(params.Data(format="codiesp", path=path), folder)
            notes, codes, splits = (cohort.read(folder, name) for name in ("notes", "codes", "splits"))
        notes = notes.merge(splits.query("split == 'test'"))
        yield "codiesp, test", with_gold(notes, codes.query("system == 'icd10cm'"))
    else:
        rows = pd.read_csv(path, sep="\t", comment="#", quoting=3)
        rows = rows[~rows["term"].str.lower().isin(seen)]
        if len(rows) > MOST_NAMES:
            rows = rows.sample(MOST_NAMES, random_state=0)
        table = pd.DataFrame({"text": rows["term"], "gold": [(code,) for code in rows["code"]]})
        yield f"{path.stem}, dev", table[::2]
        yield f"{path.stem}, test", table[1::2]


def scores(cosines: np.ndarray, codes: np.ndarray, gold: pd.Series) -> dict[str, float]:
    """A gold code may be a branch, and then any code below it is right."""
    ranked = list(zip(codes[np.argsort(-cosines)[:, :10]], gold, strict=True))
    return {
        "nearest": np.mean([best[0].startswith(own) for best, own in ranked]),
        "its category": np.mean([best[0][:3] in {code[:3] for code in own} for best, own in ranked]),
        "any of ten": np.mean([any(code.startswith(own) for code in best) for best, own in ranked]),
    }


def main(paths: list[Path]) -> None:
    ours = NoteContrast.load("icd10cm", COMPUTE, report=lambda _: None)
    plain = NoteContrast(
        backbones.load(params.Backbone(name=hub.MINILM, attention="dense"))[0], COMPUTE, ours.report
    )
    vocabulary = ours.model.codes.vocabulary
    codes = np.array(list(filter(tabular.load().is_billable, vocabulary.ids)))
    titles = list(map(vocabulary.system.title, codes))
    models = {
        "icd10cm": (ours, np.stack(ours.embed_codes(codes)["vector"])),
        "MiniLM": (plain, name_vectors(plain.model, titles, COMPUTE.token_budget).float().numpy()),
    }
    seen = {name.lower() for name in [*names.table()["name"], *titles]}
    rows = []
    for path in paths:
        for name, table in sets(path, seen):
            for model, (embedder, vectors) in models.items():
                cosines = np.stack(embedder.embed_notes(table["text"])["vector"]) @ vectors.T
                found = scores(cosines, codes, table["gold"])
                rows.append({"set": name, "texts": len(table), "model": model, **found})
    print(f"Among {len(codes):,} codes:\n{pd.DataFrame(rows).round(3).to_string(index=False)}")


if __name__ == "__main__":
    main(list(map(Path, sys.argv[1:])))
