"""Where the models go wrong on dev, as tables of counts, from the files of the stage `errors`."""

import pandas as pd

from nclib.report import caveats, disclosure, titles
from nclib.report.tables import Table
from nclib.system import spreadsheets
from nclib.workbook.description import Run

CAUSES = ("never a candidate", "not said in the note", "a sibling given", "under the threshold")
OTHERS = "all other codes"  # on closed data, those that few patients have
MOST_ROWS = 15  # of one model's labels, or of its swaps


def read(run: Run, name: str) -> pd.DataFrame:
    """Return `causes`, `labels` or `swaps`. Codes stay text."""
    as_text = dict.fromkeys(["code", "given"], str)
    return spreadsheets.read(run.errors.require() / f"{name}.csv", dtype=as_text, keep_default_na=False)


def of_run(run: Run) -> list[Table]:
    """Return the causes of all models' misses, and then each model's labels and swaps."""
    if not run.is_done("errors") or (counts := read(run, "causes")).empty:
        return []
    found = [causes(run)]
    for task, model in counts[["task", "model"]].to_numpy():
        found += [table for table in of_model(run, task, model) if len(table.cells)]
    return found


def causes(run: Run) -> Table:
    cells = read(run, "causes")
    cells["model"] = [_title(run, task, model) for task, model in cells[["task", "model"]].to_numpy()]
    caption = (
        f"Codes found, wrongly given and missed on dev, and why they were missed ({titles.data_name(run)}). "
        f"Each model is at its threshold, under its first seed.{caveats.simulated(run)}"
    )
    note = (
        "A miss has the first of the causes that holds. A code counts as said if the lexicon finds its "
        "category in the note, or if the note has half of the words of its title. A sibling is a wrong code "
        "of the same category."
    )
    return Table("causes", caption, _shown(cells), text_columns=2, rule_at="Task", note=note)


def of_model(run: Run, task: str, model: str) -> list[Table]:
    """Return a model's labels with the most errors, and the codes that it most often gives for others."""
    which = f"{_title(run, task, model)} on {task}"
    rule = f"Only codes of at least {disclosure.PATIENTS_FOR_A_CODE} training patients are named."
    found = []
    for name, what in [
        ("labels", "the labels with the most errors"),
        ("swaps", "codes given in place of others"),
    ]:
        rows = read(run, name)
        own = rows[(rows["task"] == task) & (rows["model"] == model)].drop(columns=["task", "model"])
        caption = (
            f"{which}: {what} ({titles.data_name(run)}; dev). errors/{name}.csv has all {len(own):,} rows."
        )
        note = "" if run.params.data.open else rule
        text_columns = 4 if name == "swaps" else 2
        found.append(Table(name, caption, _shown(own[:MOST_ROWS]), text_columns=text_columns, note=note))
    return found


def _title(run: Run, task: str, model: str) -> str:
    record = next(stage.model for stage in run.scorers(task) if stage.model.name == model)
    return titles.title_of(record, run.params.style.names)


def _shown(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.rename(columns=lambda name: name.replace("_", " ").capitalize())
