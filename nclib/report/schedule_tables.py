"""The paper's Tables 4 to 7 for this run: what each stage was really trained with. And the audit's table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nclib.params import FULL, Params, Schedule
from nclib.report import caveats, published
from nclib.report.tables import Table
from nclib.report.titles import data_name, title_of
from nclib.workbook import grids as searches
from nclib.workbook.description import PRETRAINED, TASKS, Run
from nclib.workbook.model import Model
from nclib.workbook.stage import Stage

_PAPER = Params(out=Path())  # the defaults are the paper's


def backbone(run: Run) -> str:
    """Name the backbone. A local folder goes by its last part, so that a shared table shows no path."""
    name, layers = run.params.backbone.name, run.params.backbone.layers
    return (Path(name).name if Path(name).is_absolute() else name) + (f", {layers} layers" if layers else "")


def _title(run: Run, model: Model | str) -> str:
    return title_of(model, run.params.style.names)


def _settings(params: Params, schedule: Schedule, model: str) -> dict[str, str]:
    dropout = (params.code_encoder if model == "code_encoder" else params.backbone).dropout
    return {
        "Dropout": f"{dropout:g}",
        "Warmup steps": f"{schedule.warmup_steps:,}",
        "Learning rate": f"{schedule.learning_rate:.2e}",
        "Batch size": f"{schedule.batch_size:,}",
        "Gradient accumulation": f"{schedule.accumulate:,}",
        "Effective batch size": f"{schedule.batch_size * schedule.accumulate:,}",
        "Weight decay": f"{schedule.weight_decay:g}",
        "Max steps": f"{schedule.steps:,}",
        "Learning rate decay": "linear",  # this and the next four are fixed in train/steps.py
        "Adam epsilon": "1.00e-06",
        "Adam beta 1": "0.9",
        "Adam beta 2": "0.999",
        "Gradient clipping": "1",
        "Maximum sequence length": f"{params.max_length(model):,}",
    }


def _beside(ours: dict[str, str], theirs: dict[str, str], time: str) -> dict[str, str]:
    """Add the published values that differ. How a batch is split counts only if a softmax sees each part."""
    is_divisible = theirs["Gradient accumulation"] == "1"
    compared = set(theirs) - ({"Batch size", "Gradient accumulation"} if is_divisible else set())
    marked = {key: f"{ours[key]} (published: {theirs[key]})" for key in compared if ours[key] != theirs[key]}
    return ours | marked | {"Training time, published": time}


def _what_happened(stages: Sequence[Stage]) -> dict[str, str]:
    """Summarise the steps run, the step kept and the training time over one model's seeds."""

    def span(values: list[int]) -> str:
        return f"{min(values):,}" + (f" to {max(values):,}" if max(values) > min(values) else "")

    facts = [stage.facts for stage in stages]
    seconds = np.mean([each["tokens"] / max(1, each["tokens_per_second"]) for each in facts])
    unit, size = next((pair for pair in [("h", 3600), ("min", 60)] if seconds >= pair[1]), ("s", 1))
    return {
        "Steps run": span([int(stage.history["step"].max()) for stage in stages]),
        "Step kept": span([each["kept_step"] for each in facts]),
        "Training time": f"{seconds / size:.1f} {unit}",
    }


def _table(run: Run, number: int, caption: str, columns: dict, stages: Sequence[Stage]) -> Table:
    devices = {f"{stage.facts.get('processes', 1)} × {stage.facts['device']}" for stage in stages}
    caption += f" Training time is that of one seed without evaluations, on {' and '.join(sorted(devices))}."
    if published.applies(run):
        caption += " A published value is shown where it differs; the published times are on 8 A100s."
    cells = pd.DataFrame(columns).fillna("-").rename(columns=lambda model: _title(run, model))
    return Table(f"table_{number}", caption, cells.reset_index(names="Hyperparameter"), number)


def pretraining(run: Run) -> Table:
    params = run.params
    columns = {}
    bases = ["RoBERTa, untrained", backbone(run)]
    bases += [_title(run, model) for model in PRETRAINED[1:-1]]
    for model, base in zip(PRETRAINED, bases, strict=True):
        stage = run.stage(model)
        assert stage.training
        column = {"Base model": base} | _settings(params, stage.training.schedule, model)
        column |= _what_happened([stage])
        if published.applies(run):
            theirs = _settings(_PAPER, type(stage.training.schedule)(), model)
            column = _beside(column, theirs, published.TIMES["pretraining"][model])
        columns[model] = column
    source = run.source.histories_name or "this data's own training patients"
    caption = f"Hyperparameters of pretraining ({data_name(run)})."
    caption += " A contrastive stage's softmax is over one batch."
    if run.has("silver_pairs"):
        counts = f"{params.contrastive_4k.sentences} and {params.contrastive_8k.sentences}"
        caption += f" The batches of NoteContrast 4k and 8k also have {counts} silver sentences."
    caption += f" The code histories, which in the paper are private, are from {source}."
    if published.applies(run):
        caption += " The published NoteLM starts from BioLM."
    return _table(run, 4, caption, columns, run.of_kind(*PRETRAINED))


def finetuned(run: Run, task: str) -> list[Stage]:
    """Return the fine-tunings that have a row in a task's table, for all seeds."""
    stages = run.of_kind("finetune", "span_finetune", "rerank")
    return [stage for stage in stages if stage.task == task and stage.has_row and not stage.model.untrained]


def finetuning(run: Run, task: str) -> Table:
    params = run.params
    columns = {}
    stages = finetuned(run, task)
    for model, stage in {stage.model: stage for stage in stages}.items():
        schedule = searches.schedule(stage)
        column = _settings(params, schedule, model.base)
        column |= _what_happened([each for each in stages if each.model == model])
        time = published.TIMES[task].get(_PAPER.max_length(model.base))
        if published.applies(run) and time and not model.span:
            column = _beside(column, _settings(_PAPER, type(schedule)(), model.base), time)
        columns[model] = column
    caption = f"Hyperparameters of fine-tuning in the task {task} ({data_name(run)})."
    if task == FULL:
        caption += f" A batch is of prompts, each with {params.rerank.slots} of a note's candidates."
    if any(map(searches.choice_of, stages)):
        caption += " A grid chose the learning rate and weight decay on dev."
    return _table(run, 5 + TASKS.index(task), caption, columns, stages)


def grids(run: Run) -> list[Table]:
    """Return one table of every trial of the grid searches, or no table if there was no search."""
    seed = run.params.seeds[0]
    digits = run.params.style.digits
    rows = []
    for choice in (stage for stage in run.own if stage.grid == "choice"):
        for rate, decay, auc, is_chosen in searches.table(choice).itertuples(index=False):
            trial = f"{rate:.2e}", f"{decay:g}", f"{100 * auc:.{digits}f}", "yes" if is_chosen else ""
            rows.append((choice.task, _title(run, choice.model), *trial))
    headings = ["Task", "Model", "Learning rate", "Weight decay", "Dev AUC", "Chosen"]
    cells = pd.DataFrame(rows, columns=headings)
    caption = f"The grid search, with seed {seed} ({data_name(run)}). Dev AUC is the mean of micro and macro."
    return [Table("grid", caption, cells, text_columns=2, rule_at="Model")] if rows else []


def verdict(run: Run) -> str:
    return ("; ".join(caveats.leaks(run)) or "no leak found") + "."


def audit_table(run: Run) -> Table:
    rows = [(key.replace("_", " "), f"{count:,}") for key, count in caveats.audit_counts(run).items()]
    caption = (
        f"Leakage audit of the tables that every stage, vocabulary and prior is drawn from "
        f"({data_name(run)}): {verdict(run)} It cannot see what the backbone was trained on."
    )
    return Table("audit", caption, pd.DataFrame(rows, columns=["Check", "Count"]))
