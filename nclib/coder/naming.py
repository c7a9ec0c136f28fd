"""Where a run's catalogue gets more names: from the user's terms, the coders' evidence, or found spans."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from nclib import icd
from nclib.coder import corpus, phrases
from nclib.coder.catalogue import Catalogue, as_name
from nclib.coder.index import Index
from nclib.coder.span_vectors import SpanVectors
from nclib.coder.text.language import Language
from nclib.data import cohort, tasks
from nclib.data.tasks import Task
from nclib.errors import UserError
from nclib.evaluation.rankings import gold_by_note
from nclib.intake import spellings, terms
from nclib.params import Matching, Params

log = logging.getLogger(__name__)

_JUDGED = 200  # notes whose language is looked at
FOUND_FROM = 0.7  # the cosine from which a gold code's best span counts as its evidence


def catalogue(task: Task, rows: np.ndarray, tables: Path, params: Params, settings: Matching) -> Catalogue:
    """Return the catalogue of a span matcher that trains on these `rows` of the task's training notes."""
    notes = task.notes["train"].iloc[rows]
    language = Language.of(params.data.language, params.wording, params.data.translated)
    texts = cohort.texts(tables, notes["note_id"], lines=True).tolist()
    if np.mean(list(map(language.doubts, texts[:_JUDGED]))) > 0.5:
        log.warning(f"most notes seem not to be in the language {language.code}; set data.language")
    named = replace(
        Catalogue.build(task.labels[task.seen], params.task.parsing, settings.further_names),
        language=language,
    )
    for path in settings.names_path:
        named = with_terms(named, path, params.task.parsing)
    if settings.evidence == "given" and params.data.has_evidence:
        given = tasks.evidence(tables, notes.assign(note=range(len(notes))), params.task.parsing)
        named = with_evidence(named, given, texts, task.positives["train"][rows])
    return named if settings.catalogue == "whole" else named.only(named.near_training())


def with_terms(named: Catalogue, path: Path, parsing: str) -> Catalogue:
    """Add a file's terms. Those of a code that the catalogue lacks are counted in a warning."""
    systems = sorted({label.partition(":")[0] for label in named.codes.index})
    rows = terms.read(path)
    readings = {code: spellings.readings(code, systems, parsing) for code, _ in rows}
    lacking = named.lacks(label for each in readings.values() for label in each)
    known = {code: [label for label in each if label not in lacking] for code, each in readings.items()}
    for code, labels in known.items():
        if len(labels) > 1:
            raise UserError(f"{path}: {code} could be {' or '.join(labels)}; write it as one of these")
    unknown = [code for code, _ in rows if not known[code]]
    if len(unknown) == len(rows):
        raise UserError(
            f"{path}: none of its codes, such as {icd.shown(unknown[0])}, is in {' or '.join(systems)}"
        )
    if unknown:
        cause = f"the catalogue lacks their codes, such as {icd.shown(unknown[0].split(':')[-1])}"
        log.warning(f"{path}: {len(unknown):,} of {len(rows):,} terms are left out, since {cause}")
    return named.with_names((label, as_name(term)) for code, term in rows for label in known[code])


def with_evidence(
    named: Catalogue, evidence: pd.DataFrame, texts: Sequence[str], gold: csr_array
) -> Catalogue:
    """Add rows of note (its place in `texts`), label and phrase. Training labels lead every catalogue."""
    of_notes = [set(named.codes.index[codes]) for codes in gold_by_note(gold)]
    return named.with_phrases(phrases.counted(evidence, texts, of_notes, named.language))


def found_spans(index: Index, texts: Sequence[str], gold: csr_array) -> pd.DataFrame:
    """Return, as evidence, the span that best matches each gold code of each note, if it matches well."""
    codes = gold_by_note(gold)

    def best(number: int, spans: SpanVectors) -> list[tuple[int, str, str]]:
        cosines = zip(codes[number], index.code_cosines(spans.joined(), codes[number]), strict=True)
        found = {
            code: spans.note.characters[each.argmax()] for code, each in cosines if each.max() >= FOUND_FROM
        }
        return [
            (number, index.catalogue.codes.index[c], texts[number][start:end])
            for c, (start, end) in found.items()
        ]

    rows = [row for of_note in corpus.each(index, texts, best) for row in of_note or ()]
    return pd.DataFrame(rows, columns=["note", "label", "phrase"])
