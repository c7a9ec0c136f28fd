"""The steps from any source to the prepared tables. DuckDB works on disk, so they may exceed memory."""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from nclib import params
from nclib.data import sources
from nclib.data.preparation import codes, evidence, listed, notes, splits
from nclib.data.sources.intake import Intake
from nclib.data.sources.lists import Lists
from nclib.system import parallel
from nclib.system.reporting import Report, silent

_MEGABYTES = 2000  # past these DuckDB spills to disk. By default it would first fill the machine.
_THREADS = 8  # each needs memory that cannot be spilled
_QUIET_SECONDS = 15


@contextmanager
def workspace(folder: Path, report: Report | None = None) -> Iterator[Intake]:
    """Open a temporary database in a hidden folder inside `folder`. Long steps report as they go."""
    config: dict = {"memory_limit": f"{_MEGABYTES}MB", "threads": min(parallel.cores(), _THREADS)}
    with (
        tempfile.TemporaryDirectory(prefix=".scratch-", dir=folder) as scratch,
        duckdb.connect(Path(scratch).absolute() / "cohort.duckdb", config=config) as db,
    ):
        db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        db.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
        with _heartbeat(db, report or silent) as step:
            try:
                yield Intake(db, folder, step)
            except RuntimeError as error:  # DuckDB's answer to Ctrl-C
                db.interrupt()
                if "interrupted" in str(error):
                    raise KeyboardInterrupt from None
                raise


@contextmanager
def _heartbeat(db: duckdb.DuckDBPyConnection, report: Report) -> Iterator[Report]:
    """Pass lines on, and repeat the latest with the running query's progress while no new one comes."""
    lines, ended = ["preparing"], threading.Event()

    def step(line: str) -> None:
        if not line.startswith("warning"):
            lines.append(line)
        report(line)

    def beat() -> None:
        seen = 0
        while not ended.wait(_QUIET_SECONDS):
            if seen == len(lines):
                percent = db.query_progress()
                report(lines[-1] + (f", {percent:.0f}%" if 0 < percent < 100 else ", still at it"))
            seen = len(lines)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield step
    finally:
        ended.set()
        thread.join()


def build(intake: Intake, data: params.Data, lists: Lists | None, stop: Report) -> None:
    """Make notes, codes, splits, histories and lists in the database, with the slow notes last.

    `stop` is called with what is wrong if the data does not have the published lists' admissions.
    """
    if lists:
        listed.require_notes(data, stop)
    source = sources.load_codes(intake, data)
    codes.parse(intake, data.seed, data.gem_path)
    if data.has_evidence:
        sources.load_evidence(intake, data)
        evidence.match(intake)
    if lists:
        listed.place(intake, lists, stop)
    if data.histories:
        other = replace(intake, counts=Counter())
        intake.db.execute("CREATE SCHEMA other; USE other")
        sources.load_codes(other, data.histories)
        codes.parse(other, data.histories.seed, data.gem_path)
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
