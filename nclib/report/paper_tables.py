"""The paper's Tables 1 to 3 and 8 for this run, and the tables that the paper lacks."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from nclib.data import tasks
from nclib.evaluation import BASELINES, TFIDF, comparisons
from nclib.intake.sources.lists import COUNTS
from nclib.params import FULL, Style, trees
from nclib.report import (
    captions,
    caveats,
    disclosure,
    published,
    schedule_tables,
    tables,
    task_facts,
    titles,
    variants,
)
from nclib.report.tables import Table
from nclib.report.titles import at_depth, heading, title_of
from nclib.settings import SPLITS
from nclib.system import spreadsheets
from nclib.workbook.description import TASKS, Run
from nclib.workbook.model import Model

METRICS = {
    "top50": ["macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5"],
    "rare50": ["macro_auc", "micro_auc", "macro_f1", "micro_f1"],
    FULL: ["macro_f1", "micro_f1", "p_at_8", "p_at_15", "r_at_8", "r_at_15", "r_at_300", "map"],
}
_MACRO_F1S = ["macro_f1", "macro_f1_present", "macro_f1_harmonic"]
_FULL_HEADLINE = ["macro_f1", "micro_f1", "p_at_8", "r_at_300", "map", "map_seen", "map_unseen"]
_OPEN_SET = ["map", "map_seen", "map_unseen", "r_at_300"]
_ONLY_FULL = {"map_seen", "map_rare", "map_unseen", "r_at_300"}
GROUPS = {"frequency": "Training notes", "chapter": "Chapter"}
_OURS = "this run"


def ablation(run: Run) -> pd.DataFrame:
    """Return the retriever's dev scores, with a row for each change to its ranking and each ablation."""
    rows = spreadsheets.read(run.candidates.require() / "ablation.csv", index_col="change")
    for (name, keys), stage in zip(run.params.ablations.items(), run.of_kind("ablation"), strict=True):
        changes = trees.without_folders(run.params.ablation(name).model_dump(mode="json", include=set(keys)))
        title = ", ".join(f"matching.{key}: {json.dumps(value)}" for key, value in changes.items())
        rows.loc[title.replace('"', "") or name] = pd.Series(stage.facts["dev"])
    return rows


@dataclass(frozen=True)
class Results:
    """The CSV files of a run's results, from which every table of scores is rendered."""

    run: Run

    @cached_property
    def tasks(self) -> dict[str, task_facts.TaskFacts]:
        return {name: task_facts.of(self.run, name) for name in self.run.tasks}

    @property
    def models(self) -> dict[str, Model]:
        return self.comparison.models

    @cached_property
    def comparison(self) -> variants.Comparison:
        return variants.Comparison(variants.entries(self.run))

    @property
    def style(self) -> Style:
        return self.comparison.style

    @property
    def data_name(self) -> str:
        return titles.with_systems(self.run, self.tasks.values())

    def title(self, model: str) -> str:
        return title_of(model, self.style.names)

    def read(self, name: str, task: str | None = None) -> pd.DataFrame:
        """Return the rows of a CSV file, or a task's, without those of variants and of empty blends."""
        rows = self.with_variants(name)
        empty = [model.name for model in titles.empty_blends(self.run.rows())]
        has_empty = rows.filter(["model", "against"]).isin(empty).any(axis=1)
        rows = rows[~self._is_variants(rows) & ~has_empty]
        return rows[rows["task"] == task] if task else rows

    def groups(self) -> pd.DataFrame:
        """Return the rows of `groups.csv`. Of closed data, a chapter that few patients have is left out."""
        rows = self.read("groups")
        if self.run.params.data.open:
            return rows
        is_shown = rows["by"] != "chapter"
        for name, task in self.tasks.items():
            is_shown |= (rows["task"] == name) & rows["group"].isin(task.common_chapters)
        return rows[is_shown]

    def with_variants(self, name: str) -> pd.DataFrame:
        return spreadsheets.read(self.run.results.folder / f"{name}.csv")

    def variant_differences(self) -> pd.DataFrame:
        rows = self.with_variants("differences")
        return rows[self._is_variants(rows)]

    def main_differences(self) -> pd.DataFrame:
        return variants.main_pairs(self.read("differences"), self.models)

    def _is_variants(self, rows: pd.DataFrame) -> pd.Series:
        return rows["model"].isin([name for name, model in self.models.items() if model.variant])

    def _variants(self) -> list[Table]:
        """Return the tables that set the variants beside the base, and last that of retrieval."""
        comparison = self.comparison
        rows = self.with_variants("metrics")
        found = []
        if self.run.variants:
            found = [comparison.params(), comparison.scores(rows, self.variant_differences())]
            found += comparison.over_pretraining(rows)
        if variants.RETRIEVAL in set(rows["task"]):
            found.append(comparison.retrieval(rows))
        return found

    def tables(self) -> list[Table]:
        """Return every table of the run. Those of a task that it lacks are left out, with their numbers."""
        run = self.run
        names = self.run.tasks
        found = [self._scores(name) for name in names]
        if not run.is_coder_alone:
            found.append(schedule_tables.pretraining(run))
        found += [
            schedule_tables.finetuning(run, name) for name in names if schedule_tables.finetuned(run, name)
        ]
        found += [self._sizes(), self._macro_f1s()]
        if len(self.read("differences")):
            found.append(self._differences())
        found += self._variants()
        if FULL in names:
            found += self._open_set()
        for (task, by), rows in self.groups().groupby(["task", "by"], sort=False):
            found.append(self._groups(task, by, rows))
        found += [*schedule_tables.grids(run), schedule_tables.audit_table(run)]
        older = caveats.older_code(self.run)
        return [caveats.with_older_code(table, older) for table in found]

    def headline(self) -> str:
        """Return the summary that `notecontrast run` prints at its end, with the names of `metrics.csv`."""
        parts = []
        older = caveats.older_code(self.run)
        for name in self.run.tasks:
            columns = _FULL_HEADLINE if name == FULL else tables.HEADLINE
            cells = self._summary(name, columns, percent=False).reset_index()
            for task, model in self.comparison.older_rows:
                if task == name:
                    cells["model"] = cells["model"].replace(model, model + variants.OLDER_CODE)
            caption = captions.for_terminal(self.run, self.tasks[name])
            parts.append(tables.markdown(Table(name, caption, cells, note=older)))
        parts += [tables.markdown(table) for table in self._variants() if table.name == "variants"]
        where = "All the tables are in tables.md and tables.tex, beside metrics.csv."
        return "\n".join([*parts, f"Leakage audit: {schedule_tables.verdict(self.run)} {where}\n"])

    def columns(self, task: str) -> list[str]:
        """Return the metrics of a task's table: those of the style that the task has, or the paper's."""
        asked = self.style.columns.get(task, [])  # type: ignore[call-overload]
        return [name for name in asked if task == FULL or name not in _ONLY_FULL] or METRICS[task]

    def _summary(self, task: str, columns: Sequence[str], percent: bool = True) -> pd.DataFrame:
        cells = tables.summary(self.read("metrics", task), "test", columns, percent, self.style.digits)
        return at_depth(cells, self.run.params)

    def _row_title(self, task: str, model: str) -> str:
        """Spell a model for its task's table, in which a start from top50 has a column of its own."""
        record = self.models[model]
        if record.from_top50 and model not in self.run.params.style.names:
            record = replace(record, from_top50=False)
        title = title_of(record, self.comparison.names)
        return title + variants.OLDER_CODE if (task, model) in self.comparison.older_rows else title

    def _scores(self, name: str) -> Table:
        ours = self._summary(name, self.columns(name))
        cells = ours.rename(columns=heading).reset_index(drop=True)
        cells.insert(0, "Model", [self._row_title(name, model) for model in ours.index])
        if name == "rare50":
            starts = ["top50" if self.models[m].from_top50 else "pretrained" for m in ours.index]
            cells.insert(1, "Initialization", np.where(ours.index.isin(BASELINES), "-", starts))
        note = captions.note(self.run, self.tasks[name])
        text_columns = len(cells.T) - len(ours.T)
        if has_published := published.applies(self.run, name):
            printed = [*cells.columns[:text_columns], *map(heading, METRICS[name])]
            theirs = pd.DataFrame(dict(zip(printed, row, strict=False)) for row in published.rows(name))
            cells = pd.concat([theirs.reindex(columns=cells.columns), cells], ignore_index=True).fillna("-")
            cells.insert(1, "Source", ["published"] * len(theirs) + [_OURS] * len(ours))
            note += (
                " Published rows are copied from the NoteContrast paper, were not run here, and have a best "
                "of their own. MSMN, KEPT and PLM-ICD report the harmonic macro F1, which is not ours."
            )
            if name == FULL:
                note += " The published re-rankers had MSMN's candidates."
            text_columns += 1
        number = TASKS.index(name) + 1
        caption = captions.of_task(self.run, self.tasks[name])
        rule_at = "Source" if has_published else None
        scores = np.s_[text_columns:]
        return Table(f"table_{number}", caption, cells, number, text_columns, rule_at, scores, note=note)

    def _sizes(self) -> Table:
        names = [name for name in (FULL, "top50", "rare50") if name in self.tasks]
        rows = []
        for name in names:
            sizes = [self.tasks[name].notes[split] for split in SPLITS]
            rows.append((name, _OURS, *map("{:,}".format, sizes), f"{self.tasks[name].labels:,}"))
        if has_published := published.applies(self.run):
            rows = [(n, "published", *(f"{size:,}" for size in COUNTS["caml"][n]), "-") for n in names] + rows
        cells = pd.DataFrame(rows, columns=["Task", "Source", "Train", "Dev", "Test", "Labels"])
        parsing = self.run.params.task.parsing
        caption = (
            f"The number of notes in each split of each task ({self.data_name}). The labels are codes "
            f"{captions.PARSING[parsing]} (task.parsing: {parsing})."
        )
        if has_published:
            return Table("table_8", caption, cells, 8, 2, "Source")
        return Table("table_8", caption, cells.drop(columns="Source"), 8)

    def _macro_f1s(self) -> Table:
        each = {name: self._summary(name, _MACRO_F1S) for name in self.run.tasks}
        cells = pd.concat(each, names=["Task", "Model"]).rename(index=self.title, level="Model")
        cells.columns = ["All labels", "Present labels", "Harmonic"]
        caption = (
            f"Macro F1 by its three definitions, in percent ({self.data_name}): the mean F1 of all labels, "
            "as in NoteContrast; that of the labels present in the test notes, as in Edin et al.; and the "
            "harmonic mean of macro precision and macro recall, as in CAML."
        )
        return Table("macro_f1s", caption, cells.reset_index(), None, 2, "Task", np.s_[2:])

    def _open_set(self) -> list[Table]:
        run = self.run
        task = self.tasks[FULL]
        cells = self._summary(FULL, _OPEN_SET)
        cells = cells.rename(index=self.title, columns=heading).reset_index(names="Model")
        caption = (
            f"Seen and unseen codes in the task full, in percent ({self.data_name}). A code is unseen if no "
            f"training note has it, as {task.unseen_test_codes:,} of the {task.test_codes:,} test codes are. "
            "Each kind is ranked alone."
        )
        found = [Table("seen_and_unseen", caption, cells, scores=np.s_[1:])]
        if "map_rare" in set(self.read("metrics")["metric"]):
            found.append(self._rare())
        if run.has("matcher"):
            cells = ablation(run).map(lambda value: self._spread(pd.Series([value])))
            caption = (
                f"The retriever on dev with one thing changed, in percent ({self.data_name}). Each row "
                "is one run. A change to matching trains another span matcher; the others share one."
            )
            cells = at_depth(cells, run.params).rename(columns=heading).reset_index(names="Change")
            found.append(Table("ablation", caption, cells, scores=np.s_[1:]))
        return found

    def _rare(self) -> Table:
        """Return MAP among the rare labels, and its difference from each baseline's."""
        task, gaps = self.tasks[FULL], self.read("rare_differences")
        cells = self._summary(FULL, ["map", "map_rare"]).rename(columns=heading)
        for baseline in (name for name in (TFIDF, Model("backbone", head=None).name) if name in cells.index):
            intervals = {
                gap.model: tables.interval(gap, self.style.digits)
                for gap in gaps[gaps["against"] == baseline].itertuples()
            }
            cells[f"Minus {self.title(baseline)}"] = [intervals.get(name, "-") for name in cells.index]
        notes = task.rare_test_notes
        caption = (
            f"Rare codes in the task full, in percent ({self.data_name}). The {task.rare_labels:,} labels "
            f"that fewer than {tasks.RARE_BELOW} training notes have are ranked alone, for the {notes:,} "
            f"test notes that have one. Differences are in that MAP. {captions.INTERVALS}"
        )
        cells = cells.rename(index=self.title).reset_index(names="Model")
        return Table("rare_codes", caption, cells, scores=np.s_[1:3])

    def _spread(self, values: pd.Series) -> str:
        return tables.spread(values, True, self.style.digits)

    def _differences(self) -> Table:
        pairs = self.main_differences()
        rows = []
        for (task, model, against), gaps in pairs.groupby(["task", "model", "against"], sort=False):
            intervals = (tables.interval(gap, self.style.digits) for gap in gaps.itertuples())
            rows.append((task, self.title(model), self.title(against), *intervals))
        cells = pd.DataFrame(rows, columns=["Task", "Model", "Minus", *map(heading, comparisons.COMPARED)])
        caption = f"Differences between models on test, in points ({self.data_name}). {captions.INTERVALS}"
        return Table("differences", caption, cells, text_columns=3, rule_at="Task")

    def _groups(self, name: str, by: str, rows: pd.DataFrame) -> Table:
        f1s = rows.groupby(["group", "model"])["micro_f1"].agg(self._spread).unstack()
        sizes = rows.drop_duplicates("group").set_index("group")[["labels", "gold"]].map("{:,}".format)
        cells = sizes.join(f1s[rows["model"].unique()]).reset_index()
        cells.columns = [GROUPS[by], "Labels", "Test codes", *map(self.title, cells.columns[3:])]
        caption = (
            f"Micro F1 in the task {name} by {captions.GROUPED[by]}, in percent ({self.data_name}). The best "
            "in each row is bold, and a group with no test code is left out."
        )
        if by == "chapter" and not self.run.params.data.open:
            caption += f" So is one that fewer than {disclosure.PATIENTS_FOR_A_CODE} training patients have."
        return Table(f"{name}_by_{by}", caption, cells, scores=np.s_[3:], across=True)
