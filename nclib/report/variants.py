"""Variants beside their base, or runs beside the first: their scores, paired intervals, and what differs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product

import numpy as np
import pandas as pd

from nclib.data import tasks
from nclib.evaluation import BASELINES, RETRIEVER, comparisons, results
from nclib.params import Style, trees
from nclib.report import captions, caveats, tables, task_facts, titles
from nclib.report.tables import Table
from nclib.report.titles import heading, title_of
from nclib.workbook.description import TASKS, WITH_SILVER, Run
from nclib.workbook.model import Model
from nclib.workbook.prepared import Prepared
from nclib.workbook.stage import Stage

RETRIEVAL = "retrieval"  # in metrics.csv, the task in which a note looks for its own set of codes
OLDER_CODE = " (older code)"
_RECALLS = ("recall_at_1", "recall_at_10")


@dataclass(frozen=True)
class Entry:
    """A run or a variant, with the stages that get a row. Its models are called `model@name`."""

    name: str
    run: Run
    stages: list[Stage]

    def row(self, model: Model) -> Model:
        return replace(model, variant=self.name)

    def task(self, name: str) -> tasks.Task:
        return Prepared(self.run).task(name)

    def by_task(self) -> dict[str, list[Stage]]:
        each = {task: [stage for stage in self.stages if stage.task == task] for task in self.run.tasks}
        return {task: stages for task, stages in each.items() if stages}

    def scores(self, stages: list[Stage]) -> list[results.Scores]:
        return [stage.scores._replace(model=self.row(stage.model).name) for stage in stages]


def entries(run: Run, label: str = "") -> list[Entry]:
    """Return a run and then its variants. Among several runs, each is given a name."""
    names = {"": label} | {name: f"{label}/{name}".strip("/") for name in run.variants}
    return [Entry(names[name], run.variants.get(name, run), run.rows(name)) for name in names]


@dataclass
class Comparison:
    """Every entry against the first."""

    entries: Sequence[Entry]

    @cached_property
    def models(self) -> dict[str, Model]:
        """Return the model of each row, by its name in the CSV files."""
        rows = (entry.row(stage.model) for entry in self.entries for stage in entry.stages)
        return {model.name: model for model in rows}

    @cached_property
    def names(self) -> dict[str, str]:
        """Return the style's names, with each row's title. A blend that is the retriever alone says so."""
        given = self.entries[0].run.params.style.names
        names = given | {name: title_of(model, given) for name, model in self.models.items()}
        for entry in self.entries:
            for model in titles.empty_blends(entry.stages):
                retriever = title_of(entry.row(Model(RETRIEVER)), given)
                names[entry.row(model).name] = f"{retriever} (no re-ranker kept)"
        return names

    @cached_property
    def style(self) -> Style:
        """Return the first entry's style with those names, in which a model of older code is marked so."""
        older = {name: self.names[name] + OLDER_CODE for _, name in self.older_rows}
        return self.entries[0].run.params.style.model_copy(update={"names": self.names | older})

    @cached_property
    def older_rows(self) -> list[tuple[str, str]]:
        """Return the task and the model of each row that was made by code which has changed since."""
        found = set()
        for entry in self.entries:
            for stage in set(entry.run.base.of_older_code()).intersection(entry.stages):
                found.add((stage.task or RETRIEVAL, entry.row(stage.model).name))
        return sorted(found)

    def marked(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the column `older_code` to the rows of a CSV file, if any model is of such code."""
        if not self.older_rows:
            return rows
        older = set(self.older_rows)
        is_older = np.zeros(len(rows), bool)
        for column in rows.columns.intersection(["model", "against"]):
            is_older |= np.array([row in older for row in zip(rows["task"], rows[column], strict=True)], bool)
        return rows.assign(older_code=is_older)

    def metrics(self, first: int = 0) -> pd.DataFrame:
        """Return rows of `metrics.csv`: the coding tasks from entry `first` on, and everyone's retrieval."""
        parts = []
        for entry in self.entries[first:]:
            for task, stages in entry.by_task().items():
                parts.append(results.collect(entry.task(task), entry.scores(stages)))
        recalls = [
            (
                RETRIEVAL,
                entry.row(stage.model).name,
                stage.seed,
                split,
                metric,
                stage.facts[f"{split}_{metric}"],
            )
            for entry in self.entries
            for stage, split, metric in product(entry.stages, results.HELD_OUT, _RECALLS)
            if f"{split}_{metric}" in stage.facts
        ]
        return pd.concat([*parts, pd.DataFrame(recalls, columns=results.COLUMNS)], ignore_index=True)

    def differences(self) -> pd.DataFrame:
        """Return each model minus the first entry's of that name, or else its first, with an interval."""
        base, *others = self.entries
        rows = []
        seed = base.run.params.pretraining_seed
        for name, stages in base.by_task().items():
            rivals = [entry for entry in others if name in entry.by_task()]
            if not rivals:
                continue
            task = base.task(name)
            theirs = _resampled(task, base.scores(stages), seed)
            for entry in rivals:
                other = entry.task(name)
                if not comparisons.share_a_test_set(task, other):
                    continue
                for row, ours in _resampled(other, entry.scores(entry.by_task()[name]), seed).items():
                    namesake = base.row(self.models[row]).name
                    against = namesake if namesake in theirs else base.row(stages[0].model).name
                    rows += [
                        (name, row, against, *gap) for gap in comparisons.intervals(ours - theirs[against])
                    ]
        return pd.DataFrame(rows, columns=comparisons.DIFFERENCES)

    def scores(self, metrics: pd.DataFrame, differences: pd.DataFrame) -> Table:
        """Return the one table: each model that some entry changes, with its scores and their intervals."""
        digits = self.style.digits
        first = self.entries[0]
        gaps = {(r.task, r.model, r.metric): tables.interval(r, digits) for r in differences.itertuples()}
        against = differences.groupby(["task", "model"])["against"].first().to_dict()
        means = {
            task: tables.summary(scores, "test", comparisons.COMPARED, True, digits)
            for task, scores in metrics.groupby("task")
        }
        rows, unpaired = [], []
        for task, model, entry in self._rows():
            name = entry.row(model).name
            title = self._title(entry, model)
            if entry is not first and (task, name) not in against:
                unpaired.append(f"{entry.name} has a different test set on {task}, so no paired interval.")
            elif entry is not first and against[task, name] != first.row(model).name:
                title += f", minus {self._title(first, self.models[against[task, name]])}"
            pairs = ((mean, gaps.get((task, name, m), "-")) for m, mean in means[task].loc[name].items())
            rows.append([task, title, entry.name or "base", *chain(*pairs)])
        headings = ((heading(metric), f"{heading(metric)}, difference") for metric in comparisons.COMPARED)
        caption = (
            f"Test scores of each changed model ({self.data_with_systems}). "
            f"{captions.in_percent(*(entry.run for entry in self.entries))}. "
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
        systems = " and ".join(dict.fromkeys(Prepared(entry.run).system.name for entry in self.entries))
        caption = (
            f"Retrieval, in percent ({self.data_name}): how often a note's own set of {systems} codes is the "
            "nearest, or among the ten nearest, of all the distinct sets in its split."
        )
        if any(entry.run.of_kind("backbone_retrieval") for entry in self.entries):
            caption += (
                " The plain backbone sets a note's mean vector against those of the codes' descriptions."
            )
        note = self._caveat(is_coding=False).strip()
        return Table(RETRIEVAL, caption, cells.reset_index(names="Model"), scores=np.s_[1:], note=note)

    def params(self) -> Table:
        first, *others = (entry.run.decisive for entry in self.entries)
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
            values = dict(entry.run.decisive)
            seed = values.pop("pretraining_seed")
            groups.setdefault(repr(sorted(values.items())), {}).setdefault(seed, entry)
        on_test = metrics[metrics["split"] == "test"]
        rows = []
        means = on_test.groupby(["task", "model", "metric"], sort=False)["value"].mean().unstack()
        for group in (group for group in groups.values() if len(group) > 1):
            first = next(iter(group.values()))
            seeds = ", ".join(map(str, group))
            for task, model in dict.fromkeys((task, model) for task, model, _ in self._rows()):
                names = [(task, entry.row(model).name) for entry in group.values()]
                if len(found := means[means.index.isin(names)]) > 1:
                    cells = [tables.spread(found[m], True, self.style.digits) for m in comparisons.COMPARED]
                    rows.append((task, self._title(first, model), first.name or "base", seeds, *cells))
        columns = ["Task", "Model", "Params as in", "Pretraining seeds", *map(heading, comparisons.COMPARED)]
        caption = (
            f"Test scores in percent, as mean ± sd over runs of pretraining ({self.data_with_systems}). "
            "Each run counts as the mean of its fine-tuning seeds."
        )
        if rows:
            yield Table("over_pretraining", caption, pd.DataFrame(rows, columns=columns), text_columns=4)

    @property
    def data_name(self) -> str:
        names = dict.fromkeys(titles.data_name(entry.run) for entry in self.entries)
        return "; ".join(name for name in names if name + WITH_SILVER not in names)

    @cached_property
    def data_with_systems(self) -> str:
        scored = (task_facts.of(entry.run, name) for entry in self.entries for name in entry.by_task())
        return f"{self.data_name}; codes of {titles.systems(scored)}"

    def _title(self, entry: Entry, model: Model) -> str:
        """Spell an entry's model, for a table in which the entry has a column of its own."""
        return title_of(entry.row(model), self.style.names).replace(f" @{entry.name}", "")

    def _caveat(self, is_coding: bool) -> str:
        rows = ((entry.row(stage.model), stage) for entry in self.entries for stage in entry.stages)
        shown = ((name, stage) for name, stage in rows if bool(stage.task) == is_coding)
        return caveats.silver(shown, self.style.names)

    def _rows(self) -> list[tuple[str, Model, Entry]]:
        """Return the task, model and entry of each row. A model that only the first entry has gets none."""
        having: dict[tuple[str, Model], dict[str, Entry]] = {}
        for entry in self.entries:
            for stage in (stage for stage in entry.stages if stage.task):
                having.setdefault((str(stage.task), stage.model), {})[entry.name] = entry
        keys = sorted(
            (key for key in having if list(having[key]) != [self.entries[0].name]),
            key=lambda key: TASKS.index(key[0]),
        )
        return [(*key, entry) for key in keys for entry in having[key].values()]


def _resampled(task: tasks.Task, scored: list[results.Scores], seed: int) -> dict:
    return comparisons.resampled_means(task, comparisons.outcomes(task, scored), seed)


def main_pairs(rows: pd.DataFrame, models: Mapping[str, Model]) -> pd.DataFrame:
    """Keep the differences from a baseline, and from the model that each one adds a step to."""
    keep = rows["against"].isin(BASELINES)
    for (task, name), own in rows[~keep].groupby(["task", "model"]):
        earlier = list(own["against"].unique())
        plainer = [each.name for each in models[name].plainer() if each.name in earlier]
        before = plainer[0] if plainer else earlier[-1]
        keep |= (rows["task"] == task) & (rows["model"] == name) & (rows["against"] == before)
    return rows[keep]
