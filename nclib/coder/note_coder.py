"""The finished coder: one note in, and out its codes, their probabilities and the words behind them."""

import json
import shutil
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from nclib.coder import MOST_CHARACTERS, calibration, guided, icd10cm, in_batches, reading, require_top
from nclib.coder.blending import Blend
from nclib.coder.index import Index
from nclib.coder.lexicon import tabular
from nclib.coder.signals import IS_BILLED, IS_NEGATED, Shortlist, Signals
from nclib.coder.text import cleaning, markup
from nclib.coder.text.assertions import AFFIRMED, ASSERTIONS
from nclib.errors import COPY_AGAIN, UserError
from nclib.models import checkpoints, devices
from nclib.models.heads.reranker import Reranker
from nclib.params import Compute
from nclib.store import integrity
from nclib.store.contents import MANIFEST

FORMAT = 4
_FILES = ("coder.json", "names.safetensors", "mixer.safetensors", "catalogue.parquet", "phrases.parquet")
_DAMAGE = (OSError, KeyError, SafetensorError, pa.ArrowException)
MOST_EVIDENCE = 5
EVIDENCE_WITHIN = 0.1  # of the best mention's cosine


class _NoWords(UserError):
    pass


class Span(NamedTuple):
    """`text[start:end]`, in the text as it was given."""

    start: int
    end: int


@dataclass(frozen=True)
class Code:
    code: str
    system: str
    description: str
    score: float  # a probability, calibrated on dev
    evidence: list[Span]  # best first
    assertion: str = AFFIRMED  # of the best evidence
    edition: str | None = None  # in which the code is billable. A trained coder's codes are its data's.


@dataclass(frozen=True)
class Settings:
    """What `coder.json` holds besides its format."""

    threshold: float  # a probability
    candidates: int
    demotes_denied: bool
    reranker: str | None = None  # its checkpoint's stage, if it improved MAP on dev
    reranked: int | None = None  # candidates that it reads
    mix: dict[str, float] | None = field(default_factory=dict)  # of `Blend`; None is the re-ranker alone
    precision: str = "auto"  # the `compute.precision` under which the calibrator was fitted
    bills: bool = False  # the guidelines choose its codes, and the calibrator only orders them


class Coder:
    """What a coder and a fine-tuned model do alike."""

    @overload
    def code(self, text: str, top: int | None = None, all_mentions: bool = False) -> list[Code]: ...  # type: ignore[overload-overlap]
    @overload
    def code(
        self, text: Iterable[str], top: int | None = None, all_mentions: bool = False
    ) -> list[list[Code]]: ...
    def code(self, text: Iterable[str], top: int | None = None, all_mentions: bool = False) -> list:
        """Return the codes that reach the threshold, best first, or the `top` best whatever their scores.

        Given several notes, return such a list for each. It is empty for a note with no words.
        With `all_mentions`, every condition that a note affirms reaches the threshold, billed or not.
        """
        require_top(top)
        is_one = isinstance(text, str)
        answers: list[list[Code]] = []
        texts = [text] if isinstance(text, str) else list(text)
        for each, answer in zip(texts, self._answers(texts, top, all_mentions), strict=True):
            if not isinstance(answer, UserError) and (doubt := self._doubt(each)):
                warnings.warn(doubt, stacklevel=2)
            if isinstance(answer, UserError) and (is_one or not isinstance(answer, _NoWords)):
                raise answer
            answers.append([] if isinstance(answer, UserError) else answer)
        return answers[0] if is_one else answers

    def _answers(
        self, texts: Iterable[str], top: int | None, all_mentions: bool = False
    ) -> Iterator[list[Code] | UserError]:
        """Yield each note's codes, or why it has none."""
        raise NotImplementedError

    def _reading(self, text: str) -> reading.Reading:
        raise NotImplementedError

    def _doubt(self, text: str) -> str:
        return ""

    def _read(self, text: str) -> reading.Reading | UserError:
        if not isinstance(text, str):
            return UserError(f"a note must be text, not {type(text).__name__}")
        if len(text) > MOST_CHARACTERS:
            return UserError(f"the note is longer than {MOST_CHARACTERS:,} characters, the limit; split it")
        try:
            markup.refuse_rtf(text)
            note = self._reading(text)
        except UserError as error:
            return error
        return note if len(note) else _NoWords("the note has no words to code")


@dataclass(frozen=True)
class NoteCoder(Coder):
    signals: Signals
    calibrator: calibration.Calibrator
    settings: Settings
    reranker: Reranker | None = None

    @classmethod
    def load(cls, folder: str | Path, compute: Compute | None = None) -> Self:
        """Open a coder's folder, or by the name "icd10cm" the coder that needs no training."""
        folder = icd10cm.resolve(folder)
        checkpoints.require_readable(*(folder / name for name in _FILES))
        settings = _read_settings(folder)
        integrity.verify(folder)
        if (compute := compute or Compute()).precision == "auto":
            compute = compute.model_copy(update={"precision": settings.precision})
        try:
            index = Index.read(folder, compute)
            fitted = calibration.Calibrator.read(folder)
        except _DAMAGE:
            damaged = next((name for name in _FILES[1:] if not _opens(folder / name)), "a file")
            raise UserError(f"{folder}: {damaged} is missing or damaged; {COPY_AGAIN}") from None
        reranker = (
            checkpoints.load(folder / "reranker", stage, is_bare=True)
            if (stage := settings.reranker)
            else None
        )
        coder = cls(
            Signals(index, settings.bills), fitted, settings, reranker and devices.place(reranker, compute)
        )
        coder.signals.warm_up()
        return coder

    def save(self, folder: str | Path) -> None:
        folder = Path(folder).expanduser()
        self.signals.index.write(folder)
        self.calibrator.write(folder)
        shutil.rmtree(folder / "reranker", ignore_errors=True)
        if self.reranker and self.settings.reranker:
            checkpoints.save(self.reranker, folder / "reranker", self.settings.reranker)
        record = {"format": FORMAT, **asdict(self.settings)}
        (folder / "coder.json").write_text(json.dumps(record, indent=1), encoding="utf-8")
        try:
            integrity.verify(folder)
        except UserError:  # saved over another coder, whose manifest would have this one refused
            (folder / MANIFEST).unlink()

    def _doubt(self, text: str) -> str:
        """Return a warning if the note seems to be in another language, and else nothing."""
        language = self.signals.catalogue.language
        if language.doubts(text):
            return f"the note seems not to be in the coder's language, {language.code}"
        return ""

    def _answers(
        self, texts: Iterable[str], top: int | None, all_mentions: bool = False
    ) -> Iterator[list[Code] | UserError]:
        depth = max(top or 0, self.settings.candidates)
        for batch in in_batches(texts):
            notes = list(map(self._read, batch))
            found = self.signals.shortlists([n for n in notes if isinstance(n, reading.Reading)], depth)
            for text, note in zip(batch, notes, strict=True):
                yield (
                    note
                    if isinstance(note, UserError)
                    else self._codes(text, note, next(found), top, all_mentions)
                )

    def _reading(self, text: str) -> reading.Reading:
        note = self.signals.index.reading(text)
        return guided.what_counts(note) if self.settings.bills and len(note) else note

    @devices.plain_errors()
    def _codes(
        self, text: str, note: reading.Reading, found: Shortlist, top: int | None, all_mentions: bool
    ) -> list[Code]:
        logits = self.calibrator.logits(found.signals)
        logits = calibration.demoted(logits, found.signals) if self.settings.demotes_denied else logits
        scores = torch.from_numpy(self._reranked(text, found, logits)).double().sigmoid().numpy()
        scores = self._chosen(scores, found, all_mentions)
        edition = tabular.load().edition if self.settings.bills else None
        best = np.argsort(-scores, kind="stable")[: top or int((scores >= self.settings.threshold).sum())]
        rows = self.signals.catalogue.codes["description"].iloc[found.codes[best]]
        return [
            Code(code, system, description, float(scores[place]), *_evidence(note, found, place), edition)
            for place, (system, code), description in zip(best, rows.index.str.split(":"), rows, strict=True)
        ]

    def _chosen(self, scores: np.ndarray, found: Shortlist, all_mentions: bool) -> np.ndarray:
        """Move the scores that the lexicon or the guidelines decide to their side of the threshold."""
        threshold = self.settings.threshold
        if all_mentions:
            named = [max(places, key=scores.__getitem__) for places in found.named if places]
            scores[named] = np.maximum(scores[named], threshold)
        elif self.settings.bills:
            return np.where(
                found.signals[:, IS_BILLED] > 0, threshold + (1 - threshold) * scores, threshold * scores
            )
        return scores

    def _reranked(self, text: str, found: Shortlist, logits: np.ndarray) -> np.ndarray:
        if not self.reranker:
            return logits
        order = np.argsort(-logits, kind="stable")
        reranked = np.empty_like(logits)
        reranked[order] = self.reranker_logits(text, found.codes[order])
        if self.settings.mix is None:
            reranked[order[self.settings.reranked or len(order) :]] = -np.inf  # it was not asked about these
            return reranked
        is_demoted = (found.signals[:, IS_NEGATED] > 0) & self.settings.demotes_denied
        return Blend(**self.settings.mix).apply(logits, reranked, is_demoted)

    def reranker_logits(self, text: str, codes: np.ndarray) -> np.ndarray:
        """Score codes of the catalogue, given best first. One that the re-ranker does not read is lowest."""
        assert self.reranker
        asked = codes[: self.settings.reranked]
        descriptions = self.signals.catalogue.codes["description"].iloc[asked].tolist()
        token_ids = self.reranker.encoder.token_ids(cleaning.cleaned(markup.without_markup(text)))
        logits = self.reranker.score_whole_note(token_ids, descriptions)
        return np.pad(logits, (0, len(codes) - len(asked)), constant_values=logits.min())


def _opens(path: Path) -> bool:
    try:
        if path.suffix == ".parquet":
            pq.read_table(path)
        else:
            load_file(path)
    except _DAMAGE:
        return False
    return True


def _read_settings(folder: Path) -> Settings:
    try:
        record = json.loads((folder / "coder.json").read_bytes())
        if (version := record.pop("format")) > FORMAT:
            raise UserError(f"{folder} is in coder format {version}: upgrade notecontrast-workbook")
        return Settings(**record)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        hint = f"; did you mean {folder / 'coder'}?" if (folder / "coder").is_dir() else ""
        raise UserError(f"{folder} is no coder: it has no readable coder.json{hint}") from None


def _evidence(note: reading.Reading, found: Shortlist, place: int) -> tuple[list[Span], str]:
    """Return the best mention with others that assert the same and match nearly as well, and its assertion.

    Phrases that earned the code in training are the evidence if the note has any.
    """
    cosines = found.cosines[place]
    best = np.argsort(-cosines, kind="stable")[:MOST_EVIDENCE]
    matched = found.spans[place, best[cosines[best] >= cosines.max() - EVIDENCE_WITHIN]]
    mentions = [(Span(each.start, each.end), each.assertion) for each in found.phrases[place]]
    mentions = mentions or [
        (Span(*note.characters[span].tolist()), note.assertions[span]) for span in matched
    ]
    spans: list[Span] = []
    for span, assertion in mentions:
        is_apart = all(span.end <= other.start or other.end <= span.start for other in spans)
        if assertion == mentions[0][1] and is_apart and len(spans) < MOST_EVIDENCE:
            spans.append(span)
    return spans, ASSERTIONS[mentions[0][1]]
