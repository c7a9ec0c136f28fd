"""The steps from any source to the prepared tables. DuckDB works on disk, so they may exceed memory."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from nclib import params
from nclib.data.sequences import Icd9Mapping
from nclib.intake import extras, sources
from nclib.intake.database import Intake
from nclib.intake.preparation import codes, evidence, listed, misfits, notes, splits
from nclib.intake.sources.lists import Lists
from nclib.system import logs, scratch

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_BEATS = 5


@contextmanager
def workspace(folder: Path) -> Iterator[Intake]:
    """Open a temporary database in a hidden folder inside `folder`."""
    with scratch.database(folder) as db, _heartbeat(db):
        yield Intake(db, folder)


@contextmanager
def _heartbeat(db: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Log the running query's progress, since one query can take many minutes."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_SECONDS_BETWEEN_BEATS):
            percent = db.query_progress()
            log.log(logs.COUNT, f"this step is at {percent:.0f}%" if 0 < percent < 100 else "still at it")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def build(intake: Intake, data: params.Data, lists: Lists | None, stop: listed.Stop) -> None:
    """Make notes, codes, splits, histories and lists in the database, with the slow notes last.

    `stop` is called with what is wrong if the data does not have the published lists' admissions.
    """
    if lists:
        listed.require_notes(data, stop)
    intake.code_system = sources.code_system(data)
    mapping = Icd9Mapping(data.seed, data.gem_path, keeps_retired=False)
    source = sources.load_codes(intake, data)
    codes.parse(intake, mapping)
    if data.extra_columns:
        extras.match(intake, data.extra_columns)
    misfits.require_us_editions(intake, is_declared=data.code_system == "icd10cm")
    if data.has_evidence:
        sources.load_evidence(intake, data)
        evidence.match(intake)
    if lists:
        listed.place(intake, lists, stop)
    if data.histories:
        other = replace(intake, counts=Counter())
        intake.db.execute("CREATE SCHEMA other; USE other")
        sources.load_codes(other, data.histories)
        codes.parse(other, replace(mapping, seed=data.histories.seed))
        splits.assign(other, data.histories.seed, data, fixed=False)
        intake.db.execute("USE main")
        intake.counts.update({f"history_source_{key}": count for key, count in other.counts.items()})
    sources.load_notes(intake, source)
    splits.assign(intake, data.seed, data, fixed=lists is not None)
    notes.assemble(intake)
    if data.translated:
        notes.require_translations(intake)
    if lists:
        listed.count(intake, lists, stop)
    codes.histories(intake, "other" if data.histories else "main")
