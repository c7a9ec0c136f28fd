"""The calibrator's features for each code that the index found in a note."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import chain

import numpy as np
import pandas as pd
import torch

from nclib.coder import guided, phrases, span_vectors
from nclib.coder.index import Found, Index
from nclib.coder.phrases import Mention, Own
from nclib.coder.reading import Reading, meaningful
from nclib.coder.span_vectors import SpanVectors
from nclib.coder.text.assertions import ASSERTIONS, FAMILY, HYPOTHETICAL
from nclib.coder.text.language import ENGLISH, folded
from nclib.models import devices

GROUPS = {  # of signals, in the order of their columns
    "match": ["logit", "cosine", "title_cosine", "second_cosine", "span_words", "name_words", "is_negated"],
    "prior": ["count", "is_seen", "form_rate", "category_count", "is_unspecified", "is_other", "code_length"],
    "overlap": ["in_span", "in_passage", "in_note", "title_in_note", "rarest_missing", "span_in_name"],
    "competing codes": [
        "behind_at_span",
        "cosine_behind_at_span",
        "behind_in_family",
        "behind_in_category",
        "rank",
    ],
    "phrases": [*phrases.SIGNALS, "is_phrase"],
    "the lexicon and the guidelines": guided.SIGNALS,
}
COLUMNS = [column for group in GROUPS.values() for column in group]
IS_NEGATED = COLUMNS.index("is_negated")
IS_BILLED = COLUMNS.index("is_billed")
SHORTLIST = 400  # codes, at least, that get signals
KEPT_PASSAGES = 32  # of a note that is read in parts: each code keeps only so many, its best
# The signal `is_negated` is set for any mention that does not earn its code, such as a relative's.
NEGATION_COST = 0.15  # in cosine: such a mention gives way to another that is at most so much worse
NEGATED_BEHIND = 5  # so many other codes come before a negated one
# Besides an affirmed mention, what earns a code whose title has these words.
_EARNED_BY = {FAMILY: "family history", HYPOTHETICAL: "screening|at risk|prophyla|observation for"}
_STEM = 6  # letters that stand for a word: "infection" and "infectious" overlap


def _stems(words: list[str]) -> frozenset[str]:
    return frozenset(folded(word).removesuffix("s")[:_STEM] for word in words)


@dataclass(frozen=True)
class Shortlist:
    codes: np.ndarray  # [depth], in the catalogue
    signals: np.ndarray  # [depth, COLUMNS]
    spans: np.ndarray  # [depth, passages]: its best span in each
    cosines: np.ndarray  # [depth, passages]: of those, less any cost of negation
    phrases: Sequence[Sequence[Mention]] = ()  # [depth]: where its phrases stand, those that earn it first
    named: Sequence[Sequence[int]] = ()  # for each finding of the lexicon, the places of its codes


class Signals:
    def __init__(self, index: Index, links: bool = False) -> None:
        self.index = index
        self.guide = guided.Guide(index, links)
        self.catalogue = index.catalogue

    @cached_property
    def _name_stems(self) -> list[frozenset[str]]:
        language = ENGLISH if self.catalogue.language.is_translated else self.catalogue.language
        names = [name.split() for name in self.catalogue.names]  # they repeat few words, each stemmed once
        stems = {
            each: _stems([word[0] for word in meaningful(each, language)]) for each in set(chain(*names))
        }
        return [frozenset().union(*map(stems.__getitem__, name)) for name in names]

    @cached_property
    def _rates(self) -> phrases.Rates | None:
        table = self.catalogue.phrases
        labels = self.catalogue.codes.index
        return None if table is None else phrases.Rates(table, labels, self.catalogue.language)

    @cached_property
    def _is_phrase(self) -> np.ndarray:
        table = self.catalogue.phrases
        return pd.Index(self.catalogue.names).isin([] if table is None else table["name"][table["is_new"]])

    @cached_property
    def _rarity(self) -> dict[str, float]:
        """Return each stem's inverse document frequency among the names."""
        counts = Counter(chain(*self._name_stems))
        return {stem: float(np.log(1 + len(self._name_stems) / count)) for stem, count in counts.items()}

    @cached_property
    def _priors(self) -> np.ndarray:
        catalogue = self.catalogue
        titles = self.catalogue.codes["description"].str.lower()
        in_category = np.bincount(catalogue.categories, catalogue.counts)[catalogue.categories]
        return np.c_[
            np.log1p(catalogue.counts),
            catalogue.counts > 0,
            catalogue.form_rates,
            np.log1p(in_category - catalogue.counts),
            titles.str.contains("unspecified"),
            titles.str.contains("other"),
            [len(label.partition(":")[2]) for label in catalogue.codes.index.tolist()],
        ]

    @cached_property
    def _earned_by(self) -> np.ndarray:
        """Return [codes, ASSERTIONS]: whether a mention with that assertion earns the code."""
        titles = pd.Series(self.catalogue.names).iloc[self.catalogue.titles]
        earned = pd.DataFrame({kind: titles.str.contains(words) for kind, words in _EARNED_BY.items()})
        return earned.assign(affirmed=True, negated=False)[list(ASSERTIONS)].to_numpy()

    def warm_up(self) -> None:
        """Build now what the first note would have to wait for."""
        _ = self._rarity, self._priors, self._earned_by, self.catalogue.families, self.index.priors
        _ = self.index.groups, self._rates, self._is_phrase, self.guide.commonness

    def shortlist(self, note: Reading, depth: int = SHORTLIST) -> Shortlist:
        """Return the best codes for a note, with their signals. The note must have at least one span."""
        return next(self.shortlists([note], depth))

    def shortlists(self, notes: Sequence[Reading], depth: int = SHORTLIST) -> Iterator[Shortlist]:
        """Yield each note's `shortlist`, embedding several at a time."""
        return (self.of_spans(spans, depth) for spans in span_vectors.each(self.index.matcher, notes))

    def _costed(self, note: Reading, codes: np.ndarray, best: np.ndarray, plain: np.ndarray) -> tuple:
        """Return two [codes, passages]: whether a span is negated, and its cosine less the cost of that."""
        is_negated = ~self._earned_by[codes[:, None], note.assertions[best]]
        return is_negated, plain - np.where(is_negated, NEGATION_COST, 0)

    def _mentions(self, spans: SpanVectors, found: Found) -> tuple[np.ndarray, np.ndarray]:
        """Return [depth, passages]: each code's best span in every passage, and their exact cosines."""
        note = spans.note
        names = self.index.vectors[self.index.matcher.upload(found.names)]
        best = np.empty((len(names), 0), int)
        plain = np.empty((len(names), 0), np.float32)
        for rows, vectors in spans:
            every = (names @ vectors.T).cpu().numpy()
            firsts = np.unique(note.passage[rows], return_index=True)[1]
            here = np.stack([part.argmax(1) for part in np.split(every, firsts[1:], axis=1)], 1) + firsts
            best = np.c_[best, here + rows.start]
            plain = np.c_[plain, np.take_along_axis(every, here, 1)]
            if spans.at_once is None:
                kept = np.argsort(-self._costed(note, found.codes, best, plain)[1], kind="stable")
                best, plain = (np.take_along_axis(each, kept[:, :KEPT_PASSAGES], 1) for each in (best, plain))
        return best, plain

    @devices.plain_errors()
    def of_spans(self, spans: SpanVectors, depth: int = SHORTLIST, own: Own | None = None) -> Shortlist:
        """Return the shortlist of a note that is embedded. A training note comes with its `own`."""
        name_cosines = reduce(torch.maximum, (self.index.name_cosines(vectors) for _, vectors in spans))
        original = spans.note if spans.note.original is None else spans.note.original
        rates = self._rates.of(original, own) if self._rates else {}
        without = own.number if own else None
        note = spans.note
        by_guide = self.guide.of(note)
        findings = by_guide.by_code()
        first = [*findings, *rates]
        found = self.index.best_codes(
            name_cosines, max(depth, SHORTLIST, len(findings)), without=without, first=first
        )
        codes = found.codes
        catalogue = self.catalogue
        best, plain = self._mentions(spans, found)
        is_negated, cosines = self._costed(note, codes, best, plain)
        chosen = np.arange(len(codes)), cosines.argmax(1)
        span = best[chosen]
        cosine = plain[chosen]
        logits = self.index.logits(cosine, codes)
        words = note.word_range[span]
        is_negated = is_negated[chosen]
        rated = [rates.get(code, phrases.UNRATED) for code in codes.tolist()]
        mentions = [self._best_first(code, each.mentions) for code, each in zip(codes, rated, strict=True)]
        for place in np.flatnonzero(list(map(len, mentions))):  # a phrase counts for more than a likeness
            is_negated[place] = not self._earned_by[codes[place], mentions[place][0].assertion]
        places = {code: place for place, code in enumerate(codes.tolist())}
        for code, finding in findings.items():  # and so does a name. The shortlist has room for them all.
            at = places[code]
            if is_negated[at] or not mentions[at]:
                said = ASSERTIONS.index(finding.assertion)
                mentions[at] = [Mention(1, start, end, said) for start, end in finding.spans]
            is_negated[at] = False
        match = [
            logits,
            cosine,
            found.name_cosines[catalogue.titles[codes]],
            np.sort(np.c_[np.zeros(len(codes)), cosines])[:, -2],
            words[:, 1] - words[:, 0],
            [np.log1p(len(self._name_stems[name])) for name in found.names],
            is_negated,
        ]
        spans_overlap = (words[:, :1] < words[:, 1]) & (words[:, 0] < words[:, 1:])
        kinship = (kin[codes, None] == kin[codes] for kin in (catalogue.families, catalogue.categories))
        competition = [
            _behind(logits, spans_overlap),
            _behind(20 * cosine, spans_overlap),
            *(_behind(logits, are_related) for are_related in kinship),
            np.log1p((logits > logits[:, None]).sum(1)),
        ]
        overlaps = self._overlaps(note, found, span)
        columns = [np.array(match).T, self._priors[codes], overlaps, np.array(competition).T]
        columns += [[each.signals for each in rated], self._is_phrase[found.names, None]]
        columns.append(self.guide.signals(by_guide, codes, note.characters[span]))
        named = [[places[code] for code in own] for _, own in by_guide.named]
        return Shortlist(codes, np.hstack(columns).astype(np.float32), best, cosines, mentions, named)

    def _best_first(self, code: int, mentions: Sequence[Mention]) -> list[Mention]:
        return sorted(mentions, key=lambda each: (not self._earned_by[code, each.assertion], -each.rate))

    def _overlaps(self, note: Reading, found: Found, spans: np.ndarray) -> np.ndarray:
        """Measure how much of each name the note has word for word, with rare words counting most."""
        rarity = self._rarity
        everywhere = _stems(note.words)
        rows = []
        passages = {}
        for passage in np.unique(note.passage[spans]):
            ranges = note.word_range[note.rows(passage, passage + 1)]
            passages[passage] = _stems(note.words[ranges.min() : ranges.max()])

        def coverage(name: frozenset[str], words: frozenset[str]) -> float:
            return sum(map(rarity.__getitem__, name & words)) / max(1e-9, sum(map(rarity.__getitem__, name)))

        for code, place, span in zip(found.codes, found.names, spans, strict=True):
            name = self._name_stems[place]
            title = self._name_stems[self.catalogue.titles[code]]
            in_span = _stems(note.words[slice(*note.word_range[span])])
            coverages = [
                coverage(name, words) for words in (in_span, passages[note.passage[span]], everywhere)
            ]
            rarest_missing = max(map(rarity.__getitem__, name - everywhere), default=0)
            span_in_name = len(in_span & name) / len(in_span)
            rows.append([*coverages, coverage(title, everywhere), rarest_missing, span_in_name])
        return np.array(rows)


def _behind(values: np.ndarray, compete: np.ndarray) -> np.ndarray:
    """Return how far each code is behind its best competitor: a mention is rarely worth two codes."""
    others = np.where(compete & ~np.eye(len(values), dtype=bool), values, -np.inf)
    return (others.max(1) - values).clip(-4, 8)
