"""The published lists against the data: they split the patients, and their counts are checked."""

from collections.abc import Callable

import pyarrow as pa

from nclib import params
from nclib.errors import UserError
from nclib.intake import sources
from nclib.intake.database import Intake
from nclib.intake.sources.lists import COUNTS, SPLITS, Listed, Lists

Stop = Callable[[str], None]  # is told what is wrong. A run raises it, and `check` lists it.

_RELEASES = {"caml": "MIMIC-III v1.4", "edin": "MIMIC-IV v2.2 with MIMIC-IV-Note v2.2"}


def require_notes(data: params.Data, stop: Stop) -> None:
    if not sources.has_notes(data):
        advice = "; if MIMIC-IV-Note is elsewhere, set data.notes_path" if data.format == "mimic4" else ""
        stop(f"data.lists needs discharge summaries, and {data.path} has no notes{advice}")


def place(intake: Intake, lists: Lists, stop: Stop) -> None:
    """Give each listed patient a split. This needs no notes, so a wrong download shows within seconds."""
    intake.counts["lists_are_published"] = int(not lists.altered)
    if lists.altered:
        intake.warn(
            f"data.lists_path: these are not the published files: {', '.join(lists.altered)}; "
            "scores on them cannot be compared with the literature's"
        )
    intake.register("listed", Listed._fields, lists.rows, labels=pa.list_(pa.string()))
    torn = intake.rows("""
        SELECT patient_id, string_agg(DISTINCT task || ' ' || split, ', ' ORDER BY task || ' ' || split)
        FROM listed JOIN encounters USING (encounter_id)
        GROUP BY patient_id HAVING count(DISTINCT split) > 1 ORDER BY ALL LIMIT 1""")
    if torn:
        raise UserError(f"data.lists: patient {torn[0][0]} is on two sides of the split ({torn[0][1]})")
    intake.db.execute("""
        INSERT INTO published
        SELECT DISTINCT patient_id, split FROM listed JOIN encounters USING (encounter_id)""")
    if not lists.altered and (gap := _first_gap(lists, _found(intake, "encounters"), "are in the data")):
        stop(gap)


def count(intake: Intake, lists: Lists, stop: Stop) -> None:
    """Make the table `lists`, of the listed admissions that have a summary among the prepared notes."""
    listed = _found(intake, "listed")
    found = _found(intake, "(FROM assembled_notes WHERE summary)")
    kept = _found(intake, "(FROM notes WHERE summary)")
    for (task, split), size in listed.items():
        here = found.get((task, split), 0)
        usable = kept.get((task, split), 0)
        intake.counts[f"listed_{task}_{split}"] = usable
        intake.counts[f"listed_{task}_{split}_missing"] = size - here
        intake.counts[f"listed_{task}_{split}_copies"] = here - usable
        if here > usable:
            intake.warn(
                f"data.lists: {here - usable:,} {task} {split} admissions are left out, "
                "since their summary is also a note of a later split"
            )
    if gap := _first_gap(lists, found, "have a summary in the data"):
        (intake.warn if lists.altered else stop)(gap)
    if lists.altered and (missing := sum(listed.values()) - sum(found.values())):
        intake.warn(f"data.lists: entries whose admission has no summary in the data: {missing:,}")
    for task in COUNTS[lists.name]:
        if empty := [split for split in SPLITS if (task, split) not in kept]:
            stop(f"data.lists: no admission of the {task} {empty[0]} list has a summary in the data")
    intake.db.execute("""
        CREATE TABLE lists AS
        FROM listed WHERE encounter_id IN (SELECT encounter_id FROM notes WHERE summary)""")


def _found(intake: Intake, rows: str) -> dict[tuple[str, str], int]:
    query = f"""SELECT task, split, count(*) FROM listed
                WHERE encounter_id IN (SELECT encounter_id FROM {rows}) GROUP BY ALL ORDER BY ALL"""
    return {(task, split): size for task, split, size in intake.rows(query)}


def _first_gap(lists: Lists, found: dict[tuple[str, str], int], verb: str) -> str | None:
    for task, sizes in COUNTS[lists.name].items():
        for split, size in zip(SPLITS, sizes, strict=True):
            if (here := found.get((task, split), 0)) != size:
                why = "" if lists.altered else f"; the lists need the whole of {_RELEASES[lists.name[:4]]}"
                return (
                    f"data.lists: {here:,} admissions of the {task} {split} list {verb}, and the published "
                    f"count is {size:,}{why}"
                )
    return None
