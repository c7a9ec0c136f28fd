"""Notes that an export split over several numbered rows, as Epic's Clarity does."""

import logging

from nclib.intake.database import Intake
from nclib.intake.files import scans

log = logging.getLogger(__name__)

LINES = ["line", "line_number", "line_num", "line_no", "line_nbr", "note_line"]
_BYTES = 100_000_000  # of text are joined at once, since DuckDB sorts long texts in memory


def join(intake: Intake, table: str, keys: str, known: str, is_named: bool = False, text: str = "{}") -> None:
    """Put each note's text, in the order of `line`, into its first row, and delete its other rows.

    A note's rows share `keys`, where the condition `known` holds. `text` is SQL for the joined text. Unless
    the user named it, a `line` of words is something else.
    """
    db = intake.db
    number = "try_cast(line AS DOUBLE)"
    if is_named:
        intake.refuse(table, f"line IS NOT NULL AND {number} IS NULL", "the line is not a number")
    if not intake.count(table, f"{number} IS NOT NULL"):
        return
    log.info("joining the lines of each note")
    db.execute(f"""
        CREATE TABLE lines AS
        SELECT rowid AS id, arg_min(rowid, (file, row)) OVER rows_of_note AS note, file, row,
               {number} AS number, hash(text) AS print, coalesce(strlen(text), 0) AS size
        FROM {table} WHERE {known}
        WINDOW rows_of_note AS (PARTITION BY {keys})
        QUALIFY count(*) OVER rows_of_note > 1 AND count(line) OVER rows_of_note > 0""")
    unclear = """note IN (SELECT note FROM lines GROUP BY note, number
                          HAVING number IS NULL OR count(DISTINCT print) > 1)"""
    cause = "the rows of this note lack or repeat a line number, so they stay apart and in the file's order; "
    cause += "if they are several notes, give each a note_id"
    intake.remark("note_rows_with_unclear_lines", "lines", unclear, cause)
    db.execute(f"""
        DELETE FROM lines WHERE {unclear};

        CREATE TABLE parts AS  -- an export that joins notes to codes repeats each line for every code
        SELECT *, sum(size) OVER (ORDER BY note)::BIGINT // {_BYTES} AS bucket,
               sum(size) OVER (PARTITION BY note) AS note_size
        FROM (SELECT DISTINCT ON (note, number) * FROM lines ORDER BY id)""")
    limit = f"the lines of this note are together longer than {scans.NOTE_LIMIT:,} characters"
    intake.refuse("parts", f"note_size > {scans.NOTE_LIMIT}", limit)
    for (bucket,) in intake.rows("SELECT DISTINCT bucket FROM parts"):
        db.execute(f"""
            UPDATE {table} SET text = {text.replace("{}", "joined_text")}
            FROM (SELECT note, string_agg(text, chr(10) ORDER BY number) AS joined_text
                  FROM {table} JOIN parts ON {table}.rowid = parts.id WHERE bucket = {bucket} GROUP BY note)
            WHERE {table}.rowid = note""")
    later = f"DELETE FROM {table} WHERE rowid IN (SELECT id FROM lines WHERE id != note)"
    intake.counts["note_lines_joined"] += intake.number(later)
    db.execute("DROP TABLE lines; DROP TABLE parts")
