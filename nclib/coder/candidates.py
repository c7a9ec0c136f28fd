"""Another system's candidates for the task full, from a table or from KEPT's files of MSMN's output."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nclib import icd, params
from nclib.data import labels
from nclib.data.sources import archive, reader, scans
from nclib.data.sources.archive import Member
from nclib.data.sources.intake import Intake, or_null, trimmed, whole
from nclib.data.sources.lists import SPLITS
from nclib.data.sources.reader import Column
from nclib.errors import UserError
from nclib.system.reporting import Report, silent

if TYPE_CHECKING:  # the command line calls `find`, and should start without torch
    from nclib.data.tasks import Task
    from nclib.evaluation.rankings import Ranking

_KEY = "retriever.candidates_path"
_KEPT = re.compile(r"(train|dev|test)_predtop\d+\.txt$")
_IDS = ["encounter_id", "hadm_id", "admission_id", "admission", "_id", "id"]
_CODE = Column("code", ["code", "icd_code", "icd9_code", "icd10_code", "label"], sql=or_null("{}"))
_COLUMNS = [
    Column("encounter_id", _IDS, sql=whole(trimmed("{}"))),
    _CODE,
    Column("score", ["score", "probability", "prob", "logit"], required=False, sql=trimmed("{}")),
    Column("rank", required=False, sql=trimmed("{}")),
]
_MISSING_SHARE = 0.01  # of a split's notes. Up to this they score zero; more mean the wrong file.


def find(path: Path) -> list[Member]:
    """Find the candidates' files and check their headers. KEPT's three come in the order of the splits."""
    is_single = path.is_file() and not (path.suffix == ".zip" and zipfile.is_zipfile(path))
    members: list[Member] = [path] if is_single else list(archive.members(path).values())
    if kept := [(match[1], file) for file in members if (match := _KEPT.search(file.name))]:
        for split in SPLITS:
            if (count := [name for name, _ in kept].count(split)) != 1:
                raise UserError(f"{_KEY}: give a folder with one mimic3_{split}_predtop50.txt, not {count}")
        return [dict(kept)[split] for split in SPLITS]
    files = [file for file in members if scans.stem(file.name)]
    if not files:
        raise UserError(
            f"{_KEY}: {path} holds no CSV, TSV, Parquet or JSON Lines table of admission and code; "
            "pickles and bare arrays are not read"
        )
    for file in files:
        if not scans.begins_with_pair(file) and _CODE.numeric_in(reader.describe(file, _COLUMNS)):
            raise UserError(f"{file}: the codes are numbers, which lose their zeros; write them as text")
    return files


def read(
    run: params.Params, task: Task, scratch: Path, report: Report = silent
) -> tuple[dict[str, Ranking], dict[str, int]]:
    """Return each split's best `retriever.candidates` codes for a note, and counts of what was left out."""
    from nclib.data import preparation

    assert run.retriever.candidates_path
    files = find(run.retriever.candidates_path)
    is_kept = bool(_KEPT.search(files[0].name))
    with preparation.workspace(scratch, report) as intake:
        reader.create_table(intake.db, "loaded", _COLUMNS)
        for file in files:
            if is_kept:
                _load_kept(intake, file, task.notes[SPLITS[files.index(file)]])
            elif scans.begins_with_pair(file):
                rows = reader.read_numbered_pairs(file)
                pairs = pd.DataFrame(rows, columns=["row", "encounter_id", "code"])
                intake.db.append("loaded", pairs.assign(file=str(file)), by_name=True)
            else:
                intake.load("loaded", [file], _COLUMNS)
        _give_values(intake)
        names = _give_labels(intake, task, run.task.parsing)
        rankings = {split: _ranking(intake, task, split, names, run.retriever.candidates) for split in SPLITS}
    for split in SPLITS[:2] if is_kept else ():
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
    rows = list(zip(ordered["encounter_id"], lines, range(1, len(lines) + 1), strict=True))
    intake.register("lines", ["encounter_id", "line", "row"], rows, row="int64")
    query = f"""INSERT INTO loaded SELECT encounter_id, {or_null("code")}, NULL, rank, ?, row
                FROM (SELECT *, unnest(codes) AS code, generate_subscripts(codes, 1) AS rank
                      FROM (SELECT *, string_split(line, ';') AS codes FROM lines))"""
    intake.db.execute(query, [str(file)])


def _give_values(intake: Intake) -> None:
    """Give each row a value, higher for better: its score, else minus its rank, else minus its place."""
    intake.counts["rows"] = intake.count("loaded")
    intake.counts["dropped_rows_without_code"] = intake.number("DELETE FROM loaded WHERE code IS NULL")
    intake.refuse("loaded", "coalesce(encounter_id, '') = ''", "the admission's id is empty")
    value = "-row_number() OVER (PARTITION BY encounter_id ORDER BY file, row)"
    for column, sign in [("rank", "-"), ("score", "")]:
        if intake.count("loaded", f"{column} != ''"):
            value = f"{sign}TRY_CAST(replace({column}, ',', '.') AS FLOAT)"
            is_number = f"coalesce(isfinite({value}), false)"
            intake.refuse("loaded", f"NOT {is_number}", f"the {column} is not a number")
    intake.db.execute(f"CREATE VIEW valued AS SELECT encounter_id, code, row, {value} AS value FROM loaded")


def _give_labels(intake: Intake, task: Task, parsing: str) -> pd.Index:
    """Map each spelling to a label and return the labels. One that no note has stays, and is never right."""
    written = [code for (code,) in intake.rows("SELECT DISTINCT code FROM loaded ORDER BY 1")]
    known = set(task.labels.index)
    systems = sorted({label.partition(":")[0] for label in known})
    dotted = any("." in code for code in written)
    found = []
    for code in written:
        try:
            found.append(label_of(code, systems, dotted, parsing, known))
        except UserError as error:
            intake.refuse("loaded", "code = '" + code.replace("'", "''") + "'", str(error))
    names = task.labels.index.append(pd.Index(sorted(set(found) - known), dtype=str))
    intake.counts["codes_outside_the_task"] = len(names) - len(known)
    places = pd.DataFrame({"code": pd.array(written, dtype=str), "place": names.get_indexer(found)})
    intake.db.register("places", places)
    return names


def label_of(code: str, systems: Collection[str], dotted: bool, parsing: str, known: Collection[str]) -> str:
    """Return a code's label. If the file is `dotted`, every dot counts. `icd9pcs:3722` names its system."""
    system, _, text = code.upper().rpartition(":")
    if "icd9pcs" in systems and re.fullmatch(r"\d\d?\.", text):
        if parsing == "correct":
            raise UserError(f"{code!r} is a procedure that has lost its zeros; set task.parsing=literature")
        return labels.of("icd9pcs", text, parsing)
    fitting = []
    for each in [system.lower()] if system.lower() in systems else [] if system else systems:
        try:
            parsed = icd.parse(text, each)
        except UserError:
            continue
        if system or not dotted or parsed.code == text.rstrip("."):
            label = labels.of(each, parsed.code, parsing)
            fitting.append((label, label in known or parsed.origin == "catalogue"))
    real = [label for label, is_real in fitting if is_real]
    if len(real) > 1:
        raise UserError(f"{code!r} could be {' or '.join(real)}; write the codes with their dots")
    if not fitting:
        raise UserError(f"{icd.shown(code)} is not a code of {' or '.join(systems)}")
    return real[0] if real else fitting[0][0]


def _ranking(intake: Intake, task: Task, split: str, names: pd.Index, depth: int) -> Ranking:
    from nclib.evaluation.rankings import NOTHING, Ranking

    notes = task.notes[split]
    intake.db.register("wanted", notes[["encounter_id"]].assign(note=np.arange(len(notes))))
    rows = intake.db.execute(f"""
        SELECT note::INTEGER AS note, place::INTEGER AS place, max(value)::FLOAT AS best
        FROM valued JOIN wanted USING (encounter_id) JOIN places USING (code) GROUP BY note, place
        QUALIFY row_number() OVER (PARTITION BY note ORDER BY best DESC, place) <= {depth}
        ORDER BY note, best DESC, place""").fetchnumpy()
    ranking = Ranking.from_rows(names, len(notes), *map(np.asarray, rows.values()))
    missing = notes["encounter_id"][ranking.places[:, 0] == NOTHING]
    intake.counts[f"{split}_notes_without_candidates"] = len(missing)
    if len(missing):
        share = f"{len(missing):,} of {len(notes):,} {split} admissions"
        line = f"{_KEY}: {share} have no candidate, such as {missing.iloc[0]}"
        if len(missing) > _MISSING_SHARE * len(notes):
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
