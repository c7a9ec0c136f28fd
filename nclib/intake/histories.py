"""The histories of patients who are to be embedded, built by the very step that builds training's."""

import tempfile
from pathlib import Path

import pandas as pd

from nclib.data.sequences import EXTRA
from nclib.intake import preparation
from nclib.intake.preparation import codes


def build(rows: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """Turn what `to_embed.histories` returns into rows of the table `histories`.

    Also return how many encounters were left out for having no date, though the patient's others do.
    """
    with tempfile.TemporaryDirectory() as scratch, preparation.workspace(Path(scratch)) as intake:
        intake.db.register("given", rows)
        intake.db.execute("""
            CREATE VIEW codes AS
            SELECT patient_id::TEXT AS patient_id, encounter_id::TEXT AS encounter_id, date::DATE AS date,
                   [code::TEXT] AS icd10
            FROM given WHERE code IS NOT NULL;
            CREATE VIEW encounters AS SELECT DISTINCT patient_id, encounter_id FROM codes;
            CREATE VIEW splits AS SELECT DISTINCT patient_id, 'train' AS split FROM codes""")
        codes.histories(intake, "main")
        keys = ["patient_id", "encounter_id", "code"]
        extras = rows[[*keys, *(name for name in rows if name.startswith(EXTRA))]].drop_duplicates(keys)
        table = intake.db.sql("FROM histories").df()
        if len(extras.columns) > len(keys):
            table = table.merge(extras, how="left")
        return table, intake.counts["history_dropped_encounters_undated"]
