"""Looking over a coder's work: its evidence, its errors by kind of code, and its calibration."""

from collections.abc import Sequence
from html import escape
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import expit

from nclib.coder import phrases
from nclib.coder.note_coder import Code, NoteCoder
from nclib.data import cohort, labels, tasks
from nclib.data.tasks import Task
from nclib.evaluation import comparisons
from nclib.evaluation.rankings import NOTHING, Ranking
from nclib.report.figures import panels

_EDGES = [0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
_LEAST_IN_A_BIN = 10
_EVIDENCE_NOTES = 500


def highlighted(text: str, codes: Sequence[Code], threshold: float = 0) -> str:
    """Return as HTML the note, each piece of evidence marked with its code, and a table of the codes.

    A code below the threshold is not marked, and is listed apart.
    """
    given, below = ([code for code in codes if (code.score >= threshold) == side] for side in (True, False))
    spans = [(span, code) for code in given for span in code.evidence]
    parts = []
    for start, end in pairwise(sorted({0, len(text), *(edge for span, _ in spans for edge in span)})):
        over = [(span, code) for span, code in spans if span.start <= start and end <= span.end]
        words = escape(text[start:end])
        title = escape("; ".join(f"{code.code} {code.description}" for _, code in over))
        parts.append(f'<mark title="{title}">{words}</mark>' if over else words)
        if ended := [code.code for span, code in over if span.end == end]:
            parts.append(f"<sup><b>{escape(' '.join(ended))}</b></sup>")
    html = f'<p style="white-space: pre-wrap; line-height: 1.7; max-width: 60em">{"".join(parts)}</p>'
    html += _table(text, given) if given else "<p>No code reaches the threshold.</p>"
    if below:
        heading = f"<p>Not given, since they are below the threshold of {threshold:.2f}:</p>"
        html += f'<div style="opacity: 0.7">{heading}{_table(text, below)}</div>'
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'  # so $ starts no formula


def _table(text: str, codes: Sequence[Code]) -> str:
    rows = [
        {
            "code": code.code,
            "description": code.description,
            "score": f"{code.score:.2f}",
            "assertion": code.assertion,
            "evidence": " | ".join(" ".join(text[start:end].split()) for start, end in code.evidence),
        }
        for code in codes
    ]
    return f'<div style="width: fit-content">{pd.DataFrame(rows).to_html(index=False, border=0)}</div>'


def errors(task: Task, split: str, ranking: Ranking, threshold: float) -> dict[str, pd.DataFrame]:
    """Count the codes found, missed and wrongly given, by band of training frequency and by chapter."""
    size, positives = len(ranking.labels), task.positives[split]
    called, hits = ranking.scores >= threshold, ranking.hits(positives)
    gold = np.bincount(positives.indices, minlength=size)
    found, wrong = (np.bincount(ranking.places[called & kind], minlength=size) for kind in (hits, ~hits))
    counts = pd.DataFrame({"found": found, "missed": gold - found, "wrong": wrong}, ranking.labels)
    counts = counts[counts.any(axis=1)]
    trained = task.labels["training_notes"].reindex(counts.index, fill_value=0).to_numpy()
    by_band = counts.groupby(comparisons.band_numbers(trained)).sum()
    by_chapter = counts.groupby(list(map(labels.chapter, counts.index))).sum()
    return {
        "training notes": by_band.rename(index=dict(enumerate(comparisons.BANDS))),
        "chapter": by_chapter.loc[by_chapter.sum(axis=1).sort_values(ascending=False).index],
    }


def error_bars(groups: dict[str, pd.DataFrame], title: str) -> Figure:
    figure, each = panels(len(groups), title, width=5, height=5)
    styles = {"found": ("C0", ""), "missed": ("C1", "///"), "wrong": ("0.6", "..")}
    for (name, counts), panel in zip(groups.items(), each, strict=True):
        ends = counts[::-1].cumsum(axis=1)
        for kind, (colour, hatch) in styles.items():
            widths = counts[::-1][kind]
            panel.barh(ends.index, widths, left=ends[kind] - widths, color=colour, hatch=hatch, label=kind)
        panel.set(xlabel="codes", ylabel=name)
    each[-1].legend(frameon=False, loc="lower right")
    return figure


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
    figure, (panel,) = panels(1, title, height=4.4)
    panel.plot([0, 1], [0, 1], color="0.7", linewidth=0.8)
    for kind, style in {"seen": "o-", "unseen": "s--"}.items():
        kept = bins[(bins.index.get_level_values("codes") == kind) & (bins["candidates"] >= _LEAST_IN_A_BIN)]
        error = np.sqrt(kept["right"] * (1 - kept["right"]) / kept["candidates"])
        panel.errorbar(kept["said"], kept["right"], error, fmt=style, ms=4, label=f"{kind} in training")
    panel.set(xlabel="the coder's probability", ylabel="share of such codes that were right")
    panel.legend(frameon=False, loc="upper left")
    return figure


def evidence_agreement(coder: NoteCoder, task: Task, tables: Path, parsing: str) -> pd.Series:
    """Compare the best evidence of each right code on dev with the coders' own, by their words."""
    given = tasks.evidence(tables, task.notes["dev"], parsing)
    theirs = given.groupby(["note_id", "label"])["phrase"].agg(list).to_dict()
    texts = cohort.texts(tables, given["note_id"].unique()[:_EVIDENCE_NOTES], lines=True)
    language, rows = coder.signals.catalogue.language, []
    for (note, text), codes in zip(texts.items(), coder.code(texts), strict=True):
        for code in codes:
            if own := theirs.get((note, f"{code.system}:{code.code}")):
                ours = set(phrases.key(text[slice(*code.evidence[0])], language))
                each = [set(phrases.key(phrase, language)) for phrase in own]
                overlap = max(2 * len(ours & words) / max(1, len(ours) + len(words)) for words in each)
                rows.append((overlap == 1, overlap > 0, overlap))
    scores = pd.DataFrame(rows, columns=["the same words", "a shared word", "F1 of the words"], dtype=float)
    return scores.mean().rename(f"{len(rows):,} right codes")
