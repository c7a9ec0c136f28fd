"""The last day of which anything may be known: one for all patients, or each one's own."""

import datetime
import os
from pathlib import Path
from typing import Any

import pandas as pd

from nclib import params
from nclib.errors import UserError
from nclib.intake import dates
from nclib.intake.database import Intake, or_null
from nclib.intake.files import scans
from nclib.intake.files.reader import Column

_DATES = ["as_of", "as_of_date", "index_date", "date", "cutoff", "cutoff_date"]


def load(intake: Intake, given: Any, source: params.Source, id_sql: str) -> None:
    """Take a date, or a table of patients and dates, and define the SQL function `as_of_day(patient)`."""
    if isinstance(given, pd.DataFrame):
        given.astype("string").to_parquet(intake.folder / "as_of.parquet")
        given = intake.folder / "as_of.parquet"
    if not (isinstance(given, Path) or scans.stem(os.path.basename(str(given)))):
        intake.as_of = str(_day(given))
        intake.db.execute(f"CREATE MACRO as_of_day(patient) AS DATE '{intake.as_of}'")
        return
    if not (path := Path(given).expanduser()).is_file():
        raise UserError(f"as-of: {path} is not a file")
    ids = [*source.columns.patient_id, "patient_id", "subject_id", "person_id"]
    columns = [Column("patient_id", ids, sql=id_sql, holds="ids"), Column("as_of", _DATES, sql=or_null("{}"))]
    intake.load("as_of_rows", [path], columns)
    intake.refuse("as_of_rows", "patient_id IS NULL", "the patient's id is empty")
    dates.add_date(
        intake, "as_of_rows", "as_of", source.model_copy(update={"columns": type(source.columns)()})
    )
    earlier = "(SELECT *, first(day) OVER (PARTITION BY patient_id ORDER BY row) AS was FROM as_of_rows)"
    intake.refuse(earlier, "day IS DISTINCT FROM was", "an earlier row gives this patient another date")
    intake.as_of = f"its patient's date in {path.name}"
    own_day = "SELECT min(own.day) FROM as_of_rows AS own WHERE own.patient_id = patient"
    intake.db.execute(f"CREATE MACRO as_of_day(patient) AS ({own_day})")


def _day(value: Any) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise UserError(f"as-of: {value!r} is not a date; write it as 2019-04-23, or name a table") from None


def drop_later(intake: Intake, table: str, patient: str, source: params.Source) -> None:
    """Delete a table's rows whose `day` is past the patient's last, or that might be."""
    last = f"as_of_day({table}.{patient})"
    cause = "the code has no date, so it may be a later one, and is left out"
    intake.remark("dropped_code_rows_without_date", table, "day IS NULL", cause)
    if lacking := intake.number(f"SELECT count(DISTINCT {patient}) FROM {table} WHERE {last} IS NULL"):
        intake.warn(f"{lacking:,} patients have no date in the as-of table, and are left out")
    too_late = f"SELECT 1 FROM {table} GROUP BY {patient} HAVING bool_and(day > {last})"
    if count := intake.number(f"SELECT count(*) FROM ({too_late})"):
        intake.warn(f"{count:,} patients have no code on or before {intake.as_of}, and are left out")
    intake.db.execute(f"DELETE FROM {table} WHERE NOT coalesce(day <= {last}, false)")
    if not intake.count(table):
        raise UserError(f"{source.path}: no code is dated on or before {intake.as_of}")
