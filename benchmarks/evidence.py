"""Does a code's score rest on its evidence? python benchmarks/evidence.py DIR [NOTES]

For the three best codes of some dev notes of a run, it deletes the evidence, and then as many other words.
"""

import re
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from nclib import cohort
from nclib.note_coder import NoteCoder, Span


def without(text: str, spans: list[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def main(out: Path, count: int) -> None:
    coder, rng, rows = NoteCoder.load(out / "coder"), np.random.default_rng(0), []
    ids = pd.read_parquet(out / "full" / "first_stage" / "ranking_dev.parquet")["note_id"].unique()
    for text in cohort.texts(out / "data", rng.permutation(ids.astype(str))[:count]):
        began = perf_counter()
        best = coder.code(text, top=3)
        cost = {"seconds": perf_counter() - began, "words": len(text.split())}
        for code in best:
            words = [Span(*word.span()) for word in re.finditer(r"\w+", without(text, code.evidence))]
            size = sum(len(text[start:end].split()) for start, end in code.evidence)
            others = [words[place] for place in rng.permutation(len(words))[:size]]
            row = cost | {"score": code.score}
            for name, spans in {"without evidence": code.evidence, "without other words": others}.items():
                scores = {one.code: one.score for one in coder.code(without(text, spans), top=400)}
                row[name] = scores.get(code.code, 0.0)
            rows.append(row)
    print(f"Means over {len(rows)} codes\n{pd.DataFrame(rows).mean().round(3).to_string()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 20)
