"""How tables and figures spell the names of models and metrics."""

import pandas as pd

from nclib.params import Params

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


def title_of(model: str) -> str:
    model, at, variant = model.partition("@")
    for part, title in _TITLES.items():
        model = model.replace(part, title)
    return f"{model} @{variant}" if at else model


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
