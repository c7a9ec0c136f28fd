"""The evidence table: the phrases with which coders justified their codes."""

from nclib.data.cleaning import CLEAN
from nclib.errors import UserError
from nclib.intake.database import Intake, bare
from nclib.intake.files import reader


def match(intake: Intake) -> None:
    """Make the table `evidence` from a source's `evidence_rows`, each joined to the code that was billed."""
    intake.db.execute(f"""
        CREATE TABLE justified AS
        SELECT codes.patient_id, given.encounter_id, system, codes.code, file, row,
               {CLEAN.replace("{}", "coalesce(phrase, '')")} AS phrase
        FROM evidence_rows AS given LEFT JOIN codes ON given.encounter_id = codes.encounter_id
             AND {bare("given.code")} = {bare("codes.code")}
             AND coalesce(given.patient_id = codes.patient_id, true);

        CREATE TABLE evidence AS
        SELECT DISTINCT * EXCLUDE (file, row) FROM justified WHERE code IS NOT NULL AND phrase != ''""")
    several = "(FROM justified QUALIFY count(DISTINCT patient_id) OVER (PARTITION BY file, row) > 1)"
    intake.refuse(several, "true", "several patients have this encounter's id; add a column patient_id")
    if not intake.count("evidence"):
        where = reader.first_place(intake.db, "justified", "true") or "data.files.evidence"
        raise UserError(f"{where}: no row of the evidence has a phrase and a code that its encounter has")
    cause = "the encounter does not have this code, so its evidence is left out"
    intake.remark("dropped_evidence_rows_not_billed", "justified", "code IS NULL", cause)
    cause = "the evidence has no phrase, and is left out"
    intake.remark("dropped_evidence_rows_empty", "justified", "code IS NOT NULL AND phrase = ''", cause)
    intake.counts["evidence_rows"] = intake.count("evidence")
