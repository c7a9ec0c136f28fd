"""The coder that is passed on from closed data. It has nothing of a rare code, and no rare phrase."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from nclib.coder import blending, naming, phrases
from nclib.coder.catalogue import Catalogue
from nclib.coder.note_coder import NoteCoder
from nclib.coder.retriever import Retriever
from nclib.data import cohort
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation import metrics
from nclib.evaluation.rankings import NOTHING, Ranking
from nclib.evaluation.results import HELD_OUT
from nclib.params import Params
from nclib.report import disclosure
from nclib.system import logs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refitted:
    """A coder, and what it does on dev and test. The rankings name notes, so they are not passed on."""

    coder: NoteCoder
    task: Task  # in which a rare code is unseen, as it is to this coder
    rankings: dict[str, Ranking]  # by split
    threshold: float  # a logit


def without_rare_codes(task: Task) -> Task:
    """Return the task with no training note counted for a code that too few patients have."""
    labels = task.labels
    is_common = labels.index.isin(disclosure.common_groups(task, labels.index.to_numpy()))
    return replace(task, labels=labels.assign(training_notes=labels["training_notes"].where(is_common, 0)))


def catalogue(trained: Catalogue, task: Task, tables: Path, params: Params) -> Catalogue:
    """Build the catalogue anew from the common codes, so that nothing in it follows from a rare one.

    Of the span matcher's own catalogue, it takes only the language and the common phrases.
    """
    settings = params.matching
    parsing = params.task.parsing
    known = without_rare_codes(task)
    common = known.labels[known.seen]
    system_of = np.array([label.partition(":")[0] for label in task.labels.index])
    systems = disclosure.common_groups(task, system_of) or set(system_of[task.seen].tolist())
    named = Catalogue.build(common, parsing, settings.further_names, systems, task.system)
    named = replace(named, language=trained.language)
    for path in settings.names_path:
        # The span matcher took this file, so an error here means that it names only codes that are gone.
        with suppress(UserError), logs.sent_to(logs.silent):
            named = naming.with_terms(named, path, parsing, task.system)
    if trained.phrases is not None:
        of_common = trained.phrases[trained.phrases["label"].isin(common.index)]
        if len(kept := _common_phrases(of_common, trained, task, tables)):
            named = named.with_phrases(kept)
    if settings.catalogue == "whole" or common.empty:
        return named
    return named.only(named.near_training())


def _common_phrases(rows: pd.DataFrame, trained: Catalogue, task: Task, tables: Path) -> pd.DataFrame:
    """Keep the phrases that enough patients' notes have. No `source` and no order points to a note."""
    notes = task.notes["train"]
    texts = cohort.texts(tables, notes["note_id"], lines=True)
    patients = phrases.owners(rows["name"], zip(notes["patient_id"], texts, strict=True), trained.language)
    is_common = np.array(
        [len(patients[name]) >= disclosure.PATIENTS_FOR_WORDS for name in rows["name"]], bool
    )
    return rows[is_common].assign(source=phrases.SHARED).sort_values(["label", "name"], ignore_index=True)


def refit(coder: NoteCoder, task: Task, tables: Path, params: Params) -> Refitted:
    """Give a coder the reduced catalogue, and fit its calibrator, blend and threshold to that on dev."""
    index = coder.signals.index.of(catalogue(coder.signals.catalogue, task, tables, params))
    task = without_rare_codes(task)
    retriever = Retriever(index, task, params.retriever, params.pretraining_seed)
    texts = {s: cohort.texts(tables, task.notes[s]["note_id"], lines=True).tolist() for s in HELD_OUT}
    listed = {split: list(retriever.shortlists(texts[split])) for split in HELD_OUT}
    coder = replace(coder, signals=retriever.signals, calibrator=retriever.fit(listed["dev"]))
    rankings = {
        "dev": retriever.rank_dev(listed["dev"]),
        "test": retriever.rank(listed["test"], coder.calibrator),
    }
    if coder.reranker:
        log.info("re-ranking dev and test")
        logits = {split: _reranker_logits(coder, texts[split], rankings[split]) for split in HELD_OUT}
        demotions = {split: retriever.demotions(listed[split], rankings[split]) for split in HELD_OUT}
        blend, _ = blending.fit(rankings["dev"], logits["dev"], task.positives["dev"], demotions["dev"])
        rankings = {s: blend.rerank(rankings[s], logits[s], demotions[s]) for s in HELD_OUT}
        coder = _with_blend(coder, blend)
    gold, scores = rankings["dev"].matrices(task.positives["dev"])
    threshold = metrics.floored_threshold(gold, scores, retriever.least_threshold)
    settings = replace(coder.settings, threshold=float(expit(threshold)))
    return Refitted(replace(coder, settings=settings), task, rankings, threshold)


def _reranker_logits(coder: NoteCoder, texts: Sequence[str], ranking: Ranking) -> np.ndarray:
    """Return [notes, depth], read as the finished coder reads a note."""
    in_catalogue = coder.signals.catalogue.codes.index.get_indexer(ranking.labels)
    logits = np.zeros_like(ranking.scores)
    for row, (text, places) in enumerate(zip(texts, ranking.places, strict=True)):
        if len(codes := in_catalogue[places[places != NOTHING]]):
            logits[row, : len(codes)] = coder.reranker_logits(text, codes)
    return logits


def _with_blend(coder: NoteCoder, blend: blending.Blend) -> NoteCoder:
    if blend.reranker:
        return replace(coder, settings=replace(coder.settings, mix=asdict(blend)))
    return replace(
        coder, reranker=None, settings=replace(coder.settings, reranker=None, reranked=None, mix={})
    )
