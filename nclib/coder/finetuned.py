"""A fine-tuned stage as a coder: it gives new notes its own labels, at the threshold that dev chose."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from nclib import code_systems
from nclib.coder import evidence, reading
from nclib.coder.calibration import Calibrator
from nclib.coder.index import Index
from nclib.coder.note_coder import Code, Coder, NoteCoder, Settings
from nclib.coder.signals import Signals
from nclib.coder.text import cleaning, markup
from nclib.data import labels
from nclib.errors import UserError
from nclib.models import checkpoints, devices
from nclib.models.heads import Head
from nclib.models.heads.label_attention import LabelAttender
from nclib.models.heads.prompt import PromptHead
from nclib.models.heads.reranker import Reranker
from nclib.objectives import multilabel
from nclib.params import Compute
from nclib.store import integrity, runs
from nclib.workbook import run_json
from nclib.workbook.description import Run
from nclib.workbook.prepared import Prepared


@dataclass(frozen=True)
class Finetuned(Coder):
    model: Head
    labels: list[str]  # system:code
    descriptions: list[str]
    threshold: float  # a logit

    def logits(self, text: str) -> np.ndarray:
        """Return [labels]. Training cut a long note; here each label has its best logit in any stretch."""
        model, encoder = self.model, self.model.encoder
        ids = encoder.token_ids(cleaning.cleaned(markup.without_markup(text)))
        if isinstance(model, LabelAttender):
            stretches: list = [np.array(ids)]
        else:
            room = model.prompt.note_room if isinstance(model, PromptHead) else encoder.max_length - 2
            stretches = [encoder.frame(ids[at : at + room]) for at in range(0, len(ids), room)]
        return multilabel.predict(model, stretches, encoder.compute.token_budget).max(0)

    def _reading(self, text: str) -> reading.Reading:
        return reading.read(text, self.model.encoder)

    def _answers(
        self, texts: Iterable[str], top: int | None, all_mentions: bool = False
    ) -> Iterator[list[Code] | UserError]:
        if all_mentions:
            raise UserError("--all-mentions is for a coder; a fine-tuned model has only its own labels")
        for text in texts:
            note = self._read(text)
            yield note if isinstance(note, UserError) else self._codes(text, note, top)

    @devices.plain_errors()
    def _codes(self, text: str, note: reading.Reading, top: int | None) -> list[Code]:
        logits = self.logits(text)
        best = np.argsort(-logits, kind="stable")[: top or int((logits >= self.threshold).sum())]
        titles = [self.descriptions[place] for place in best]
        words = evidence.nearest_words(self.model.encoder, note, titles)
        found = []
        for place, title, (spans, assertion) in zip(best, titles, words, strict=True):
            system, _, code = self.labels[place].partition(":")
            found.append(Code(code, system, title, float(expit(float(logits[place]))), spans, assertion))
        return found


def load(folder: Path, compute: Compute | None = None) -> NoteCoder | Finetuned:
    record = checkpoints.read_record(folder, None)
    if record["labels"] is None:
        raise UserError(
            f"{folder} holds {record['stage']}, which has no labels; give a coder, or a fine-tuned model "
            "such as top50/notecontrast_8k_icd/seed_7"
        )
    integrity.verify(folder)
    compute = compute or Compute()
    model = devices.place(checkpoints.load(folder), compute)
    if isinstance(model, Reranker):
        return _behind_its_retriever(model, folder, record["threshold"], compute)
    descriptions = model.descriptions or _descriptions(record["labels"], folder)
    return Finetuned(model, record["labels"], descriptions, record["threshold"])


def _run_of(folder: Path) -> Run | None:
    """Return the run or the variant that a stage lies in."""
    around = runs.around(folder.resolve())
    run = run_json.read(around) if around else None
    owners = [run, *run.variants.values()] if run else []
    return next((each for each in owners if folder.resolve() in (stage.home for stage in each.own)), None)


def _descriptions(listed: list[str], folder: Path) -> list[str]:
    """Describe the labels of a head that reads no description, and so has stored none."""
    run = _run_of(folder)
    system = Prepared(run).system if run else code_systems.ICD10CM
    is_known = [label.partition(":")[0] in (system.key, *code_systems.EDITIONS) for label in listed]
    return [
        labels.describe(one, own=system) if known else "" for one, known in zip(listed, is_known, strict=True)
    ]


def _behind_its_retriever(model: Reranker, folder: Path, threshold: float, compute: Compute) -> NoteCoder:
    run = _run_of(folder)
    if not (run and run.is_done("matcher")):
        raise UserError(
            f"{folder} holds a re-ranker, which needs its run's candidates for each note: leave it in the "
            "folder of a run with retriever.method=spans"
        )
    params, depth = run.params, run.params.retriever.candidates
    settings = Settings(
        float(expit(threshold)),
        depth,
        params.retriever.denied == "demote",
        reranked=min(depth, params.rerank.depth or depth),
        mix=None,
    )
    signals = Signals(Index.read(run.matcher.folder, compute))
    return NoteCoder(signals, Calibrator.read(run.candidates.require()), settings, model)
