"""One dev note, with its gold codes beside some models' answers and evidence."""

from collections.abc import Mapping

import pandas as pd

from nclib.coder import evidence, reading
from nclib.coder.misses import FOUND, WRONG
from nclib.data import labels
from nclib.data.tasks import Task
from nclib.models import checkpoints, devices
from nclib.models.encoders import NoteEncoder
from nclib.report import documents
from nclib.workbook.stage import Stage


def _encoder(stage: Stage) -> NoteEncoder | None:
    """Load the encoder that a stage's scores come from. TF-IDF has none."""
    matchers = [need for need in stage.needs if need.kind == "matcher"]
    for each in filter(None, [stage, stage.starts_from, *matchers]):
        if (each.folder / "checkpoint.json").exists():
            return devices.place(checkpoints.note_encoder(checkpoints.load(each.folder)), stage.compute)
    return None


def html(task: Task, text: str, outcomes: Mapping[Stage, pd.DataFrame]) -> str:
    """Return the note and a table of its codes. `outcomes` has its rows of `misses.outcomes`, by model."""
    every = pd.concat(outcomes.values())
    is_gold = (
        (every["outcome"] != WRONG).groupby(every["label"]).any().sort_values(ascending=False, kind="stable")
    )
    titles = [
        task.labels["description"].get(label) or labels.describe(label, own=task.system)
        for label in is_gold.index
    ]
    columns = {}
    for stage, rows in outcomes.items():
        words = [""] * len(titles)
        if (encoder := _encoder(stage)) and len(note := reading.read(text, encoder)):
            words = [text[slice(*spans[0])] for spans, _ in evidence.nearest_words(encoder, note, titles)]
        own = rows.set_index("label")["outcome"].reindex(is_gold.index, fill_value="")
        said = [each if each in (FOUND, WRONG, "") else f"missed: {each}" for each in own]
        columns[stage.model.title] = [
            (each, quote if each else "") for each, quote in zip(said, words, strict=True)
        ]
    codes = [label.partition(":")[2] for label in is_gold.index]
    table = zip(codes, titles, is_gold, zip(*columns.values(), strict=True), strict=True)
    return documents.render("coder/templates/one_note.html.jinja", text=text, models=columns, rows=table)
