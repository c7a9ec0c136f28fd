"""Looking over a coder's work: its evidence, its errors by kind of code, and its calibration."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

from nclib.coder import phrases
from nclib.coder.note_coder import Code, NoteCoder
from nclib.data import cohort, tasks
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation import comparisons
from nclib.evaluation.rankings import NOTHING, Ranking
from nclib.report import documents, layout
from nclib.report.error_tables import CAUSES
from nclib.workbook.stage import Stage

_EDGES = [0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
_LEAST_IN_A_BIN = 10
_EVIDENCE_NOTES = 500


class _Piece(NamedTuple):
    """A stretch of a note within which no evidence starts or ends."""

    words: str
    marked_for: list[str]  # each code that it is evidence of, with its description
    ended: list[str]  # the codes whose evidence ends with it


def highlighted(text: str, codes: Sequence[Code], threshold: float = 0, systems: str = "") -> str:
    """Return as HTML the note, each piece of evidence marked with its code, and a table of the codes.

    A code below the threshold is not marked, and is listed apart.
    """
    given = [code for code in codes if code.score >= threshold]
    below = [code for code in codes if code.score < threshold]
    spans = [(span, code) for code in given for span in code.evidence]
    pieces = []
    for start, end in pairwise(sorted({0, len(text), *(edge for span, _ in spans for edge in span)})):
        over = [(span, code) for span, code in spans if span.start <= start and end <= span.end]
        marked_for = [f"{code.code} {code.description}" for _, code in over]
        ended = [code.code for span, code in over if span.end == end]
        pieces.append(_Piece(text[start:end], marked_for, ended))
    template = "coder/templates/coded_note.html.jinja"
    return documents.render(
        template, text=text, pieces=pieces, given=given, below=below, threshold=threshold, systems=systems
    )


def errors(task: Task, split: str, ranking: Ranking, threshold: float) -> dict[str, pd.DataFrame]:
    """Count the codes found, missed and wrongly given, by band of training frequency and by chapter."""
    size = len(ranking.labels)
    positives = task.positives[split]
    called = ranking.scores >= threshold
    hits = ranking.hits(positives)
    gold = np.bincount(positives.indices, minlength=size)
    found, wrong = (np.bincount(ranking.places[called & kind], minlength=size) for kind in (hits, ~hits))
    counts = pd.DataFrame({"found": found, "missed": gold - found, "wrong": wrong}, ranking.labels)
    counts = counts[counts.any(axis=1)]
    trained = task.labels["training_notes"].reindex(counts.index, fill_value=0).to_numpy()
    by_band = counts.groupby(comparisons.band_numbers(trained)).sum()
    by_chapter = counts.groupby(list(map(task.chapter, counts.index))).sum()
    return {
        "training notes": by_band.rename(index=dict(enumerate(comparisons.BANDS))),
        "chapter": by_chapter.loc[by_chapter.sum(axis=1).sort_values(ascending=False).index],
    }


def error_bars(groups: dict[str, pd.DataFrame], title: str) -> Figure:
    sheet = layout.on_screen(title, inches=5 * len(groups))
    each = sheet.panels(len(groups), len(groups), height=32)
    styles = {"found": ("C0", ""), "missed": ("C1", "///"), "wrong": ("0.6", "..")}
    for (name, counts), panel in zip(groups.items(), each, strict=True):
        ends = counts[::-1].cumsum(axis=1)
        for kind, (colour, hatch) in styles.items():
            widths = counts[::-1][kind]
            panel.barh(ends.index, widths, left=ends[kind] - widths, color=colour, hatch=hatch, label=kind)
        panel.set(xlabel="codes", ylabel=name)
    sheet.legend(each[-1].get_legend_handles_labels()[0])
    return sheet.figure


def cause_bars(causes: pd.DataFrame, title: str) -> Figure:
    """Draw `errors/causes.csv`: the share of each model's gold codes that each cause loses."""
    sheet = layout.on_screen(title, inches=9)
    panel = sheet.panel(height=4 + 1.6 * len(causes))
    shares = 100 * causes[list(CAUSES)].div(causes["found"] + causes["missed"], axis=0)[::-1]
    names = (causes["task"] + ": " + causes["model"])[::-1]
    for cause, hatch in zip(CAUSES, ["", "///", "..", "xx"], strict=True):
        left = shares.cumsum(axis=1)[cause] - shares[cause]
        panel.barh(names, shares[cause], left=left, hatch=hatch, label=cause)
    panel.set(xlabel="percent of the gold codes")
    sheet.legend(panel.get_legend_handles_labels()[0])
    return sheet.figure


def choose(stages: Mapping[tuple[str, str], Stage], task: str, models: Sequence[str]) -> list[Stage]:
    """Return some models' stages, from all of them by task and model."""
    for model in models:
        if (task, model) not in stages:
            offered = ", ".join(f"{name} on {each}" for each, name in stages)
            raise UserError(f"this run has no {model} on {task}; it has {offered}")
    return [stages[task, model] for model in dict.fromkeys(models)]


def reliability(task: Task, split: str, ranking: Ranking) -> pd.DataFrame:
    """Bin seen and unseen candidates by probability, and give each bin's mean and its share of hits."""
    kept = ranking.places != NOTHING
    is_seen = np.pad(task.seen, (0, len(ranking.labels) - len(task.seen)))[ranking.places[kept]]
    hits = ranking.hits(task.positives[split])
    rows = pd.DataFrame({"said": expit(ranking.scores[kept]), "right": hits[kept]})
    bins = rows.groupby([np.where(is_seen, "seen", "unseen"), np.digitize(rows["said"], _EDGES[1:-1])])
    return bins.mean().assign(candidates=bins.size()).rename_axis(["codes", "bin"])


def calibration(bins: pd.DataFrame, title: str) -> Figure:
    """Plot `reliability`'s bins, with bars of one standard error. Very small bins are left out."""
    sheet = layout.on_screen(title)
    panel = sheet.panel(height=28)
    panel.plot([0, 1], [0, 1], color="0.7", linewidth=0.8)
    for kind, style in {"seen": "o-", "unseen": "s--"}.items():
        kept = bins[(bins.index.get_level_values("codes") == kind) & (bins["candidates"] >= _LEAST_IN_A_BIN)]
        error = np.sqrt(kept["right"] * (1 - kept["right"]) / kept["candidates"])
        panel.errorbar(kept["said"], kept["right"], error, fmt=style, ms=4, label=f"{kind} in training")
    panel.set(xlabel="the coder's probability", ylabel="share of such codes that were right")
    sheet.legend(panel.get_legend_handles_labels()[0])
    return sheet.figure


def evidence_agreement(coder: NoteCoder, task: Task, tables: Path, parsing: str) -> pd.Series:
    """Compare the best evidence of each right code on dev with the coders' own, by their words."""
    given = tasks.evidence(tables, task.notes["dev"], parsing)
    theirs = given.groupby(["note_id", "label"])["phrase"].agg(list).to_dict()
    texts = cohort.texts(tables, given["note_id"].unique()[:_EVIDENCE_NOTES], lines=True)
    language = coder.signals.catalogue.language
    rows = []
    for (note, text), codes in zip(texts.items(), coder.code(texts), strict=True):
        for code in codes:
            if own := theirs.get((note, f"{code.system}:{code.code}")):
                ours = set(phrases.key(text[slice(*code.evidence[0])], language))
                each = [set(phrases.key(phrase, language)) for phrase in own]
                overlap = max(2 * len(ours & words) / max(1, len(ours) + len(words)) for words in each)
                rows.append((overlap == 1, overlap > 0, overlap))
    scores = pd.DataFrame(rows, columns=["the same words", "a shared word", "F1 of the words"], dtype=float)
    return scores.mean().rename(f"{len(rows):,} right codes")
