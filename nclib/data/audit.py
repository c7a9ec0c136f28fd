"""The leakage audit. It reads the prepared tables, and takes nothing about their making on trust.

All that follows picks its rows by these tables' splits: the code encoder and its vocabulary from
`histories`, the language model and the pairs from `notes`, and the tasks' labels and priors from `lists`.
"""

from collections.abc import Mapping
from pathlib import Path

from nclib.data import cohort
from nclib.data.cleaning import FLAT_TEXT
from nclib.errors import UserError
from nclib.system import scratch

_LEAKS = {  # preparation makes none of these, so any is a reason not to train
    "patients_in_two_splits": "patients are in two splits",
    "patients_in_no_split": "patients have notes or codes but no split",
    "test_patients_in_histories": "test patients are in the code histories, and so in the vocabulary",
    "dev_patients_in_training_histories": "dev patients are in the training histories",
    "listed_admissions_in_another_split": "listed admissions belong to a patient of another split",
}
_COPIES = [("train", "test"), ("train", "dev"), ("dev", "test")]


def run(tables: str | Path) -> dict[str, int]:
    """Count what was examined (names that end in `_checked`) and the leaks, which should all be 0."""
    counts: dict[str, int] = {}
    with scratch.database(Path(tables).expanduser().parent) as db:

        def tally(query: str) -> None:
            row = db.sql(query)
            counts.update(zip(row.columns, row.fetchall()[0], strict=True))

        for name in ("notes", "codes", "splits", "histories"):
            cohort.attach(db, tables, name)
        tally("""
            WITH seen AS (SELECT DISTINCT patient_id, histories.split AS used_as, splits.split
                          FROM histories JOIN splits USING (patient_id))
            SELECT count(*) FILTER (split = 'test') AS test_patients_checked,
                   count(*) - count(DISTINCT patient_id) AS patients_in_two_splits,
                   (SELECT count(*) FROM ((SELECT patient_id FROM notes UNION SELECT patient_id FROM codes)
                                          EXCEPT SELECT patient_id FROM splits)) AS patients_in_no_split,
                   (SELECT count(DISTINCT patient_id) FROM seen WHERE split = 'test')
                       AS test_patients_in_histories,
                   (SELECT count(*) FROM seen WHERE split = 'dev' AND used_as = 'train')
                       AS dev_patients_in_training_histories
            FROM splits""")
        tally(f"""
            SELECT coalesce(sum(copies), 0) AS notes_checked,
                   count(*) FILTER (train AND test) AS texts_in_train_and_test,
                   count(*) FILTER (train AND dev) AS texts_in_train_and_dev,
                   count(*) FILTER (dev AND test) AS texts_in_dev_and_test
            FROM (SELECT count(*) AS copies, bool_or(split = 'train') AS train,
                         bool_or(split = 'dev') AS dev, bool_or(split = 'test') AS test
                  FROM notes JOIN splits USING (patient_id) GROUP BY md5_number({FLAT_TEXT}))""")
        if cohort.has(tables, "lists"):
            cohort.attach(db, tables, "lists")
            tally("""
                SELECT count(DISTINCT encounter_id) AS listed_admissions_in_another_split
                FROM lists JOIN notes USING (encounter_id) JOIN splits USING (patient_id)
                WHERE lists.split != splits.split""")
    return counts


def require_no_leak(counts: Mapping[str, int], leaks: Mapping[str, str] = _LEAKS) -> None:
    """Stop if a held-out patient would be trained on. Shared texts only get a warning."""
    for key, finding in leaks.items():
        if counts.get(key):
            raise UserError(f"leakage audit: {counts[key]:,} {finding}; delete the run's data folder")


def warnings(counts: Mapping[str, int]) -> list[str]:
    """Describe the leaks that `run` found. Empty means all is well."""
    lines = [f"{counts[key]:,} {finding}" for key, finding in _LEAKS.items() if counts.get(key)]
    advice = "delete the run's data folder to be rid of them"
    for first, second in _COPIES:
        if copies := counts.get(f"texts_in_{first}_and_{second}"):
            lines.append(f"{copies:,} note texts stand in both {first} and {second}; {advice}")
    return lines
