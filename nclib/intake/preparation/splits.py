"""Each patient's split."""

from nclib import params
from nclib.errors import UserError
from nclib.intake.database import Intake


def assign(intake: Intake, seed: int, data: params.Data, fixed: bool) -> None:
    """Give each patient the split that came with the data, or else train.

    Unless that split is `fixed`, a dev or test side that it lacks is drawn from the training patients:
    they are put in the order of a seeded hash, and cut by `dev_share` and `test_share`.
    """
    intake.db.execute("""
        CREATE TABLE given AS
        SELECT patient_id, split
        FROM (SELECT patient_id FROM encounters UNION SELECT patient_id FROM written_notes)
        LEFT JOIN published USING (patient_id)""")
    placed = intake.count("given", "split IS NOT NULL")
    if intake.count("published") and not fixed:
        _check_splits_file(intake, placed)
    fractions = {"test": data.test_share, "dev": data.dev_share}
    drawn = [] if fixed else [side for side in fractions if not intake.count("given", f"split = '{side}'")]
    if placed and drawn:
        intake.warn(f"the splits file has no {' or '.join(drawn)} patient, so some are drawn from train")
    sizes = {side: f"greatest(1, round({fractions[side]}::DOUBLE * count(*) OVER ()))" for side in drawn}
    order = f"coalesce(split, 'train') != 'train', md5('{seed}:' || patient_id)"
    intake.db.execute(f"""
        CREATE TABLE splits AS
        SELECT patient_id, CASE WHEN split != 'train' THEN split WHEN place <= in_test THEN 'test'
                                WHEN place <= in_test + in_dev THEN 'dev' ELSE 'train' END AS split
        FROM (SELECT *, {sizes.get("test", 0)} AS in_test, {sizes.get("dev", 0)} AS in_dev,
                     row_number() OVER (ORDER BY {order}) AS place FROM given)""")
    intake.tally("""
        SELECT count(*) AS patients,
               count(*) FILTER (split = 'train') AS train_patients,
               count(*) FILTER (split = 'dev') AS dev_patients,
               count(*) FILTER (split = 'test') AS test_patients,
               (SELECT count(*) FROM encounters) AS encounters,
               (SELECT count(*) - count(date) FROM encounters) AS encounters_without_date
        FROM splits""")


def _check_splits_file(intake: Intake, placed: int) -> None:
    if not placed:
        raise UserError("data.path: no patient of the splits file has a note or a code; do the ids agree?")
    unplaced = intake.count("given") - placed
    absent = intake.count("published") - placed
    if unplaced:
        intake.counts["patients_not_in_splits_file"] = unplaced
        intake.warn(f"patients who are not in the splits file are put in train: {unplaced:,}")
    if absent:
        intake.counts["patients_only_in_splits_file"] = absent
        intake.warn(f"patients of the splits file who have no note and no code: {absent:,}")
