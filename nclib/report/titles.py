"""How tables and figures spell the names of the data, the models and the metrics."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from nclib.params import FULL, Params
from nclib.report.task_facts import TaskFacts
from nclib.workbook.description import WITH_SILVER, Run
from nclib.workbook.model import Model
from nclib.workbook.stage import Stage


def title_of(model: Model | str, names: Mapping[str, str] | None = None) -> str:
    """Spell a model as `names` does, or else by its record. A name that `names` lacks is a base model's."""
    model = Model(model) if isinstance(model, str) else model
    names = names or {}
    if model.name in names:
        return names[model.name]
    if model.variant:
        return f"{title_of(replace(model, variant=''), names)} @{model.variant}"
    return model.title


def in_sentence(model: Model, names: Mapping[str, str]) -> str:
    """Spell a model without the comma that would break a sentence: "NoteLM 4k (cloze)"."""
    title = title_of(model, names)
    return re.sub(", ([^@]*[^@ ])", r" (\1)", title) if title == model.title else title  # not the user's


def blends(stages: Iterable[Stage]) -> dict[Model, list[bool]]:
    """Return each blend among finished stages, with whether its re-ranker has a weight under each seed."""
    found: dict[Model, list[bool]] = {}
    for stage in stages:
        if stage.model.blended:
            found.setdefault(stage.model, []).append(bool(stage.facts["mix"]["reranker"]))
    return found


def empty_blends(stages: Iterable[Stage]) -> list[Model]:
    """Return the blends that are the retriever alone. No row may credit their re-rankers with that score."""
    return [model for model, is_kept in blends(stages).items() if not any(is_kept)]


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def seed_counts(*runs: Run) -> str:
    """Say how many seeds the models have, such as "5", or "2 or 3" if a notebook has added one to some."""
    seeded = (stage for run in runs for stage in run.own if stage.has_row and stage.is_of_a_seed)
    models = Counter(stage.home.parent for stage in dict.fromkeys(seeded))
    counts = set(models.values()) or {len(run.params.seeds) for run in runs}
    return " or ".join(map(str, sorted(counts)))


def of_task(task: str, labels: int) -> str:
    """Say what a task's labels are."""
    kinds = {"top50": "the {:,} most frequent codes", "rare50": "{:,} rare codes", FULL: "all {:,} codes"}
    return kinds[task].format(labels)


def is_simulated(run: Run) -> bool:
    return "simulated" in run.data_name


def data_name(run: Run) -> str:
    """Return the data's name, or the style's name for it, which cannot hide what is simulated."""
    if not (name := run.params.style.data_name):
        return run.data_name
    if is_simulated(run):
        name += ", with simulated data"
    return name + WITH_SILVER if run.has("silver_pairs") else name


def systems(tasks: Iterable[TaskFacts]) -> str:
    """Name the code systems that some tasks' labels are of."""
    return " and ".join(sorted({name for task in tasks for name in task.system_names.split(" and ")}))


def with_systems(run: Run, tasks: Iterable[TaskFacts]) -> str:
    return f"{data_name(run)}; codes of {systems(tasks)}"


def of_figure(run: Run, title: str) -> str:
    """Return a figure's title with the data's name. Without `style.titles`, only simulated data is named."""
    if run.params.style.titles:
        return f"{title} ({data_name(run)})"
    return "Simulated data" if is_simulated(run) else ""


def heading(metric: str) -> str:
    """Spell a metric's name for the head of a column, or for an axis."""
    name = re.sub(r"^(p|r)(?:ecall)?_at_", r"\1@", metric)
    name = re.sub(r"f1|auc|map|^[pr]@", lambda match: match[0].upper(), name)
    name = re.sub(r"_(?=seen|unseen|rare|present|harmonic)", ", ", name).replace("_", " ")
    return name[0].upper() + name[1:]


def at_depth(cells: pd.DataFrame, params: Params) -> pd.DataFrame:
    """Name the column of recall at 300 after the number of candidates, where there are fewer."""
    name = f"r_at_{min(300, params.retriever.candidates)}"
    if name != "r_at_300" and name in cells:
        return cells.drop(columns="r_at_300", errors="ignore")
    return cells.rename(columns={"r_at_300": name})
