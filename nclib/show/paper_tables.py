"""The paper's Tables 1 to 3 and 8 for this run, and the tables that the paper lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nclib.data import audit, sources
from nclib.data.sources.lists import COUNTS, SPLITS
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation import BASELINES, baseline, comparisons, metrics
from nclib.params import OPEN
from nclib.show import caveats, published, schedule_tables, tables, variants
from nclib.show.tables import Table
from nclib.show.titles import at_depth, heading, title_of
from nclib.workbook import TASKS, Workbook

METRICS = {
    "top50": ["macro_auc", "micro_auc", "macro_f1", "micro_f1", "p_at_5"],
    "rare50": ["macro_auc", "micro_auc", "macro_f1", "micro_f1"],
    OPEN: ["macro_f1", "micro_f1", "p_at_8", "p_at_15", "r_at_8", "r_at_15", "r_at_300", "map"],
}
_MACRO_F1S = ["macro_f1", "macro_f1_present", "macro_f1_harmonic"]
_FULL_HEADLINE = ["macro_f1", "micro_f1", "p_at_8", "r_at_300", "map", "map_seen", "map_unseen"]
_OPEN_SET = ["map", "map_seen", "map_unseen", "r_at_300"]
_PARSING = {"literature": "as the literature parsed them", "correct": "parsed correctly"}
GROUPS = {"frequency": "Training notes", "chapter": "Chapter"}
_OURS = "this run"


@dataclass(frozen=True)
class Results:
    """The CSV files of a run's results, from which every table of scores is rendered."""

    workbook: Workbook
    tasks: Mapping[str, Task]
    folder: Path

    def read(self, name: str, task: str | None = None) -> pd.DataFrame:
        """Return the rows of a CSV file, or a task's. Those of variants are left to `with_variants`."""
        rows = self.with_variants(name)
        rows = rows[~rows["model"].str.contains("@")]
        return rows[rows["task"] == task] if task else rows

    def with_variants(self, name: str) -> pd.DataFrame:
        stage = self.workbook.results  # while it is being replaced, its files are not in its own folder
        return pd.read_csv((stage.folder if self.folder == stage.home else self.folder) / f"{name}.csv")

    def variant_differences(self) -> pd.DataFrame:
        rows = self.with_variants("differences")
        return rows[rows["model"].str.contains("@")]

    def _variants(self) -> list[Table]:
        """Return the tables that set the variants beside the base, and last that of retrieval."""
        comparison, rows = variants.Comparison(variants.entries(self.workbook)), self.with_variants("metrics")
        found = []
        if self.workbook.variants:
            if not rows["model"].str.contains("@").any():
                raise UserError(
                    "variants: your copy of 08_results does not score them; take it from `init` again"
                )
            found = [comparison.params(), comparison.scores(rows, self.variant_differences())]
            found += comparison.over_pretraining(rows)
        return found + ([comparison.retrieval(rows)] if variants.RETRIEVAL in set(rows["task"]) else [])

    def tables(self) -> list[Table]:
        """Return every table of the run. Those of a task that it lacks are left out, with their numbers."""
        names = self.workbook.tasks
        return [
            *map(self._scores, names),
            *([] if self.workbook.is_coder_alone else [schedule_tables.pretraining(self.workbook)]),
            *(
                schedule_tables.finetuning(self.workbook, name)
                for name in names
                if self.workbook.reported(name)
            ),
            self._sizes(),
            self._macro_f1s(),
            self._differences(),
            *self._variants(),
            *(self._open_set() if OPEN in names else []),
            *(self._groups(name, by) for name in names for by in GROUPS),
            *schedule_tables.grids(self.workbook),
            self._audit(),
        ]

    def headline(self) -> str:
        """Return the summary that `notecontrast run` prints at its end, with the names of `metrics.csv`."""
        parts = []
        for name in self.workbook.tasks:
            columns = _FULL_HEADLINE if name == OPEN else tables.HEADLINE
            cells = self._summary(name, columns, percent=False).reset_index()
            parts.append(tables.markdown(Table(name, self._about(name) + self._caveat(name), cells)))
        parts += [tables.markdown(table) for table in self._variants() if table.name == "variants"]
        where = "All the tables are in tables.md and tables.tex, beside metrics.csv."
        return "\n".join([*parts, f"Leakage audit: {self._verdict()} {where}\n"])

    def _about(self, name: str) -> str:
        params, task = self.workbook.params, self.tasks[name]
        line = (
            f"Task {name}, {self.workbook.data_name}: {len(task.labels):,} labels, "
            f"{_PARSING[params.task.parsing]} (task.parsing: {params.task.parsing}); "
            f"{len(task.notes['test']):,} test notes; seeds {', '.join(map(str, params.seeds))}. "
        )
        is_altered = params.data.lists and not self.workbook.data.facts["lists_are_published"]
        if is_altered and not sources.is_simulated(params.data):
            line += "The list files are not the literature's, so its scores do not compare. "
        if not task.is_open:
            return line + f"Labels left out of macro AUC: {(~metrics.has_auc(task.gold('test'))).sum()}."
        origin = "a file" if params.retriever.candidates_path else "the built-in retriever"
        line += f"Each note has {params.retriever.candidates} candidates from {origin}"
        if params.rerank.models:
            line += (
                f", of which {params.rerank.depth} are re-ranked" if params.rerank.depth else " to re-rank"
            )
        line += "; a gold code that is not among them is a miss."
        for stage in self.workbook.tfidf(name)[:1]:
            line += f" TF-IDF here is {stage.facts.get('method', baseline.RIDGE)}."
        if params.task.min_count > 1:
            line += f" Codes of fewer than {params.task.min_count} notes are no labels."
        return line

    def _caveat(self, task: str) -> str:
        return caveats.silver((stage.model, stage) for stage in self.workbook.scorers(task))

    def _summary(self, task: str, columns: Sequence[str], percent: bool = True) -> pd.DataFrame:
        cells = tables.summary(self.read("metrics", task), "test", columns, percent)
        return at_depth(cells, self.workbook.params)

    def _scores(self, name: str) -> Table:
        ours = self._summary(name, METRICS[name])
        cells = ours.rename(columns=heading).reset_index(drop=True)
        cells.insert(0, "Model", [title_of(model.removesuffix("_from_top50")) for model in ours.index])
        if name == "rare50":
            starts = ["top50" if m.endswith("_from_top50") else "pretrained" for m in ours.index]
            cells.insert(1, "Initialization", np.where(ours.index.isin(BASELINES), "-", starts))
        caption = f"{self._about(name)} In percent, mean ± sd over the seeds."
        caption += f" Backbone: {schedule_tables.backbone(self.workbook)}.{self._caveat(name)}"
        if published.applies(self.workbook, name):
            theirs = [row + ["-"] * (cells.shape[1] - len(row)) for row in published.rows(name)]
            cells = pd.concat([pd.DataFrame(theirs, columns=cells.columns), cells], ignore_index=True)
            cells.insert(1, "Source", ["published"] * len(theirs) + [_OURS] * len(ours))
            caption += (
                " Published rows are copied from the NoteContrast paper and were not run here. Their "
                "macro F1 is not always ours: that of MSMN, KEPT and PLM-ICD is macro_f1_harmonic."
            )
            caption += " The published re-rankers had MSMN's candidates." if name == OPEN else ""
        number, text_columns = TASKS.index(name) + 1, cells.shape[1] - ours.shape[1]
        rule_at = "Source" if "Source" in cells else None
        return Table(f"table_{number}", caption, cells, number, text_columns, rule_at)

    def _sizes(self) -> Table:
        names = [name for name in (OPEN, "top50", "rare50") if name in self.tasks]
        rows = []
        for name in names:
            sizes = [len(self.tasks[name].notes[split]) for split in SPLITS]
            rows.append((name, _OURS, *map("{:,}".format, sizes), f"{len(self.tasks[name].labels):,}"))
        if has_published := published.applies(self.workbook):
            rows = [(n, "published", *(f"{size:,}" for size in COUNTS["caml"][n]), "-") for n in names] + rows
        cells = pd.DataFrame(rows, columns=["Task", "Source", "Train", "Dev", "Test", "Labels"])
        caption = f"Notes in each split ({self.workbook.data_name})."
        if has_published:
            return Table("table_8", caption, cells, 8, 2, "Source")
        return Table("table_8", caption, cells.drop(columns="Source"), 8)

    def _macro_f1s(self) -> Table:
        each = {name: self._summary(name, _MACRO_F1S) for name in self.workbook.tasks}
        cells = pd.concat(each, names=["Task", "Model"]).rename(index=title_of, level="Model").reset_index()
        caption = (
            f"The three macro-F1s, in percent ({self.workbook.data_name}). macro_f1 is the mean F1 of all "
            "labels, as in NoteContrast; macro_f1_present leaves out those that no test note has, as Edin et "
            "al. do; macro_f1_harmonic is the harmonic mean of macro precision and macro recall, as in CAML."
        )
        return Table("macro_f1s", caption, cells, text_columns=2, rule_at="Task")

    def _open_set(self) -> list[Table]:
        workbook, task = self.workbook, self.tasks[OPEN]
        cells = self._summary(OPEN, _OPEN_SET)
        cells = cells.rename(index=title_of, columns=heading).reset_index(names="Model")
        gold = task.positives["test"].sum(0)
        caption = (
            f"Task full: codes that training notes have, and the others, in percent ({workbook.data_name}). "
            f"Of {gold.sum():,} test codes, {gold[~task.seen].sum():,} are unseen. Each kind is ranked alone."
        )
        found = [Table("seen_and_unseen", caption, cells)]
        if workbook.retriever.matches_spans:
            cells = workbook.retriever.ablation().map(lambda value: tables.spread(pd.Series([value]), True))
            caption = (
                f"The retriever on dev with one thing changed, in percent ({workbook.data_name}). Each row "
                "is one run. A change to matching trains another span matcher; the others share one."
            )
            cells = at_depth(cells, workbook.params).rename(columns=heading).reset_index(names="Change")
            found.append(Table("ablation", caption, cells))
        return found

    def _differences(self) -> Table:
        pairs = comparisons.telling(self.read("differences"))
        rows = [
            (task, title_of(model), title_of(against), *map(tables.interval, intervals.itertuples()))
            for (task, model, against), intervals in pairs.groupby(["task", "model", "against"], sort=False)
        ]
        cells = pd.DataFrame(rows, columns=["Task", "Model", "Minus", *map(heading, comparisons.COMPARED)])
        caption = (
            f"Differences between models on test, in points ({self.workbook.data_name}), with 95% intervals "
            f"from {comparisons.RESAMPLES:,} paired resamples of the patients. Each model is its mean "
            "over the seeds. The intervals cover the choice of test patients, not of seeds or pretraining."
        )
        return Table("differences", caption, cells, text_columns=3, rule_at="Task")

    def _groups(self, name: str, by: str) -> Table:
        rows = self.read("groups", name).query("by == @by")
        f1s = rows.groupby(["group", "model"])["micro_f1"].agg(tables.spread, True).unstack()
        sizes = rows.drop_duplicates("group").set_index("group")[["labels", "gold"]].map("{:,}".format)
        cells = sizes.rename(columns={"labels": "Labels", "gold": "Test codes"})
        cells = cells.join(f1s[rows["model"].unique()].rename(columns=title_of))
        caption = f"Task {name}: micro-F1 by {GROUPS[by].lower()}, in percent ({self.workbook.data_name})."
        caption += " A group with no test code is left out."
        return Table(f"{name}_by_{by}", caption, cells.reset_index(names=GROUPS[by]))

    def _verdict(self) -> str:
        warnings = audit.warnings(self.workbook.params.data, self.workbook.audit_counts)
        return ("; ".join(warnings) or "no leak found") + "."

    def _audit(self) -> Table:
        rows = [(key.replace("_", " "), f"{count:,}") for key, count in self.workbook.audit_counts.items()]
        caption = (
            f"Leakage audit of the tables that every stage, vocabulary and prior is drawn from "
            f"({self.workbook.data_name}): {self._verdict()} It cannot see what the backbone was trained on."
        )
        return Table("audit", caption, pd.DataFrame(rows, columns=["Check", "Count"]))
