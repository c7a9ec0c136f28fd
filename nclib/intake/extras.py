"""The user's extra columns of the codes table, such as age, as a number for each encounter's code."""

from collections.abc import Sequence

from nclib.data.sequences import EXTRA
from nclib.intake.database import Intake, or_null
from nclib.intake.files.reader import Column


def columns(names: Sequence[str]) -> list[Column]:
    advice = "data.extra_columns names it"
    return [Column(f"extra_{n}", [name], sql=or_null("{}"), advice=advice) for n, name in enumerate(names)]


def keep(intake: Intake, table: str, names: Sequence[str]) -> None:
    """Take the numbers out of a loaded table, by file and row. A decimal comma is read as a point."""
    numbers = [
        rf"try_cast(regexp_replace(extra_{n}, ',(\d{{1,2}})$', '.\1') AS DOUBLE)" for n in range(len(names))
    ]
    for n, (name, number) in enumerate(zip(names, numbers, strict=True)):
        is_wrong = f"extra_{n} IS NOT NULL AND NOT coalesce(isfinite({number}), false)"
        intake.refuse(table, is_wrong, f"{name.upper()} is not a number, as data.extra_columns must be")
    listed = ", ".join(f"{number} AS extra_{n}" for n, number in enumerate(numbers))
    intake.db.execute(f"CREATE TABLE extra_rows AS SELECT file, row, {listed} FROM {table}")


def match(intake: Intake, names: Sequence[str]) -> None:
    """Make the table `extras`, once `codes` is made. Where rows repeat a code, it gets their mean."""
    quoted = ['"' + (EXTRA + name).replace('"', '""') + '"' for name in names]
    means = ", ".join(f"avg(extra_{n}) AS {name}" for n, name in enumerate(quoted))
    intake.db.execute(f"""
        CREATE TABLE extras AS
        SELECT patient_id, encounter_id, part AS code, {means}
        FROM (SELECT patient_id, encounter_id, file, row, unnest(icd10) AS part
              FROM billed JOIN spellings USING (system, written)
              JOIN codes USING (patient_id, encounter_id, system, code))
        JOIN extra_rows USING (file, row) GROUP BY ALL""")
