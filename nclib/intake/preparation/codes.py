"""Billed codes in their one spelling, with their ICD-10 targets; and each patient's history of them."""

import logging
from collections import Counter

import pyarrow as pa

from nclib import icd
from nclib.code_systems import ICD10CM, named
from nclib.data.sequences import Icd9Mapping
from nclib.errors import UserError
from nclib.intake import gem
from nclib.intake.database import Intake
from nclib.intake.files import scans
from nclib.intake.preparation import misfits, titles

log = logging.getLogger(__name__)

_MALFORMED_FRACTION = 0.01  # up to this they are slips. More mean a wrong system, or leading zeros lost.


def parse(intake: Intake, mapping: Icd9Mapping) -> None:
    """Make the table `codes`. Python parses each spelling once, and SQL joins them to millions of rows."""
    log.info("parsing codes")
    own, spelled, malformed = intake.code_system or ICD10CM, {}, {}
    for system, written in intake.rows("SELECT DISTINCT system, written FROM billed ORDER BY ALL"):
        try:
            spelled[system, written] = named(system, own).spelled(written) if system else icd.refuse(written)
        except UserError as error:
            hint = system and misfits.better(written, system)
            malformed[system, written] = str(error) + (f", but {misfits.hint(*hint)}" if hint else "")
    rows = [
        (system, written, code, gem.alternatives(f"{system}:{code}", mapping, own))
        for (system, written), code in spelled.items()
    ]
    nested = pa.list_(pa.list_(pa.string()))
    intake.register("spellings", ["system", "written", "code", "targets"], rows, targets=nested)
    dropped = _malformed_rows(intake, malformed) if malformed else 0
    titles.match(intake)
    query = f"""
        CREATE TABLE codes AS
        SELECT DISTINCT patient_id, encounter_id, date, system, code, coalesce({gem.DRAW}, []) AS icd10
        FROM billed JOIN spellings USING (system, written) JOIN encounters USING (patient_id, encounter_id)"""
    intake.db.execute(query, {"seed": str(mapping.seed)})
    intake.tally(f"""
        SELECT count(*) AS code_rows, {dropped} AS dropped_code_rows_malformed,
               (SELECT count(*) FROM billed) - {dropped} - count(*) AS dropped_code_rows_repeated,
               count(DISTINCT (system, code)) AS distinct_codes,
               count(DISTINCT code) FILTER (system = 'icd9cm' AND icd10 = []) AS unmapped_codes,
               count(*) FILTER (system = 'icd9cm' AND icd10 = []) AS unmapped_code_rows
        FROM codes""")
    distinct = {(system, code) for (system, _), code in spelled.items()}
    mapped = [code for system, code in distinct if system == "icd9cm"]
    intake.counts["codes_mapped_to_successors"] = sum(
        gem.targets(code, mapping.gem_path, mapping.keeps_retired)
        != gem.targets(code, mapping.gem_path, True)
        for code in mapped
    )
    if intake.code_system:  # it has every code that was kept
        return
    misfits.warn(intake)
    origins = Counter(icd.parse(code, system).origin for system, code in distinct)
    intake.counts.update(
        codes_described_by_other_edition=origins["edition"],
        codes_described_by_ancestor=origins["ancestor"],
        unknown_codes=len(with_standing(intake, icd.Standing.UNKNOWN)),
        codes_known_by_ancestor=len(with_standing(intake, icd.Standing.ANCESTOR)),
    )


def with_standing(intake: Intake, standing: icd.Standing) -> list[str]:
    """List such codes as system:code, the commonest first, less those of the data's own dictionary."""
    if intake.code_system:
        return []
    query = """SELECT system, code FROM codes ANTI JOIN titles USING (system, code)
               GROUP BY system, code ORDER BY count(*) DESC, system, code"""
    return [
        f"{system}:{code}" for system, code in intake.rows(query) if icd.standing(code, system) == standing
    ]


def _malformed_rows(intake: Intake, causes: dict[tuple[str, str], str]) -> int:
    rows = "billed ANTI JOIN spellings USING (system, written)"
    query = f"SELECT file, row, system, written FROM {rows} ORDER BY file, abs(row), written LIMIT 1"
    [(file, row, system, written)] = intake.rows(query)
    count = intake.count(rows)
    total = intake.count("billed")
    line = f"{scans.place(file, row)}: {causes[system, written]} ({count:,} of {total:,} codes are malformed"
    if count > _MALFORMED_FRACTION * total:
        raise UserError(f"{line}); {icd.DECLARE}")
    intake.warn(f"{line}, and are left out)")
    return count


def histories(intake: Intake, schema: str) -> None:
    """Make the table that the code encoder learns from. A patient keeps any split that the notes gave."""
    log.info("building code histories")
    intake.db.execute(f"""
        CREATE TABLE visits AS  -- a row an encounter with a code for pretraining
        SELECT patient_id, encounter_id, list(DISTINCT part) AS parts,
               coalesce(of_notes.split, of_codes.split) AS split,
               -- With no dates every encounter is on day 0. With some, an undated one has no day.
               if(count(date) OVER patient = 0, 0, date - min(date) OVER patient)::INTEGER AS day
        FROM (SELECT patient_id, encounter_id, date, unnest(icd10) AS part FROM {schema}.codes)
        JOIN {schema}.splits AS of_codes USING (patient_id)
        LEFT JOIN main.splits AS of_notes USING (patient_id)
        GROUP BY patient_id, encounter_id, date, of_notes.split, of_codes.split
        WINDOW patient AS (PARTITION BY patient_id);

        CREATE TABLE sets AS  -- of two equal encounters, the one with the lower id stays
        SELECT row_number() OVER () AS id, *, count(*) OVER (PARTITION BY patient_id, day) AS of_day,
               list_bit_or([1::UBIGINT << (hash(part) % 64) FOR part IN parts]) AS bits
        FROM (SELECT patient_id, min(encounter_id) AS encounter_id, day, list_sort(parts) AS parts, split
              FROM visits WHERE split != 'test' AND day IS NOT NULL GROUP BY ALL);

        -- Without dates a patient's thousands of encounters share a day. One that has all of another's codes
        -- has its rarest too, so only those pairs meet, and `bits` rules most of them out cheaply.
        CREATE TABLE histories AS
        WITH members AS (SELECT id, patient_id, day, bits, unnest(parts) AS part FROM sets WHERE of_day > 1),
        rarest AS (
            FROM (SELECT *, count(*) OVER (PARTITION BY patient_id, day, part) AS holders FROM members)
            QUALIFY row_number() OVER (PARTITION BY id ORDER BY holders, part) = 1),
        pairs AS (
            SELECT this.id AS small, that.id AS large FROM rarest AS this JOIN members AS that
            USING (patient_id, day, part) WHERE this.id != that.id AND this.bits & that.bits = this.bits)
        SELECT patient_id, encounter_id, day, unnest(parts) AS code, split FROM sets
        WHERE id NOT IN (SELECT small FROM pairs JOIN sets AS this ON this.id = small
                         JOIN sets AS that ON that.id = large WHERE list_has_all(that.parts, this.parts))""")
    intake.tally(f"""
        WITH kept AS (SELECT count(DISTINCT (patient_id, encounter_id)) FROM histories)
        SELECT (SELECT count(DISTINCT patient_id) FROM histories) AS history_patients,
               (FROM kept) AS history_encounters,
               (SELECT count(*) FROM histories) AS history_code_rows,
               (SELECT count(*) FROM {schema}.encounters) - count(*) AS history_dropped_encounters_uncoded,
               count(*) FILTER (split = 'test') AS history_dropped_encounters_test,
               count(*) FILTER (split != 'test' AND day IS NULL) AS history_dropped_encounters_undated,
               count(*) FILTER (split != 'test' AND day IS NOT NULL) - (FROM kept)
                   AS history_dropped_encounters_contained
        FROM visits""")
