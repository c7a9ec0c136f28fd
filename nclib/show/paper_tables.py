"""The paper's Tables 1 to 3 and 8 for this run, and the tables that the paper lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from nclib.data import disclosure, labels, shards, tasks
from nclib.data.sources.lists import COUNTS, SPLITS
from nclib.evaluation import BASELINES, comparisons
from nclib.params import OPEN, Style
from nclib.show import captions, caveats, published, schedule_tables, tables, titles, variants
from nclib.show.tables import Table
from nclib.show.titles import at_depth, heading, title_of
from nclib.system import spreadsheets
from nclib.workbook import TASKS, Workbook

METRICS = {
    "top50": ["macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5"],
    "rare50": ["macro_auc", "micro_auc", "macro_f1", "micro_f1"],
    OPEN: ["macro_f1", "micro_f1", "p_at_8", "p_at_15", "r_at_8", "r_at_15", "r_at_300", "map"],
}
_MACRO_F1S = ["macro_f1", "macro_f1_present", "macro_f1_harmonic"]
_FULL_HEADLINE = ["macro_f1", "micro_f1", "p_at_8", "r_at_300", "map", "map_seen", "map_unseen"]
_OPEN_SET = ["map", "map_seen", "map_unseen", "r_at_300"]
_ONLY_OPEN = {"map_seen", "map_unseen", "r_at_300"}
GROUPS = {"frequency": "Training notes", "chapter": "Chapter"}
_OURS = "this run"


@dataclass(frozen=True)
class Results:
    """The CSV files of a run's results, from which every table of scores is rendered."""

    workbook: Workbook
    tasks: Mapping[str, tasks.Task]
    folder: Path

    @classmethod
    def of(cls, workbook: Workbook) -> Self:
        index = shards.Shards.open(workbook.tokens.require()).index
        coding = tasks.read(workbook.data.require(), index, workbook.params, workbook.tasks)
        return cls(workbook, coding, workbook.results.require())

    @cached_property
    def comparison(self) -> variants.Comparison:
        return variants.Comparison(variants.entries(self.workbook))

    @property
    def style(self) -> Style:
        return self.comparison.style

    @property
    def data_name(self) -> str:
        return titles.data_name(self.workbook)

    def title(self, model: str) -> str:
        return title_of(model, self.style.names)

    def read(self, name: str, task: str | None = None) -> pd.DataFrame:
        """Return the rows of a CSV file, or a task's, without those of variants and of empty blends."""
        rows = self.with_variants(name)
        is_empty = rows.filter(["model", "against"]).isin(titles.empty_blends(self.workbook.rows()))
        rows = rows[~rows["model"].str.contains("@") & ~is_empty.any(axis=1)]
        return rows[rows["task"] == task] if task else rows

    def groups(self) -> pd.DataFrame:
        """Return the rows of `groups.csv`. Of closed data, a chapter that few patients have is left out."""
        rows = self.read("groups")
        if self.workbook.params.data.open:
            return rows
        is_shown = rows["by"] != "chapter"
        for name, task in self.tasks.items():
            common = disclosure.common_groups(task, np.array(list(map(labels.chapter, task.labels.index))))
            is_shown |= (rows["task"] == name) & rows["group"].isin(common)
        return rows[is_shown]

    def with_variants(self, name: str) -> pd.DataFrame:
        stage = self.workbook.results  # while it is being replaced, its files are not in its own folder
        return spreadsheets.read((stage.folder if self.folder == stage.home else self.folder) / f"{name}.csv")

    def variant_differences(self) -> pd.DataFrame:
        rows = self.with_variants("differences")
        return rows[rows["model"].str.contains("@")]

    def _variants(self) -> list[Table]:
        """Return the tables that set the variants beside the base, and last that of retrieval."""
        comparison, rows = self.comparison, self.with_variants("metrics")
        found = []
        if self.workbook.variants:
            found = [comparison.params(), comparison.scores(rows, self.variant_differences())]
            found += comparison.over_pretraining(rows)
        return found + ([comparison.retrieval(rows)] if variants.RETRIEVAL in set(rows["task"]) else [])

    def tables(self) -> list[Table]:
        """Return every table of the run. Those of a task that it lacks are left out, with their numbers."""
        names = self.workbook.tasks
        found = [
            *map(self._scores, names),
            *([] if self.workbook.is_coder_alone else [schedule_tables.pretraining(self.workbook)]),
            *(
                schedule_tables.finetuning(self.workbook, name)
                for name in names
                if self.workbook.reported(name)
            ),
            self._sizes(),
            self._macro_f1s(),
            *([self._differences()] if len(self.read("differences")) else []),
            *self._variants(),
            *(self._open_set() if OPEN in names else []),
            *(self._groups(*key, rows) for key, rows in self.groups().groupby(["task", "by"], sort=False)),
            *schedule_tables.grids(self.workbook),
            schedule_tables.audit_table(self.workbook),
        ]
        older = caveats.older_code(self.workbook)
        return [caveats.with_older_code(table, older) for table in found]

    def headline(self) -> str:
        """Return the summary that `notecontrast run` prints at its end, with the names of `metrics.csv`."""
        parts, older = [], caveats.older_code(self.workbook)
        for name in self.workbook.tasks:
            columns = _FULL_HEADLINE if name == OPEN else tables.HEADLINE
            cells = self._summary(name, columns, percent=False).reset_index()
            for task, model in self.comparison.older_rows:
                if task == name:
                    cells["model"] = cells["model"].replace(model, model + variants.OLDER_CODE)
            caption = captions.for_terminal(self.workbook, self.tasks[name])
            parts.append(tables.markdown(Table(name, caption, cells, note=older)))
        parts += [tables.markdown(table) for table in self._variants() if table.name == "variants"]
        where = "All the tables are in tables.md and tables.tex, beside metrics.csv."
        return "\n".join([*parts, f"Leakage audit: {schedule_tables.verdict(self.workbook)} {where}\n"])

    def columns(self, task: str) -> list[str]:
        """Return the metrics of a task's table: those of the style that the task has, or the paper's."""
        asked = self.style.columns.get(task, [])  # type: ignore[call-overload]
        return [name for name in asked if task == OPEN or name not in _ONLY_OPEN] or METRICS[task]

    def _summary(self, task: str, columns: Sequence[str], percent: bool = True) -> pd.DataFrame:
        cells = tables.summary(self.read("metrics", task), "test", columns, percent, self.style.digits)
        return at_depth(cells, self.workbook.params)

    def _row_title(self, task: str, model: str) -> str:
        """Spell a model for its task's table, in which a start from top50 has a column of its own."""
        is_named = model in self.workbook.params.style.names
        title = title_of(model if is_named else model.removesuffix("_from_top50"), self.comparison.names)
        return title + variants.OLDER_CODE if (task, model) in self.comparison.older_rows else title

    def _scores(self, name: str) -> Table:
        ours = self._summary(name, self.columns(name))
        cells = ours.rename(columns=heading).reset_index(drop=True)
        cells.insert(0, "Model", [self._row_title(name, model) for model in ours.index])
        if name == "rare50":
            starts = ["top50" if m.endswith("_from_top50") else "pretrained" for m in ours.index]
            cells.insert(1, "Initialization", np.where(ours.index.isin(BASELINES), "-", starts))
        note, text_columns = captions.note(self.workbook, self.tasks[name]), len(cells.T) - len(ours.T)
        if has_published := published.applies(self.workbook, name):
            printed = [*cells.columns[:text_columns], *map(heading, METRICS[name])]
            theirs = pd.DataFrame(dict(zip(printed, row, strict=False)) for row in published.rows(name))
            cells = pd.concat([theirs.reindex(columns=cells.columns), cells], ignore_index=True).fillna("-")
            cells.insert(1, "Source", ["published"] * len(theirs) + [_OURS] * len(ours))
            note += (
                " Published rows are copied from the NoteContrast paper, were not run here, and have a best "
                "of their own. MSMN, KEPT and PLM-ICD report the harmonic macro F1, which is not ours."
            )
            note += " The published re-rankers had MSMN's candidates." if name == OPEN else ""
        number, text_columns = TASKS.index(name) + 1, text_columns + has_published
        caption, rule_at = (
            captions.of_task(self.workbook, self.tasks[name]),
            "Source" if has_published else None,
        )
        scores = np.s_[text_columns:]
        return Table(f"table_{number}", caption, cells, number, text_columns, rule_at, scores, note=note)

    def _sizes(self) -> Table:
        names = [name for name in (OPEN, "top50", "rare50") if name in self.tasks]
        rows = []
        for name in names:
            sizes = [len(self.tasks[name].notes[split]) for split in SPLITS]
            rows.append((name, _OURS, *map("{:,}".format, sizes), f"{len(self.tasks[name].labels):,}"))
        if has_published := published.applies(self.workbook):
            rows = [(n, "published", *(f"{size:,}" for size in COUNTS["caml"][n]), "-") for n in names] + rows
        cells = pd.DataFrame(rows, columns=["Task", "Source", "Train", "Dev", "Test", "Labels"])
        parsing = self.workbook.params.task.parsing
        caption = (
            f"The number of notes in each split of each task ({self.data_name}). The labels are codes "
            f"{captions.PARSING[parsing]} (task.parsing: {parsing})."
        )
        if has_published:
            return Table("table_8", caption, cells, 8, 2, "Source")
        return Table("table_8", caption, cells.drop(columns="Source"), 8)

    def _macro_f1s(self) -> Table:
        each = {name: self._summary(name, _MACRO_F1S) for name in self.workbook.tasks}
        cells = pd.concat(each, names=["Task", "Model"]).rename(index=self.title, level="Model")
        cells.columns = ["All labels", "Present labels", "Harmonic"]
        caption = (
            f"Macro F1 by its three definitions, in percent ({self.data_name}): the mean F1 of all labels, "
            "as in NoteContrast; that of the labels present in the test notes, as in Edin et al.; and the "
            "harmonic mean of macro precision and macro recall, as in CAML."
        )
        return Table("macro_f1s", caption, cells.reset_index(), None, 2, "Task", np.s_[2:])

    def _open_set(self) -> list[Table]:
        workbook, task = self.workbook, self.tasks[OPEN]
        cells = self._summary(OPEN, _OPEN_SET)
        cells = cells.rename(index=self.title, columns=heading).reset_index(names="Model")
        gold = task.positives["test"].sum(0)
        caption = (
            f"Seen and unseen codes in the task full, in percent ({self.data_name}). A code is unseen if no "
            f"training note has it, as {gold[~task.seen].sum():,} of the {gold.sum():,} test codes are. "
            "Each kind is ranked alone."
        )
        found = [Table("seen_and_unseen", caption, cells, scores=np.s_[1:])]
        if workbook.retriever.matches_spans:
            cells = workbook.retriever.ablation().map(lambda value: self._spread(pd.Series([value])))
            caption = (
                f"The retriever on dev with one thing changed, in percent ({self.data_name}). Each row "
                "is one run. A change to matching trains another span matcher; the others share one."
            )
            cells = at_depth(cells, workbook.params).rename(columns=heading).reset_index(names="Change")
            found.append(Table("ablation", caption, cells, scores=np.s_[1:]))
        return found

    def _spread(self, values: pd.Series) -> str:
        return tables.spread(values, True, self.style.digits)

    def _differences(self) -> Table:
        pairs, rows = comparisons.telling(self.read("differences")), []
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
        if by == "chapter" and not self.workbook.params.data.open:
            caption += f" So is one that fewer than {disclosure.PATIENTS_FOR_A_CODE} training patients have."
        return Table(f"{name}_by_{by}", caption, cells, scores=np.s_[3:], across=True)
