"""How tables and figures spell the names of the data, the models and the metrics."""

from collections.abc import Mapping

import pandas as pd

from nclib.params import Params
from nclib.workbook import WITH_SILVER, Workbook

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
    """Spell a metric's name for the head of a column."""
    kind, _, rest = metric.partition("_")
    if kind == "map" and rest:
        return f"MAP, {rest}"
    if kind in ("p", "r", "map"):
        return metric.upper().replace("_AT_", "@")
    return f"{kind.title()} {rest.upper()}"


def at_depth(cells: pd.DataFrame, params: Params) -> pd.DataFrame:
    """Name the column of recall at 300 after the number of candidates, where there are fewer."""
    name = f"r_at_{min(300, params.retriever.candidates)}"
    if name != "r_at_300" and name in cells:
        return cells.drop(columns="r_at_300", errors="ignore")
    return cells.rename(columns={"r_at_300": name})
