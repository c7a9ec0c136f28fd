"""Score `nclib.assertion` on NegEx's test kit: python benchmarks/assertion.py FILE [even|odd]

The kit is by Wendy Chapman and colleagues (github.com/chapmanbe/negex), and is not in this repository. FILE
has a header and six columns between tabs: number, finding, sentence, negation, temporality and experiencer.
The rules were developed on the even rows, counted from 1 after the header.
"""

import csv
import re
import sys
from pathlib import Path

import nclib

ROWS = {"all": slice(None), "even": slice(1, None, 2), "odd": slice(0, None, 2)}


def located(finding: str, sentence: str) -> tuple[int, int] | None:
    """Find the finding in its sentence, where the kit mostly writes it in capitals."""
    pattern = r"\s*".join(map(re.escape, finding.upper().split()))
    found = re.search(pattern, sentence) or re.search(pattern, sentence, re.IGNORECASE)
    return found.span() if found and found[0] else None


def main(path: Path, part: str) -> None:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:][ROWS[part]]
    spans = [located(row[1], row[2]) for row in rows]
    said = [nclib.assertion(row[2], *at) if at else "affirmed" for row, at in zip(rows, spans, strict=True)]
    labels = {
        "negated": [row[3].strip().lower() == "negated" for row in rows],
        "family": [row[5].strip().lower() != "patient" for row in rows],
        "hypothetical": [row[4].strip().lower() in ("not particular", "hypothetical") for row in rows],
    }
    print(f"{len(rows)} rows; {spans.count(None)} findings are not in their sentence, and count as affirmed")
    print(f"{'':14}{'labelled':>9}{'precision':>11}{'recall':>8}{'F1':>7}")
    for kind, gold in labels.items():
        hits = sum(is_gold and ours == kind for is_gold, ours in zip(gold, said, strict=True))
        calls = said.count(kind)
        wanted = sum(gold)
        precision = hits / max(calls, 1)
        recall = hits / max(wanted, 1)
        f1 = 2 * hits / max(calls + wanted, 1)
        print(f"{kind:14}{wanted:9}{precision:11.3f}{recall:8.3f}{f1:7.3f}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], *([part] for part in ROWS)):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "all")
