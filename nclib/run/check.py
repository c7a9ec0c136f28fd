"""`notecontrast check`: prepare the data as a run would, say what is in it, and keep nothing."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock

from nclib import icd
from nclib.data.cleaning import FLAT_TEXT
from nclib.errors import UserError
from nclib.intake import preparation, sources
from nclib.intake.database import Intake
from nclib.intake.preparation import codes
from nclib.intake.preparation.listed import Stop
from nclib.intake.sources import lists
from nclib.params import Params

log = logging.getLogger(__name__)

_SAMPLE = 2000  # of the long summaries, and of the other long notes, are tokenized
_EXAMPLES = 8
_LOCK = ".lock"
_NOTES_GIVEN = ("notes", "note_rows_joined_to_summary", "dropped_notes_copying_held_out")
_ODD_CODES = {
    "unknown_codes": "Unknown codes (in no catalogue; kept)",
    "ancestor_codes": "Codes in no edition, known only through a broader code (kept)",
    "unmapped_codes": "Unmapped codes (no ICD-10 target; not in pretraining)",
}
_DROPPED = {
    "dropped_empty_rows": "rows: empty",
    "dropped_notes_empty": "notes: no text once cleaned",
    "dropped_notes_repeated": "notes: the same text as another of the encounter",
    "dropped_notes_copying_held_out": "notes: the same text as one in dev or test",
    "dropped_notes_copying_labelled": "notes: copies of labelled reports",
    "dropped_code_rows_repeated": "codes: repeated within an encounter",
    "dropped_code_rows_without_code": "code rows: no code",
    "dropped_code_rows_without_encounter": "codes: no encounter, or an unknown one",
    "dropped_code_rows_malformed": "codes: malformed",
    "dropped_code_rows_ambiguous": "codes: in ICD-9 and in ICD-10, with nothing to say which",
    "dropped_code_rows_not_icd": "codes: not ICD-9 or ICD-10",
    "dropped_code_rows_not_in_system": "codes: not of data.code_system",
    "rows_of_other_events": "events: neither an ICD code nor a note",
}


def run(params: Params) -> dict[str, Any]:
    """Return the findings that `--json` prints. An unreadable file is a UserError; the rest are warnings."""
    data = params.data
    problems: list[str] = []
    stop = problems.append

    try:
        published = lists.read(data) if data.lists else None
    except UserError as error:
        published = None
        stop(f"{error}; the split here is drawn instead")
    with scratch(params.out) as folder, preparation.workspace(folder) as intake:
        preparation.build(intake, data, published, stop)
        counts = dict(intake.counts)
        findings = {
            "data": sources.title(data),
            "patients": counts["patients"],
            "encounters": counts["encounters"],
            "notes": sum(counts[key] for key in _NOTES_GIVEN),
            "code_rows": counts["code_rows"],
            "distinct_codes": counts["distinct_codes"],
            "dropped": {key: counts[key] for key in _DROPPED if counts.get(key)},
            **_odd_codes(intake),
            "cut": _cut(intake, params),
            "counts": counts,
        }
        _look_ahead(intake, params, stop)
    warnings = intake.warnings + sources.unlinkable(data)
    if problems:
        warnings.insert(0, f"a run would stop: {problems[0]}")
    return findings | {"warnings": warnings}


def beside(out: Path) -> Path | None:
    """Choose where the notes' scratch folder goes: beside a run's folder, not in the system's, if allowed."""
    parent = next(folder for folder in out.parents if folder.exists())
    return parent if os.access(parent, os.W_OK) else None


@contextmanager
def scratch(out: Path) -> Iterator[Path]:
    """Yield a private folder for a copy of the notes, which is deleted even if this process is killed."""
    parent = beside(out) or Path(tempfile.gettempdir())
    for left in parent.glob(".check-*"):  # by a power cut, or by a kill that took the cleaner too
        with suppress(OSError):  # it is in use, or is a colleague's
            if any(left.iterdir()):  # an empty one is about to be locked
                with FileLock(left / _LOCK, timeout=0):
                    shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=".check-", dir=parent) as folder, FileLock(Path(folder, _LOCK)):
        # The cleaner's input closes when this process ends, however it ends.
        cleaner = ["sh", "-c", 'read _; rm -rf -- "$0"', folder]
        with subprocess.Popen(cleaner, stdin=subprocess.PIPE, start_new_session=True):
            yield Path(folder)


def _odd_codes(intake: Intake) -> dict[str, list[str]]:
    """List the codes of each kind of `_ODD_CODES` as system:code, the commonest first."""
    unmapped = intake.rows("""
        SELECT system || ':' || code FROM codes WHERE system = 'icd9cm'
        GROUP BY 1 HAVING bool_and(icd10 = []) ORDER BY count(*) DESC, 1""")
    return {
        "unknown_codes": codes.with_standing(intake, icd.Standing.UNKNOWN),
        "ancestor_codes": codes.with_standing(intake, icd.Standing.ANCESTOR),
        "unmapped_codes": [label for (label,) in unmapped],
    }


def _cut(intake: Intake, params: Params) -> dict[str, dict[str, float]] | None:
    """Estimate, for each model length, the fraction of notes and of summaries that are longer."""
    if not intake.counts["notes"]:
        return None
    log.info("measuring the notes in tokens")
    # torch and transformers take seconds to import.
    from nclib.data.tokenizing import BatchTokenizer
    from nclib.models import backbones

    try:
        tokenizer = BatchTokenizer(backbones.load_tokenizer(params.backbone))
    except (OSError, ValueError, UserError):
        name = params.backbone.name
        intake.warn(f"backbone.name: {name} has no tokenizer within reach, so notes were not measured")
        return None
    limits = sorted({params.note_lm.max_length, params.contrastive_8k.max_length})
    longer = {}
    for summary in (True, False):
        # A token is at least a byte, so shorter notes need no tokenizing; nor does the far end of a long one.
        rows = f"notes WHERE summary = {summary} AND strlen(text) > {limits[0] - 3}"
        ids = [note_id for (note_id,) in intake.rows(f"SELECT note_id FROM {rows} ORDER BY md5(note_id)")]
        query = f"""SELECT left({FLAT_TEXT}, {20 * limits[-1]}) FROM notes
                    WHERE note_id IN (SELECT unnest(?::TEXT[]))"""
        texts = [text for (text,) in intake.rows(query, ids[:_SAMPLE])]
        batches = [pa.array(texts[start : start + 100]) for start in range(0, len(texts), 100)]
        lengths = [length for batch in batches for length in tokenizer(batch).value_lengths().to_pylist()]
        for limit in limits:  # two tokens frame a note
            longer[summary, limit] = sum(n > limit - 2 for n in lengths) * len(ids) / max(1, len(lengths))
    notes, summaries = intake.counts["notes"], max(1, intake.counts["summaries"])
    fractions = {}
    for limit in limits:
        cut = longer[True, limit]
        fractions[str(limit)] = {"notes": (cut + longer[False, limit]) / notes, "summaries": cut / summaries}
    return fractions


def _look_ahead(intake: Intake, params: Params, stop: Stop) -> None:
    """Warn of what the data does not allow, and of what a later stage would trip over."""
    data, counts, least = params.data, intake.counts, params.code_encoder.min_encounters
    hint = "; if their file has another name, set data.files.{}" if data.format == "tables" else ""
    if not counts["notes"]:
        intake.warn("the data has no notes, so only the code encoder can be trained" + hint.format("notes"))
    if not counts["code_rows"]:
        intake.warn("the data has no codes, so there is no coding task to learn" + hint.format("codes"))
    if counts["notes"] and counts["code_rows"]:
        coded = "notes SEMI JOIN codes USING (patient_id, encounter_id) JOIN splits USING (patient_id)"
        if empty := [s for s in lists.SPLITS if not intake.count(coded, f"summary AND split = '{s}'")]:
            stop(f"no {empty[0]} encounter has both a summary and a code; do the files' ids agree?")
    joins_all_notes = data.format in ("tables", "meds", "omop") and not data.summaries
    if joins_all_notes and counts["note_rows_joined_to_summary"]:
        advice = "data.summaries chooses among them"
        intake.warn(f"all the notes of an encounter are joined into its summary; {advice}")
    if (
        counts["code_rows"]
        and data.format not in ("codiesp", "pubmed")
        and not intake.count("codes", "date IS NOT NULL")
    ):
        column = "; data.columns.date names their column" if data.format == "tables" else ""
        intake.warn(f"the codes have no dates, so each patient's encounters are put on one day{column}")
    if counts["code_rows"] or data.histories:
        frequent = f"""(SELECT split FROM histories GROUP BY patient_id, split
                        HAVING count(DISTINCT encounter_id) >= {least})"""
        if empty := [s for s in ("train", "dev") if not intake.count(frequent, f"split = '{s}'")]:
            lack = f"no {empty[0]} patient has {least} coded encounters"
            intake.warn(f"code_encoder.min_encounters: {lack}, so a run that trains the code encoder stops")


def in_words(findings: dict[str, Any]) -> str:
    counts = findings["counts"]
    sides = ", ".join(f"{counts[f'{split}_patients']:,} {split}" for split in lists.SPLITS)
    lines = [
        f"Data: {findings['data']}",
        f"{findings['patients']:>12,} patients ({sides})",
        f"{findings['encounters']:>12,} encounters",
        f"{findings['notes']:>12,} notes, which give {counts['summaries']:,} summaries",
        f"{findings['code_rows']:>12,} code rows, of {findings['distinct_codes']:,} distinct codes",
        f"{counts['history_patients']:>12,} patients with a code history to pretrain on",
    ]
    for task in ("top50", "rare50", "full"):
        if sizes := [f"{counts[key]:,} {s}" for s in lists.SPLITS if (key := f"listed_{task}_{s}") in counts]:
            lines.append(f"Listed for {task}: {', '.join(sizes)}")
    lines.append("Dropped:" if findings["dropped"] else "Dropped: nothing")
    lines += [f"{count:>12,} {_DROPPED[key]}" for key, count in findings["dropped"].items()]
    for key, title in _ODD_CODES.items():
        examples = ", ".join(findings[key][:_EXAMPLES])
        lines.append(f"{title}: {len(findings[key]):,}" + (f", such as {examples}" if examples else ""))
    for limit, fractions in (findings["cut"] or {}).items():
        of = f"{fractions['notes']:.1%} of notes, {fractions['summaries']:.1%} of summaries"
        lines.append(f"Cut at {int(limit):,} tokens: {of}")
    return "\n".join([*lines, *(f"Warning: {line}" for line in findings["warnings"])])
