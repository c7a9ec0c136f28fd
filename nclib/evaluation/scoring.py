"""`notecontrast score`: any system's ranked codes against gold ones."""

import sys
from pathlib import Path

from nclib.data.sources import reader
from nclib.errors import UserError
from nclib.evaluation import metrics


def _comparable(pairs: list[tuple[str, str]], ignore_dots: bool) -> list[tuple[str, str]]:
    return [(note, code.upper().replace(".", "") if ignore_dots else code.upper()) for note, code in pairs]


def score_files(gold_path: Path, ranked_path: Path) -> dict[str, float]:
    gold, ranked = reader.read_pairs(gold_path), reader.read_pairs(ranked_path)
    if not gold:
        raise UserError(f"{gold_path} has no rows of a note and a code")
    if unranked := sorted({note for note, _ in gold} - {note for note, _ in ranked}):
        count, first = len(unranked), unranked[0]
        print(f"Gold notes not in {ranked_path} score zero: {count}, such as {first}", file=sys.stderr)
    # An ICD-10 code is the same with or without its dot. Among ICD-9's, only the dot tells procedure 37.22
    # from diagnosis 372.2, so there it counts as long as both files write it.
    both_dotted = all(any("." in code for _, code in pairs) for pairs in (gold, ranked))
    numeric = any(code[0].isdigit() and "." in code for _, code in gold)
    ignore_dots = not (both_dotted and numeric)
    return metrics.score_ranking(_comparable(gold, ignore_dots), _comparable(ranked, ignore_dots))
