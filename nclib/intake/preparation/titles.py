"""The titles of the billed codes, from the data's own dictionary."""

from nclib import icd
from nclib.intake import systems
from nclib.intake.database import Intake, bare

_LONGEST = 400  # characters. ICD-10-PCS's longest title has under 300.


def match(intake: Intake) -> None:
    """Make the table `titles` from `given_titles`. A code with two different titles gets neither.

    A code system of the user's has its own titles.
    """
    rows = intake.rows(f"""
        SELECT DISTINCT system, spellings.code, label, given.code, title
        FROM spellings JOIN given_titles AS given ON {bare("spellings.code")} = {bare("given.code")}
        WHERE length(title) <= {_LONGEST}""")
    fitting = [
        (system, code, " ".join(title.split()))
        for system, code, label, written, title in rows
        if not intake.code_system and systems.allows(label, system) and icd.is_shaped(written, system)
    ]
    intake.register("fitting", ["system", "code", "title"], fitting)
    intake.db.execute("""
        CREATE TABLE titles AS
        SELECT system, code, min(title) AS title FROM fitting
        GROUP BY ALL HAVING count(DISTINCT title) = 1""")
    intake.counts["codes_described_by_the_data"] = intake.count("titles")
