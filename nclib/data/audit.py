"""The leakage audit. It reads the prepared tables, and takes nothing about their making on trust.

Every later stage picks its rows by these tables' splits: the code encoder and its vocabulary from
`histories`, the language model and the pairs from `notes`, and the tasks' labels and priors from `lists`.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

from nclib import params
from nclib.data import cohort, preparation, sources
from nclib.data.sources.intake import FLAT_TEXT
from nclib.errors import UserError

_LEAKS = {  # preparation makes none of these, so any is a reason not to train
    "patients_in_two_splits": "patients are in two splits",
    "patients_in_no_split": "patients have notes or codes but no split",
    "test_patients_in_histories": "test patients are in the code histories, and so in the vocabulary",
    "dev_patients_in_training_histories": "dev patients are in the training histories",
    "listed_admissions_in_another_split": "listed admissions belong to a patient of another split",
    "silver_notes_of_held_out_patients": "notes with silver codes belong to dev or test patients",
    "teacher_notes_of_test_patients": "notes that the teacher learned from belong to test patients",
}
_COPIES = [("train", "test"), ("train", "dev"), ("dev", "test")]


def run(data: params.Data, tables: str | Path) -> dict[str, int]:
    """Count what was examined (names that end in `_checked`) and the leaks, which should all be 0."""
    with preparation.workspace(Path(tables).expanduser().parent) as intake:
        for name in ("notes", "codes", "splits", "histories"):
            cohort.attach(intake.db, tables, name)
        intake.tally("""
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
        intake.tally(f"""
            SELECT coalesce(sum(copies), 0) AS notes_checked,
                   count(*) FILTER (train AND test) AS texts_in_train_and_test,
                   count(*) FILTER (train AND dev) AS texts_in_train_and_dev,
                   count(*) FILTER (dev AND test) AS texts_in_dev_and_test
            FROM (SELECT count(*) AS copies, bool_or(split = 'train') AS train,
                         bool_or(split = 'dev') AS dev, bool_or(split = 'test') AS test
                  FROM notes JOIN splits USING (patient_id) GROUP BY md5_number({FLAT_TEXT}))""")
        if data.lists:
            cohort.attach(intake.db, tables, "lists")
            intake.tally("""
                SELECT count(DISTINCT encounter_id) AS listed_admissions_in_another_split
                FROM lists JOIN notes USING (encounter_id) JOIN splits USING (patient_id)
                WHERE lists.split != splits.split""")
    return dict(intake.counts)


def of_silver(tables: Path, labelled: Iterable[str], taught: Iterable[str]) -> dict[str, int]:
    """Count the leaks among the notes that got silver codes, and those that their teacher learned from."""
    notes = cohort.read(tables, "notes", ["note_id", "patient_id"]).merge(cohort.read(tables, "splits"))
    silver, teacher = (notes.loc[notes["note_id"].isin(list(ids)), "split"] for ids in (labelled, taught))
    return {
        "silver_notes_checked": len(silver),
        "silver_notes_of_held_out_patients": int((silver != "train").sum()),
        "teacher_notes_checked": len(teacher),
        "teacher_notes_of_test_patients": int((teacher == "test").sum()),
    }


def require_no_leak(counts: Mapping[str, int]) -> None:
    """Stop if a held-out patient would be trained on. Shared texts only get a warning."""
    for key, finding in _LEAKS.items():
        if counts.get(key):
            raise UserError(f"leakage audit: {counts[key]:,} {finding}; delete the run's data folder")


def warnings(data: params.Data, counts: Mapping[str, int]) -> list[str]:
    """Describe the leaks that `run` found, and those that no audit could find. Empty means all is well."""
    lines = [f"{counts[key]:,} {finding}" for key, finding in _LEAKS.items() if counts.get(key)]
    advice = "delete the run's data folder to be rid of them"
    for first, second in _COPIES:
        if copies := counts.get(f"texts_in_{first}_and_{second}"):
            lines.append(f"{copies:,} note texts stand in both {first} and {second}; {advice}")
    return lines + unlinkable(data)


def unlinkable(data: params.Data) -> list[str]:
    """Warn if test patients, who are kept out of `data.histories` by id, may have other ids there."""
    if data.histories is None or "simulated" in (data.format, data.histories.format):
        return []
    if {data.format, data.histories.format} == {"mimic3", "mimic4"}:
        return [
            "MIMIC-III and MIMIC-IV share patients under ids that cannot be linked, so the code histories "
            "may hold test patients' admissions, and no audit can tell"
        ]
    if sources.is_simulated(data.histories) or data.histories.path == data.path:
        return []
    return ["test patients are kept out of data.histories by id: one who has another id there is not found"]
