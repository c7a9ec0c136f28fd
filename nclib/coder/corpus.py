"""One pass over many notes: workers read them, the device embeds them in batches, and ranks share them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

from nclib.coder import in_batches, span_vectors
from nclib.coder.index import Index
from nclib.coder.span_vectors import SpanVectors
from nclib.models import devices
from nclib.system import logs, parallel
from nclib.train.steps import prefetched

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")


def each(
    index: Index,
    texts: Sequence[str],
    work: Callable[[int, SpanVectors], _Result],
) -> Iterator[_Result | None]:
    """Yield `work` of each note's number and spans, in order, or None for a note without a word.

    Every rank gets every result, so all must call this alike. A batch is the same whichever rank takes it.
    """
    encoder = index.matcher.encoder
    ranks = parallel.world_size()
    batches = list(in_batches(range(len(texts))))
    while len(batches) % ranks:  # every rank takes part in every exchange
        batches.append([])
    own_batches = batches[parallel.rank() :: ranks]
    workers = min(devices.workers(encoder.compute, encoder.device), max(0, len(own_batches) - 1))
    readings = prefetched(
        lambda numbers: [index.reading(texts[number]) for number in numbers], own_batches, workers
    )
    done = 0
    for numbers, notes in zip(own_batches, readings, strict=True):
        spans = span_vectors.each(index.matcher, list(filter(len, notes)))
        pairs = zip(numbers, notes, strict=True)
        own = [work(number, next(spans)) if len(note) else None for number, note in pairs]
        results = list(chain.from_iterable(parallel.from_all(own)))
        yield from results
        done += len(results)
        log.log(logs.COUNT, f"read {done:,} of {len(texts):,} notes")
