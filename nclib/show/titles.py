"""How tables and figures spell the names of the data, the models and the metrics."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from nclib.params import OPEN, Params
from nclib.params.own_code import is_own
from nclib.stages import Stage
from nclib.workbook import WITH_SILVER, Workbook
from nclib.workbook.finetunings import BLENDED

_TITLES = {  # each part of a model's name and its spelling, replaced in this order
    "code_encoder": "ICD-10 encoder",
    "backbone": "Plain backbone",
    "notelm_": "NoteLM ",
    "notecontrast_": "NoteContrast ",
    "_icd": " ICD",
    "_cloze": ", cloze",
    "_no_head": ", no head",
    "_verbaliser": ", verbaliser",
    "_span": ", span",
    "_untrained": ", untrained",
    "_from_top50": ", from top50",
    "_mixed": ", blended with the retriever",
    "label_attention": "Label attention",
    "chance": "Chance",
    "matcher": "Span matcher",
    "teacher": "Teacher",
    "tfidf": "TF-IDF",
    "first_stage": "Retriever",
}


def title_of(model: str, names: Mapping[str, str] | None = None) -> str:
    """Spell a model's name. One in `names` is taken from there, and so is that of a variant's model."""
    if names and model in names:
        return names[model]
    model, at, variant = model.partition("@")
    if at:
        return f"{title_of(model, names)} @{variant}"
    for part, title in _TITLES.items():
        model = model.replace(part, title)
    return model


def in_sentence(model: str, names: Mapping[str, str]) -> str:
    """Spell a model's name without the comma that would break a sentence: "NoteLM 4k (cloze)"."""
    title = title_of(model, names)
    return re.sub(", ([^@]*[^@ ])", r" (\1)", title) if title == title_of(model) else title  # not the user's


def of_own_heads(workbook: Workbook) -> dict[str, str]:
    """Spell each model that has a head of the user's, whose name may be a word of ours, such as Mixed."""
    found = {}
    for each in workbook.finetunings(workbook.params.seeds[0]):
        head = each.schedule.head.rpartition(":")[2]
        if is_own(each.schedule.head) and f"_{head.lower()}" in each.model:
            found[each.model] = f"{title_of(each.pretrained)}, {head}"
            if each.base is not workbook.start(each.pretrained):
                found[each.model] += _TITLES["_from_top50"]
    return found


def blends(stages: Iterable[Stage]) -> dict[str, list[bool]]:
    """Return each blend among finished stages, with whether its re-ranker has a weight under each seed."""
    found: dict[str, list[bool]] = {}
    for stage in (stage for stage in stages if stage.task == OPEN and stage.model.endswith(BLENDED)):
        found.setdefault(stage.model, []).append(bool(stage.facts["mix"]["reranker"]))
    return found


def empty_blends(stages: Iterable[Stage]) -> list[str]:
    """Return the blends that are the retriever alone. No row may credit their re-rankers with that score."""
    return [model for model, is_kept in blends(stages).items() if not any(is_kept)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def of_task(task: str, labels: int) -> str:
    """Say what a task's labels are."""
    kinds = {"top50": "the {:,} most frequent codes", "rare50": "{:,} rare codes", OPEN: "all {:,} codes"}
    return kinds[task].format(labels)


def is_simulated(workbook: Workbook) -> bool:
    return "simulated" in workbook.data_name


def data_name(workbook: Workbook) -> str:
    """Return the data's name, or the style's name for it, which cannot hide what is simulated."""
    if not (name := workbook.params.style.data_name):
        return workbook.data_name
    return name + ", with simulated data" * is_simulated(workbook) + WITH_SILVER * workbook.silver.is_planned


def of_figure(workbook: Workbook, title: str) -> str:
    """Return a figure's title with the data's name. Without `style.titles`, only simulated data is named."""
    if workbook.params.style.titles:
        return f"{title} ({data_name(workbook)})"
    return "Simulated data" * is_simulated(workbook)


def heading(metric: str) -> str:
    """Spell a metric's name for the head of a column, or for an axis."""
    name = re.sub(r"^(p|r)(?:ecall)?_at_", r"\1@", metric)
    name = re.sub(r"f1|auc|map|^[pr]@", lambda match: match[0].upper(), name)
    name = re.sub(r"_(?=seen|unseen|present|harmonic)", ", ", name).replace("_", " ")
    return name[0].upper() + name[1:]


def at_depth(cells: pd.DataFrame, params: Params) -> pd.DataFrame:
    """Name the column of recall at 300 after the number of candidates, where there are fewer."""
    name = f"r_at_{min(300, params.retriever.candidates)}"
    if name != "r_at_300" and name in cells:
        return cells.drop(columns="r_at_300", errors="ignore")
    return cells.rename(columns={"r_at_300": name})
