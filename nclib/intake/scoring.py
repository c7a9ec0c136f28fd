"""`notecontrast score`: any system's ranked codes against gold ones."""

import logging
import re
from collections import Counter
from pathlib import Path

from nclib import icd
from nclib.errors import UserError
from nclib.evaluation import metrics
from nclib.intake import answers, spellings
from nclib.intake.database import Intake
from nclib.intake.files import reader
from nclib.system import logs
from nclib.system.scratch import in_memory

log = logging.getLogger(__name__)

Pairs = list[tuple[str, str]]  # of a note and a code

_IDS = ["note_id", *answers.IDS]
_FOREIGN_FRACTION = 0.1  # of the answers. More that are of another version than the gold codes get a warning.


def _read(path: Path, is_gold: bool = False) -> tuple[Pairs, set[str]]:
    """Return a file's pairs, each note's best first, and its notes, including those with no code."""
    with in_memory() as db, logs.only_warnings():
        intake = Intake(db, path.parent)
        answers.load(intake, reader.parts(path), _IDS)
        answers.rank(intake)
        if is_gold and intake.number("SELECT count(DISTINCT score) FROM loaded") > 1:
            raise UserError(f"{path} has a column of scores; the first file must hold the gold codes alone")
        code = r"regexp_replace(upper(code), '^ICD\w+:', '')"
        rows = intake.rows(f"SELECT id, {code} FROM answers ORDER BY id, value DESC, place")
    return [(note, spellings.unfloated(code)) for note, code in rows if code], {note for note, _ in rows}


def score_files(gold_path: str | Path, ranked_path: str | Path) -> dict[str, float]:
    gold_path = Path(gold_path).expanduser()
    ranked_path = Path(ranked_path).expanduser()
    gold, _ = _read(gold_path, is_gold=True)
    ranked, answered = _read(ranked_path)
    if not gold:
        raise UserError(f"{gold_path} has no rows of a note and a code")
    if unranked := sorted({note for note, _ in gold} - answered):
        log.info(f"Gold notes not in {ranked_path} score zero: {len(unranked)}, such as {unranked[0]}")
    spelled = _spellings([gold_path, ranked_path], [{code for _, code in each} for each in (gold, ranked)])
    _require_one_version(gold, ranked, spelled, ranked_path)
    return metrics.score_ranking(*([(note, spelled[code]) for note, code in each] for each in (gold, ranked)))


def _spellings(paths: list[Path], sets: list[set[str]]) -> dict[str, str]:
    """Map each code of the gold and of the ranked file to the spelling in which the two can be compared."""
    # An ICD-10 code is the same with or without its dot. Among ICD-9's, only the dot tells procedure 37.22
    # from diagnosis 372.2, so there it counts as long as both files write it.
    both_dotted = all(any("." in code for code in codes) for codes in sets)
    keeps_dots = both_dotted and any(re.fullmatch(r"\d+\.\d{0,2}", code) for code in sets[0])
    spelled = {code: code if keeps_dots else code.replace(".", "") for code in sets[0] | sets[1]}
    sets = [{spelled[code] for code in codes} for codes in sets]
    for path, written, meant in zip(paths, sets, reversed(sets), strict=True):
        lost = spellings.lost_zeros(written, meant, spellings.OF_PROCEDURES)
        if lost.description:
            log.info(
                f"{path} writes ICD-9 {lost.description}, so those of both files are compared in that form"
            )
            spelled = {code: lost.spell(now) for code, now in spelled.items()}
        lost = spellings.lost_zeros(written, meant)
        if lost.of_diagnoses:  # 428 may be 428.0, or a broad answer
            log.warning(
                f"{path} seems to write {lost.description}, and those count as wrong; export them as text"
            )
    return {code: now.rstrip(".") for code, now in spelled.items()}


def _require_one_version(gold: Pairs, ranked: Pairs, spelled: dict[str, str], path: Path) -> None:
    """Refuse ICD-9 answers to ICD-10 gold, or the reverse, and warn of a file that has many."""
    gold_codes = {code for _, code in gold}
    possible = {spelled[code] for code in gold_codes}
    wrong = Counter(code for _, code in ranked if spelled[code] not in possible)
    if wrong.total() <= _FOREIGN_FRACTION * len(ranked):
        return
    versions = set(map(_version, gold_codes)) - {None}
    foreign = [code for code, _ in wrong.most_common() if _version(code) not in {None, *versions}]
    if len(versions) == 1 and (count := sum(wrong[code] for code in foreign)) > _FOREIGN_FRACTION * len(
        ranked
    ):
        line = f"{path}: {count:,} of {len(ranked):,} answers are in {_version(foreign[0])}, such as "
        line += f"{foreign[0]}, and the gold codes are in {versions.pop()}"
        if wrong.total() == len(ranked):
            raise UserError(f"{line}; none can be right")
        log.warning(line)
    elif wrong.total() == len(ranked):
        log.warning(f"{path}: no answer, such as {icd.shown(ranked[0][1])}, is a gold code of any note")


def _version(code: str) -> str | None:
    found = {system[:4] for system in icd.SYSTEMS if icd.is_listed(code, system)}
    return {"icd9": "ICD-9", "icd1": "ICD-10"}[found.pop()] if len(found) == 1 else None
