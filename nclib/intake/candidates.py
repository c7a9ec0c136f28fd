"""Another system's candidates for the task full, from a table or from KEPT's files of MSMN's output."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from nclib import icd, params
from nclib.code_systems import ICD10CM, CodeSystem
from nclib.data import labels
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation.rankings import NOTHING, Ranking
from nclib.intake import answers, preparation, spellings
from nclib.intake.database import Intake, id_in_digits
from nclib.intake.files import archive, reader, scans
from nclib.intake.files.archive import Member
from nclib.intake.sources.lists import SPLITS

log = logging.getLogger(__name__)

_KEY = "retriever.candidates_path"
_KEPT = re.compile(r"(train|dev|test)_predtop\d+\.txt$")
_MISSING_FRACTION = 0.01  # of a split's notes. Up to this they score zero; more mean the wrong file.
_OUTSIDE_FRACTION = (
    0.05  # of a system's candidates. A model that learned this task's labels gives next to none.
)


def find(path: str | Path) -> list[Member]:
    """Find the candidates' files and check their headers. KEPT's three come in the order of the splits."""
    path = Path(path).expanduser()
    members: dict[str, Member] = archive.members(path) if reader.is_folder(path) else {path.name: path}
    if kept := [(match[1], file) for file in members.values() if (match := _KEPT.search(file.name))]:
        for split in SPLITS:
            if (count := [name for name, _ in kept].count(split)) != 1:
                raise UserError(f"{_KEY}: give a folder with one mimic3_{split}_predtop50.txt, not {count}")
        return [dict(kept)[split] for split in SPLITS]
    files = list(reader.tables_among(members).values())
    if not files:
        raise UserError(
            f"{_KEY}: {path} holds no {scans.KINDS} table of admission and code; "
            "pickles and bare arrays are not read"
        )
    for file in files:
        answers.named_columns(file)
    return files


def read(run: params.Params, task: Task, scratch: str | Path) -> tuple[dict[str, Ranking], dict[str, int]]:
    """Return each split's best `retriever.candidates` codes for a note, and counts of what was left out."""
    assert run.retriever.candidates_path
    files = find(run.retriever.candidates_path)
    is_kept = bool(_KEPT.search(files[0].name))
    with preparation.workspace(Path(scratch)) as intake:
        if is_kept:
            for split, file in zip(SPLITS, files, strict=True):
                _load_kept(intake, file, task.notes[split])
        answers.load(intake, [] if is_kept else files)
        answers.rank(intake, "admission")
        intake.counts["rows"] = intake.count("answers")
        intake.counts["dropped_rows_without_code"] = intake.number("DELETE FROM answers WHERE code IS NULL")
        names = _give_labels(intake, task, run.task.parsing)
        rankings = {split: _ranking(intake, task, split, names, run.retriever.candidates) for split in SPLITS}
    if is_kept:
        for split in ("train", "dev"):
            _require_aligned(rankings[split], task, split)
    return rankings, dict(intake.counts)


def _load_kept(intake: Intake, file: Member, notes: pd.DataFrame) -> None:
    """Load a line a note, of codes between semicolons. With no ids, they go by patient, then admission."""
    lines = reader.read_text(file).rstrip().splitlines()
    if len(lines) != len(notes):
        raise UserError(
            f"{file} has {len(lines):,} lines and no ids, and the split has {len(notes):,} notes; "
            "give a table of admission and code instead"
        )
    ordered = notes.sort_values(["patient_id", "encounter_id"], key=lambda ids: ids.str.zfill(20))
    rows = enumerate(zip(ordered["encounter_id"], lines, strict=True), 1)
    answers.add(intake, file, [(row, name, line, None) for row, (name, line) in rows])


def _give_labels(intake: Intake, task: Task, parsing: str) -> pd.Index:
    """Map each spelling to its labels, and return them all. One that no note has stays, and is wrong."""
    written = intake.rows("SELECT code, count(*) FROM answers GROUP BY 1 ORDER BY 2 DESC, 1")
    uses = Counter[str]()
    for code, count in written:
        uses[spellings.unfloated(code)] += count
    known = set(task.labels.index)
    systems = sorted({label.partition(":")[0] for label in known})
    dotted = any("." in code for code in uses)
    found = _respelled(intake, uses, task.labels.index, dotted)
    for code in [code for code in uses if code not in found]:
        try:
            found[code] = [label_of(code, systems, dotted, parsing, known, task.system)]
        except UserError as error:
            is_this = (
                f"'{code}' IN (code, {id_in_digits('code')})"  # `answers.rank` leaves no quote in a code
            )
            intake.refuse("answers", is_this, str(error))
    outside = {code: each[0] for code in uses if (each := found[code])[0] not in known}
    names = task.labels.index.append(pd.Index(sorted(set(outside.values())), dtype=str))
    intake.counts["codes_outside_the_task"] = len(names) - len(known)
    for system in systems:
        ours = [code for code in uses if found[code][0].startswith(f"{system}:")]
        strays = [code for code in ours if code in outside]
        count = sum(uses[code] for code in strays)
        total = sum(uses[code] for code in ours)
        if count > _OUTSIDE_FRACTION * total:
            intake.warn(
                f"{_KEY}: {count:,} of {total:,} {system} candidates are no label of the task, and can "
                f"only be wrong, such as {', '.join(strays[:5])}; were they made for these labels?"
            )
    places = [
        (code, names.get_loc(label)) for code, _ in written for label in found[spellings.unfloated(code)]
    ]
    intake.register("places", ["code", "label_place"], places, label_place="int32")
    return names


def _respelled(
    intake: Intake, written: Collection[str], known: pd.Index, dotted: bool
) -> dict[str, list[str]]:
    """Map each ICD-9 code, if the file's have lost zeros, to every label that would be written so."""
    own = {label: label.partition(":")[2] for label in known if label.startswith("icd9")}
    own = own if dotted else {label: code.replace(".", "") for label, code in own.items()}
    lost = spellings.lost_zeros(written, own.values())
    if not lost.description:
        return {}
    by_spelling = defaultdict(list)
    for label, code in own.items():
        by_spelling[lost.spell(code)].append(label)
    found = {code: by_spelling[lost.spell(code)] for code in written if lost.spell(code) in by_spelling}
    several = [f"{code} for {' and '.join(each)}" for code, each in found.items() if len(each) > 1]
    line = f"{_KEY} writes {lost.description}, and each is matched to its label"
    if several:
        intake.warn(f"{line}; {len(several):,} stand for several, such as {several[0]}, and propose them all")
    else:
        log.info(line)
    return found


def label_of(
    code: str,
    systems: Collection[str],
    dotted: bool,
    parsing: str,
    known: Collection[str],
    own: CodeSystem = ICD10CM,
) -> str:
    """Return a code's label. If the file is `dotted`, every dot counts. `icd9pcs:3722` names its system."""
    if "icd9pcs" in systems and (lost := re.fullmatch(r"(?i:icd9pcs:)?(\d\d?)\.|(\d)\.0", code)):
        return labels.of("icd9pcs", f"00.{(lost[1] or lost[2]).zfill(2)}", parsing)  # 66. was 00.66
    fitting = spellings.readings(code, systems, parsing, dotted, own)
    if not fitting:  # CAML's rule for ICD-9's dots, when used on ICD-10, writes E116.5 and 02.HV33Z
        in_icd10 = [system for system in systems if system in ("icd10cm", "icd10pcs")]
        undotted = spellings.readings(code.replace(".", ""), in_icd10, parsing)
        fitting = {label: True for label, is_complete in undotted.items() if is_complete or label in known}
    real = [label for label, is_complete in fitting.items() if is_complete or label in known]
    if len(real) > 1:
        raise UserError(
            f"{code!r} could be {' or '.join(real)}; write each with its dot or its system, as here"
        )
    if not fitting:
        raise UserError(f"{icd.shown(code)} is not a code of {' or '.join(systems)}")
    return [*real, *fitting][0]


def _ranking(intake: Intake, task: Task, split: str, names: pd.Index, depth: int) -> Ranking:
    notes = task.notes[split]
    intake.db.register("wanted", notes[["encounter_id"]].assign(note=np.arange(len(notes))))
    rows = intake.db.execute(f"""
        SELECT note::INTEGER AS note, label_place, max(value)::FLOAT AS best
        FROM answers JOIN wanted ON id = encounter_id JOIN places USING (code) GROUP BY note, label_place
        QUALIFY row_number() OVER (PARTITION BY note ORDER BY best DESC, min(place), label_place) <= {depth}
        ORDER BY note, best DESC, min(place), label_place""").fetchnumpy()
    ranking = Ranking.from_rows(names, len(notes), *map(np.asarray, rows.values()))
    missing = notes["encounter_id"][ranking.places[:, 0] == NOTHING]
    intake.counts[f"{split}_notes_without_candidates"] = len(missing)
    if len(missing):
        how_many = f"{len(missing):,} of {len(notes):,} {split} admissions"
        line = f"{_KEY}: {how_many} have no candidate, such as {missing.iloc[0]}"
        if len(missing) > _MISSING_FRACTION * len(notes):
            raise UserError(f"{line}; the re-ranker needs them for train, dev and test")
        intake.warn(line)
    return ranking


def _require_aligned(ranking: Ranking, task: Task, split: str) -> None:
    """Stop unless the lines miss far fewer gold codes than they would on other patients' notes."""
    positives = task.positives[split]
    others = positives[np.roll(np.arange(positives.shape[0]), positives.shape[0] // 2)]
    missed, by_chance = (1 - ranking.hits(each).sum() / each.sum() for each in (positives, others))
    if missed > 0.8 * by_chance:
        raise UserError(
            f"{_KEY}: the {split} lines fit their notes no better than other notes, so they are not in the "
            "order of patient and admission; give a table of admission and code instead"
        )
