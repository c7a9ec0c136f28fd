"""Variants beside their base, or runs beside the first: their scores, paired intervals, and what differs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product

import numpy as np
import pandas as pd

from nclib.data import shards, tasks
from nclib.evaluation import RETRIEVER, comparisons, results
from nclib.params import Style, trees
from nclib.show import captions, caveats, tables, titles
from nclib.show.tables import Table
from nclib.show.titles import heading, title_of
from nclib.stages import Stage
from nclib.workbook import TASKS, WITH_SILVER, Workbook

RETRIEVAL = "retrieval"  # in metrics.csv, the task in which a note looks for its own set of codes
OLDER_CODE = " (older code)"
_RECALLS = ("recall_at_1", "recall_at_10")


@dataclass(frozen=True)
class Entry:
    """A run or a variant, with the stages that get a row. Its models are called `model@name`."""

    name: str
    workbook: Workbook
    stages: list[Stage]

    def row(self, model: str) -> str:
        return f"{model}@{self.name}" if self.name else model


def entries(workbook: Workbook, run: str = "") -> list[Entry]:
    """Return a run and then its variants. Among several runs, each is given a name."""
    names = {"": run} | {name: f"{run}/{name}".strip("/") for name in workbook.variants}
    return [Entry(names[name], workbook.variants.get(name, workbook), workbook.rows(name)) for name in names]


@dataclass
class Comparison:
    """Every entry against the first."""

    entries: Sequence[Entry]

    @cached_property
    def names(self) -> dict[str, str]:
        """Return the style's names, with those of own heads and of blends that are the retriever alone."""
        names: dict[str, str] = {}
        for entry in self.entries:
            names |= titles.of_own_heads(entry.workbook)
        names |= self.entries[0].workbook.params.style.names
        for entry in self.entries:
            for model, is_kept in titles.blends(entry.stages).items():
                if not any(is_kept):
                    names[entry.row(model)] = title_of(entry.row(RETRIEVER), names) + " (no re-ranker kept)"
        return names

    @cached_property
    def style(self) -> Style:
        """Return the first entry's style with those names, in which a model of older code is marked so."""
        names = dict(self.names)
        if older := {model for _, model in self.older_rows}:
            for row in {entry.row(stage.model) for entry in self.entries for stage in entry.stages}:
                names[row] = title_of(row, self.names) + (OLDER_CODE if row in older else "")
        return self.entries[0].workbook.params.style.model_copy(update={"names": names})

    @cached_property
    def older_rows(self) -> list[tuple[str, str]]:
        """Return the task and the model of each row that code had a part in which has changed since."""
        found = set()
        for entry in self.entries:
            for stage in set(entry.workbook.base.of_older_code()).intersection(entry.stages):
                found.add((stage.task or RETRIEVAL, entry.row(stage.model)))
        return sorted(found)

    def marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the column `older_code` to the rows of a CSV file, if any model is of such code."""
        if not self.older_rows:
            return rows
        older, is_older = set(self.older_rows), np.zeros(len(rows), bool)
        for column in rows.columns.intersection(["model", "against"]):
            is_older |= np.array([row in older for row in zip(rows["task"], rows[column], strict=True)], bool)
        return rows.assign(older_code=is_older)

    def metrics(self, first: int = 0) -> pd.DataFrame:
        """Return rows of `metrics.csv`: the coding tasks from entry `first` on, and everyone's retrieval."""
        parts = []
        for entry in self.entries[first:]:
            for task, stages in _by_task(entry):
                rows = results.collect(_task(entry.workbook, task), stages)
                parts.append(rows.assign(model=rows["model"].map(entry.row)))
        recalls = [
            (RETRIEVAL, entry.row(stage.model), stage.seed, split, metric, stage.facts[f"{split}_{metric}"])
            for entry in self.entries
            for stage, split, metric in product(entry.stages, results.HELD_OUT, _RECALLS)
            if f"{split}_{metric}" in stage.facts
        ]
        return pd.concat([*parts, pd.DataFrame(recalls, columns=results.COLUMNS)], ignore_index=True)

    def differences(self) -> pd.DataFrame:
        """Return each model minus the first entry's of that name, or else its first, with an interval."""
        base, *others = self.entries
        rows, seed = [], base.workbook.params.pretraining_seed
        for name, stages in _by_task(base) if others else ():
            task = _task(base.workbook, name)
            theirs = _resampled(task, stages, seed)
            for entry in others:
                if not (scorers := dict(_by_task(entry)).get(name)):
                    continue
                if not comparisons.share_a_test_set(task, other := _task(entry.workbook, name)):
                    continue
                for model, ours in _resampled(other, scorers, seed).items():
                    against = model if model in theirs else stages[0].model
                    gaps = comparisons.intervals(ours - theirs[against])
                    rows += [(name, entry.row(model), base.row(against), *gap) for gap in gaps]
        return pd.DataFrame(rows, columns=comparisons.DIFFERENCES)

    def scores(self, metrics: pd.DataFrame, differences: pd.DataFrame) -> Table:
        """Return the one table: each model that some entry changes, with its scores and their intervals."""
        digits, first = self.style.digits, self.entries[0]
        gaps = {(r.task, r.model, r.metric): tables.interval(r, digits) for r in differences.itertuples()}
        against = differences.groupby(["task", "model"])["against"].first().to_dict()
        means = {
            task: tables.summary(scores, "test", comparisons.COMPARED, True, digits)
            for task, scores in metrics.groupby("task")
        }
        rows, unpaired = [], []
        for task, model, entry in self._rows():
            name, title = entry.row(model), self._title(entry, model)
            if entry is not first and (task, name) not in against:
                unpaired.append(f"{entry.name} has a different test set on {task}, so no paired interval.")
            if (other := against.get((task, name), model).partition("@")[0]) != model:
                title += f", minus {self._title(first, other)}"
            pairs = ((mean, gaps.get((task, name, m), "-")) for m, mean in means[task].loc[name].items())
            rows.append([task, title, entry.name or "base", *chain(*pairs)])
        headings = ((heading(metric), f"{heading(metric)}, difference") for metric in comparisons.COMPARED)
        caption = (
            f"Test scores of each changed model ({self.data_name}). "
            f"{captions.in_percent(*(entry.workbook for entry in self.entries))}. "
            f"A difference is from {first.name or 'the base'}, in points."
        )
        note = " ".join([captions.INTERVALS + self._caveat(is_coding=True), *dict.fromkeys(unpaired)])
        cells = pd.DataFrame(rows, columns=["Task", "Model", "Under", *chain(*headings)])
        scores = None if unpaired else np.s_[3::2]  # on different test sets, none is best
        return Table("variants", caption, cells, None, 3, "Model", scores, note=note)

    def retrieval(self, metrics: pd.DataFrame) -> Table:
        rows = metrics[metrics["task"] == RETRIEVAL]
        splits = rows["split"].unique()
        each = {split: tables.summary(rows, split, _RECALLS, True, self.style.digits) for split in splits}
        cells = pd.concat(each, axis=1).fillna("-").rename(index=lambda row: title_of(row, self.style.names))
        cells.columns = [f"{heading(metric)}, {split}" for split, metric in cells.columns]
        caption = (
            f"Retrieval, in percent ({self.data_name}): how often a note's own set of codes is the nearest, "
            "or among the ten nearest, of all the distinct sets in its split."
        )
        if any(entry.workbook.aligned_space.baseline for entry in self.entries):
            caption += (
                " The plain backbone sets a note's mean vector against those of the codes' descriptions."
            )
        note = self._caveat(is_coding=False).strip()
        return Table(RETRIEVAL, caption, cells.reset_index(names="Model"), scores=np.s_[1:], note=note)

    def params(self) -> Table:
        first, *others = (trees.decisive(entry.workbook.params) for entry in self.entries)
        changes = []
        for other in others:  # a file's hash is of interest only where the same code is named
            lines = trees.differences(first, other)
            named = {line.partition(":")[0] + "_source" for line in lines}
            lines = [line.replace(" -> ", " → ") for line in lines if line.partition(":")[0] not in named]
            changes.append("; ".join(lines) or "nothing")
        cells = pd.DataFrame(
            {"Name": [entry.name for entry in self.entries[1:]], "Params that differ": changes}
        )
        return Table(
            "params", f"What differs from {self.entries[0].name or 'the base'}.", cells, text_columns=2
        )

    def over_pretraining(self, metrics: pd.DataFrame) -> Iterator[Table]:
        """Yield a table of the spread among entries that differ only in `pretraining_seed`, if any do."""
        groups: dict[str, dict[int, Entry]] = {}
        for entry in self.entries:
            values = trees.decisive(entry.workbook.params)
            seed = values.pop("pretraining_seed")
            groups.setdefault(repr(sorted(values.items())), {}).setdefault(seed, entry)
        on_test, rows = metrics[metrics["split"] == "test"], []
        means = on_test.groupby(["task", "model", "metric"], sort=False)["value"].mean().unstack()
        for group in (group for group in groups.values() if len(group) > 1):
            first, seeds = next(iter(group.values())), ", ".join(map(str, group))
            for task, model in dict.fromkeys((task, model) for task, model, _ in self._rows()):
                names = [(task, entry.row(model)) for entry in group.values()]
                if len(found := means[means.index.isin(names)]) > 1:
                    cells = [tables.spread(found[m], True, self.style.digits) for m in comparisons.COMPARED]
                    rows.append((task, self._title(first, model), first.name or "base", seeds, *cells))
        columns = ["Task", "Model", "Params as in", "Pretraining seeds", *map(heading, comparisons.COMPARED)]
        caption = (
            f"Test scores in percent, as mean ± sd over runs of pretraining ({self.data_name}). Each run "
            "counts as the mean of its fine-tuning seeds."
        )
        if rows:
            yield Table("over_pretraining", caption, pd.DataFrame(rows, columns=columns), text_columns=4)

    @property
    def data_name(self) -> str:
        names = dict.fromkeys(titles.data_name(entry.workbook) for entry in self.entries)
        return "; ".join(name for name in names if name + WITH_SILVER not in names)

    def _title(self, entry: Entry, model: str) -> str:
        """Spell an entry's model, for a table in which the entry has a column of its own."""
        return title_of(entry.row(model), self.style.names).replace(f" @{entry.name}", "")

    def _caveat(self, is_coding: bool) -> str:
        rows = ((entry.row(stage.model), stage) for entry in self.entries for stage in entry.stages)
        shown = ((name, stage) for name, stage in rows if bool(stage.task) == is_coding)
        return caveats.silver(shown, self.style.names)

    def _rows(self) -> list[tuple[str, str, Entry]]:
        """Return the task, model and entry of each row. A model that only the first entry has gets none."""
        having: dict[tuple[str, str], dict[str, Entry]] = {}
        for entry in self.entries:
            for stage in (stage for stage in entry.stages if stage.task):
                having.setdefault((str(stage.task), stage.model), {})[entry.name] = entry
        keys = sorted(
            (key for key in having if list(having[key]) != [self.entries[0].name]),
            key=lambda key: TASKS.index(key[0]),
        )
        return [(*key, entry) for key in keys for entry in having[key].values()]


def _resampled(task: tasks.Task, scorers: list[Stage], seed: int) -> dict:
    return comparisons.resampled_means(task, comparisons.outcomes(task, scorers), seed)


def _by_task(entry: Entry) -> list[tuple[str, list[Stage]]]:
    each = ((task, [stage for stage in entry.stages if stage.task == task]) for task in entry.workbook.tasks)
    return [(task, stages) for task, stages in each if stages]


def _task(workbook: Workbook, name: str) -> tasks.Task:
    index = shards.Shards.open(workbook.tokens.require()).index
    return tasks.read(workbook.data.require(), index, workbook.params, [name])[name]
