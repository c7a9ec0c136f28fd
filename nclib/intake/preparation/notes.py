"""The notes table: one summary an encounter at most, and no text on two sides of the split.

The text is stored once, where the source put it. These steps are views over it, and small tables of ids.
"""

import logging
from collections.abc import Iterator

import pyarrow as pa

from nclib.data.cleaning import FLAT_TEXT
from nclib.errors import UserError
from nclib.intake.database import Intake
from nclib.intake.files import scans
from nclib.intake.preparation import buckets
from nclib.params import TRANSLATION

log = logging.getLogger(__name__)


def assemble(intake: Intake) -> None:
    log.info("joining each encounter's summaries")
    _join_summaries(intake)
    log.info("looking for texts that stand in two splits")
    intake.db.execute(f"""
        CREATE TABLE prints AS
        SELECT note_id, patient_id, summary, strlen(text) AS size, md5_number({FLAT_TEXT}) AS print,
               list_position(['train', 'dev', 'test'], split) AS side
        FROM assembled_notes JOIN splits USING (patient_id);

        CREATE TABLE copies AS  -- the copy in test stays, so that the test set is the one that was asked for
        SELECT note_id FROM prints QUALIFY side < max(side) OVER (PARTITION BY print);

        CREATE VIEW notes AS FROM assembled_notes ANTI JOIN copies USING (note_id)""")
    intake.tally("""
        SELECT count(*) AS notes, count(*) FILTER (summary) AS summaries,
               (SELECT count(*) FROM copies) AS dropped_notes_copying_held_out
        FROM prints ANTI JOIN copies USING (note_id)""")
    parts = intake.count("written_notes")
    assembled = intake.count("prints")
    intake.counts["dropped_notes_empty"] += parts - assembled - intake.counts["note_rows_joined_to_summary"]


def require_translations(intake: Intake) -> None:
    query = "SELECT count(*), min(note_id) FROM notes WHERE len(string_split(lower(text), ?)) != 2"
    [(count, first)] = intake.rows(query, TRANSLATION)
    if count:
        raise UserError(
            f"data.translated: {count:,} notes, such as {first}, lack the one line {TRANSLATION} "
            "between the note and its English translation"
        )


def _join_summaries(intake: Intake) -> None:
    """Join each encounter's summaries into one note, under the id of the first. Two blank lines part them."""
    db = intake.db
    db.execute(f"""
        CREATE VIEW filled AS FROM written_notes WHERE text != '';

        CREATE TABLE several AS
        SELECT *, sum(size) OVER (ORDER BY patient_id, encounter_id)::BIGINT // {buckets.BYTES} AS bucket
        FROM (SELECT patient_id, encounter_id, true AS summary, count(*) AS parts, sum(length(text)) AS size
              FROM filled WHERE filled.summary GROUP BY patient_id, encounter_id HAVING count(*) > 1)""")
    query = f"SELECT encounter_id, parts FROM several WHERE size > {scans.NOTE_LIMIT} ORDER BY ALL LIMIT 1"
    if too_long := intake.rows(query):
        [(encounter, count)] = too_long
        raise UserError(
            f"data.path: the {count:,} notes of encounter {encounter} are together longer than "
            f"{scans.NOTE_LIMIT:,} characters; choose among them with data.summaries"
        )
    db.execute("CREATE TABLE joined AS SELECT * EXCLUDE (place) FROM filled LIMIT 0")
    query = "SELECT filled.*, bucket FROM filled JOIN several USING (patient_id, encounter_id, summary)"
    for parts in buckets.each(intake, query):
        db.register("parts", parts).execute("""
            INSERT INTO joined
            SELECT arg_min(note_id, place), patient_id, encounter_id, arg_min(category, place), true,
                   string_agg(text, repeat(chr(10), 3) ORDER BY place)
            FROM parts GROUP BY patient_id, encounter_id""").unregister("parts")
    intake.tally("SELECT coalesce(sum(parts - 1), 0) AS note_rows_joined_to_summary FROM several")
    db.execute("""
        CREATE VIEW assembled_notes AS
        SELECT * EXCLUDE (place) FROM filled ANTI JOIN several USING (patient_id, encounter_id, summary)
        UNION ALL FROM joined""")


def in_order(intake: Intake) -> Iterator[pa.Table]:
    """Yield the notes by patient and id, a part at a time."""
    intake.db.execute(f"""
        CREATE TABLE shelves AS
        SELECT patient_id, sum(sum(size)) OVER (ORDER BY patient_id)::BIGINT // {buckets.BYTES} AS bucket
        FROM prints GROUP BY patient_id""")
    for notes in buckets.each(intake, "FROM notes JOIN shelves USING (patient_id)"):
        yield notes.sort_by([("patient_id", "ascending"), ("note_id", "ascending")])
