"""Does a code's score rest on its evidence? python benchmarks/evidence.py DIR [NOTES]

For the three best codes of some dev notes of a run, it deletes the evidence, and then as many other words.
The coder is the retriever alone, so the run need only have got as far as 06_retriever.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from nclib.coder.calibration import Calibrator
from nclib.coder.index import Index
from nclib.coder.note_coder import NoteCoder, Settings, Span
from nclib.coder.signals import Signals
from nclib.data import cohort
from nclib.params import TRANSLATION
from nclib.workbook import Workbook


def without(text: str, spans: list[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def main(out: Path, count: int) -> None:
    workbook = Workbook.open(out / "params.yaml")
    rng = np.random.default_rng(0)
    rows = []
    params = workbook.params
    folder = workbook.candidates.require()
    signals = Signals(Index.read(workbook.matcher.require(), params.compute))
    settings = Settings(0.5, params.retriever.candidates, params.retriever.denied == "demote")
    coder = NoteCoder(signals, Calibrator.read(folder), settings)
    ids = pd.read_parquet(folder / "ranking_dev.parquet")["note_id"].unique()
    for text in cohort.texts(workbook.data.folder, rng.permutation(ids.astype(str))[:count], lines=True):
        for code in coder.code(text, top=3):
            rest = without(text, code.evidence).replace(TRANSLATION, " " * len(TRANSLATION))  # it must stay
            words = [Span(*word.span()) for word in re.finditer(r"\w+", rest)]
            size = sum(len(text[start:end].split()) for start, end in code.evidence)
            others = [words[place] for place in rng.permutation(len(words))[:size]]
            row = {"score": code.score}
            for name, spans in {"without evidence": code.evidence, "without other words": others}.items():
                scores = {one.code: one.score for one in coder.code(without(text, spans), top=400)}
                row[name] = scores.get(code.code, 0.0)
            rows.append(row)
    print(f"Means over {len(rows)} codes\n{pd.DataFrame(rows).mean().round(3).to_string()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 20)
