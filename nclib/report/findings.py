"""A run's result in a few sentences, computed from its scores and their intervals."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from nclib.evaluation import LABEL_ATTENTION, RETRIEVER, TFIDF
from nclib.params import FULL, Style
from nclib.report import caveats, published, tables, task_facts, titles
from nclib.report.paper_tables import Results
from nclib.report.titles import counted
from nclib.workbook.description import Run
from nclib.workbook.model import Model

_METRICS = {"micro_f1": "micro F1", "map": "MAP"}
_UNALIGNED = ["notelm_4k", "backbone"]  # what a contrastive model is set against, the nearest first
_ALIGNED = ["notecontrast_8k_icd", "notecontrast_8k", "notecontrast_4k"]  # the most pretrained first
_FEW_NOTES = 30
_MOST_VARIANTS = 3  # that get a sentence each


class Finding(NamedTuple):
    topic: str
    text: str


def markdown(finding: Finding) -> str:
    return f"**{finding.topic}.** {tables.for_markdown(finding.text)}"


def main_metric(task: str) -> str:
    """Return the metric by which a task's models are ranked."""
    return "map" if task == FULL else "micro_f1"


@dataclass(frozen=True)
class Scores:
    """One task's rows of `metrics.csv` and `differences.csv`, in words."""

    task: str
    metrics: pd.DataFrame
    differences: pd.DataFrame
    style: Style
    models: Mapping[str, Model]  # by name

    def ranked(self, split: str = "test") -> pd.Series:
        """Return each model's mean over its seeds, the best first."""
        rows = self.own(self.metrics)
        means = rows[rows["split"] == split].groupby("model", sort=False)["value"].mean()
        return means.sort_values(ascending=False, kind="stable")

    def winner(self) -> str:
        """Say which model is best, and how it stands to the best baseline."""
        ranked = self.ranked()
        rivals = [model for model in ranked.index if model in (TFIDF, LABEL_ATTENTION)]
        rivals = rivals or [model for model in ranked.index if model == RETRIEVER and len(ranked) > 1]
        ours = [model for model in ranked.index if model not in rivals]
        best = ranked.index[0]
        score = f"a {_METRICS[main_metric(self.task)]} of {self._percent(ranked[best])}"
        if not (ours and rivals):
            which = "best" if len(ranked) > 1 else "only"
            lacking = "No baseline was run." if ours else "It is a baseline."
            return f"the {which} model is {self.title(best)}, with {score}. {lacking}"
        gap = self.gap(ours[0], rivals[0])
        the_baseline = "the best baseline" if len(rivals) > 1 else "the baseline"
        if ranked[rivals[0]] >= ranked[ours[0]]:
            other = "The best other model" if len(ours) > 1 else "The other model"
            return (
                f"no model beats {the_baseline}, {self.title(rivals[0])}, which has {score}. "
                f"{other}, {self.title(ours[0])}, is {gap.format('it')}."
            )
        against = f"{the_baseline}, {self.title(rivals[0])}"
        text = f"the best model is {self.title(best)}, with {score}. That is {gap.format(against)}."
        if self.models[best].blended:
            text += f" It is {self.gap(best, RETRIEVER).format('the retriever alone')}."
        if (on_dev := self.ranked("dev"))[best] < on_dev.max():
            text += f" On dev, {self.title(on_dev.index[0])} is best."
        return text

    def pretraining(self) -> Iterator[str]:
        """Yield a sentence for each head that was run both with and without contrastive pretraining."""
        models = [self.models[name] for name in self.own(self.metrics)["model"].unique()]
        for head in dict.fromkeys(replace(model, base="") for model in models):
            ours = [each.name for base in _ALIGNED if (each := replace(head, base=base)) in models]
            others = [each.name for base in _UNALIGNED if (each := replace(head, base=base)) in models]
            if ours and others:
                yield f"On {self.task}, {self.compared(ours[0], others[0])}"

    def compared(self, model: str, against: str) -> str:
        return f"{self.title(model)} is {self.gap(model, against).format(self.title(against))}."

    def gap(self, model: str, against: str) -> str:
        """Return "N points above {}" with the interval, from whichever way round the pair is stored."""
        rows = self.own(self.differences).set_index(["model", "against"])[["difference", "low", "high"]]
        if (model, against) in rows.index:
            difference, low, high = rows.loc[model, against]
        else:
            difference, high, low = -rows.loc[against, model]
        digits = self.style.digits
        side = "above" if difference > 0 else "below"
        size = f"{abs(100 * difference):.{digits}f}"
        unit = "point" if size == "1" else "points"
        words = f"{size} {unit} {side} {{}}" if float(size) else "level with {}"
        bounds = f"95% interval {tables.signed(low, digits)} to {tables.signed(high, digits)}"
        if low <= 0 <= high:
            bounds += ", so it may be chance"
        return f"{words} ({bounds})"

    def own(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[(rows["task"] == self.task) & (rows["metric"] == main_metric(self.task))]

    def _percent(self, value: float) -> str:
        return f"{100 * value:.{self.style.digits}f}%"

    def title(self, model: str) -> str:
        return titles.in_sentence(self.models[model], self.style.names)


def of_run(run: Run) -> list[Finding]:
    """Return the data, each task's winner, what pretraining and variants changed, and the limits."""
    found = [Finding("Data", _data(run))]
    if has_scores := run.is_done("results"):
        results = Results(run)
        metrics, differences = results.read("metrics"), results.with_variants("differences")
        each = [Scores(task, metrics, differences, results.style, results.models) for task in run.tasks]
        found += [Finding(f"Task {one.task}", f"{_asked(run, one.task)}, {one.winner()}") for one in each]
        found.append(Finding("Pretraining", _pretraining(run, each)))
        if run.variants:
            found.append(Finding("Variants", of_variants(each)))
    if left := [stage for stage in run.stages() if not stage.done]:
        stages = len(list(run.stages()))
        text = (
            f"The run has done {stages - len(left)} of its {stages} stages, and the next is {left[0].title}."
        )
        if not has_scores:
            text += " There are no scores yet."
        found.insert(0, Finding("Not finished", text))
    if older := caveats.older_code(run):
        found.insert(0, Finding("Older code", older))
    return [*found, Finding("Limits", " ".join(filter(None, map(str.strip, _limits(run, has_scores)))))]


def _data(run: Run) -> str:
    facts = run.data.facts if run.data.done else {}
    sizes = " of ".join(
        counted(facts[f"{noun}s"], noun) for noun in ("note", "patient") if facts.get(f"{noun}s")
    )
    name = titles.data_name(run)
    text = f"This run read {sizes} ({name})." if sizes else f"The data ({name}) is not prepared yet."
    return f"{text} {run.left_out}".strip()


def _asked(run: Run, task: str) -> str:
    stage = run.labels(task)
    labels = titles.of_task(task, task_facts.of(run, task).labels)
    return f"On {labels}, in {counted(stage.facts['test_notes'], 'test note')}"


def _pretraining(run: Run, each: list[Scores]) -> str:
    if run.is_coder_alone:
        return "No encoder is pretrained here, so this run says nothing of pretraining."
    if compared := " ".join(sentence for one in each for sentence in one.pretraining()):
        return f"In each pair, only the first model had contrastive pretraining. {compared}"
    return "No task has a model both with and without contrastive pretraining, so its gain is not measured."


def of_variants(each: list[Scores]) -> str:
    """Say how the variants stand to the base on each task's main metric. Many are counted, not listed."""
    pairs = [
        (row, one.compared(row.model, row.against))
        for one in each
        for row in one.own(one.differences).itertuples()
        if one.models[row.model].variant
    ]
    if not pairs:
        return "No variant has the base's test notes and labels, so none has a paired interval."
    if len(pairs) <= _MOST_VARIANTS:
        return " ".join(f"On {row.task}, {words}" for row, words in pairs)
    better = sum(row.low > 0 for row, _ in pairs)
    worse = sum(row.high < 0 for row, _ in pairs)
    row, words = max(pairs, key=lambda pair: pair[0].difference)
    return (
        f"Of {len(pairs)} comparisons with the base, the 95% interval favours the variant in {better} and "
        f"the base in {worse}. The variant fares best on {row.task}, where {words}"
    )


def _limits(run: Run, has_scores: bool) -> Iterator[str]:
    yield caveats.simulated(run).replace("these scores", "its results")
    if has_scores:
        seeds = titles.seed_counts(run)
        yield (
            f"Fine-tuning is averaged over {seeds} seeds."
            if seeds != "1"
            else "Each model ran with one seed."
        )
        yield "The intervals cover the choice of test patients, and not of seeds or hospitals."
        if few := [task for task in run.tasks if run.labels(task).facts["test_notes"] < _FEW_NOTES]:
            yield f"With under {_FEW_NOTES} test notes, even the intervals are rough on {' and '.join(few)}."
        if any(len({stage.model for stage in run.scorers(task)}) > 2 for task in run.tasks):
            yield "The best model is picked on test, which flatters its margin."
        if not any(published.applies(run, task) for task in run.tasks):
            yield "No score here compares with the paper's, which are on the published splits of MIMIC-III."
    if any(stage.trains and stage.is_model_labelled for stage in run.stages()):
        yield "Some models train on silver pairs, which are model-labelled and not in the paper."
    if run.audit.done and (warnings := caveats.leaks(run)):
        yield f"The leakage audit warns: {'; '.join(warnings)}."
    yield "This is a research tool, not for billing or care."
