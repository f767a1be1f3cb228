"""Reads settled traces for the worker, as many as fit in memory."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from goldspan_collector.store import Store, records
from goldspan_collector.store.queue import Settled
from goldspan_collector.store.records import Place, Size
from goldspan_traces.otlp.record import Record

logger = logging.getLogger(__name__)

BATCH_BYTES = 64 * 2**20
MAX_TRACE_SPANS = 50_000  # Log records count too.
MAX_TRACE_BYTES = 256 * 2**20
_TOO_LARGE = f"it has over {MAX_TRACE_SPANS:,} spans or {MAX_TRACE_BYTES >> 20} MiB"
_SURELY_FEW_SPANS = 2**20  # Bytes. The ids of a span alone take 28.


@dataclass(frozen=True, kw_only=True)
class Batch:
    traces: Sequence[Settled]
    places: Mapping[str, Place]  # As they are to be stored.
    earlier: list[Place]  # As they were, of the traces that have been read before.
    records: Mapping[str, list[Record]]  # Of those that are not too large.


def read_batch(store: Store, waiting: Sequence[Settled]) -> Batch:
    known = records.places(store, [trace.trace_id for trace in waiting])
    places = {trace.trace_id: _place(trace, known.get(trace.trace_id)) for trace in waiting}
    # Receipts tell enough of a small, new trace. The others are measured.
    sizes = {t.trace_id: Size(0, sum(receipt.size for receipt in t.receipts)) for t in waiting}
    unsure = [key for key, size in sizes.items() if key in known or size.bytes > _SURELY_FEW_SPANS]
    sizes |= records.sizes(store, {key: places[key].minutes for key in unsure})

    traces = _within_bytes(waiting, sizes)
    places = {trace.trace_id: places[trace.trace_id] for trace in traces}
    for key in [key for key in places if not _fits(sizes[key])]:
        logger.warning("Trace %s is stored but not read, since %s", key, _TOO_LARGE)
        places[key] = replace(places[key], fault=_TOO_LARGE)
    readable = {key: place.minutes for key, place in places.items() if not place.fault}
    return Batch(
        traces=traces,
        places=places,
        earlier=[known[key] for key in places if key in known],
        records=records.read(store, readable),
    )


def _fits(size: Size) -> bool:
    return size.records <= MAX_TRACE_SPANS and size.bytes <= MAX_TRACE_BYTES


def _within_bytes(waiting: Sequence[Settled], sizes: Mapping[str, Size]) -> Sequence[Settled]:
    total = 0
    for count, trace in enumerate(waiting, start=1):
        total += sizes[trace.trace_id].bytes
        if total >= BATCH_BYTES:
            return waiting[:count]
    return waiting


def _place(trace: Settled, known: Place | None) -> Place:
    minutes = {receipt.minute_s for receipt in trace.receipts}
    if known is None:
        return Place(
            trace_id=trace.trace_id,
            minutes=sorted(minutes),
            time_ns=None,
            arrived_ns=min(receipt.arrived_ns for receipt in trace.receipts),
            written=time.time_ns(),
        )
    # The gap leaves room for the verdicts of the last assembly, even if the clock went back.
    written = max(time.time_ns(), known.written + 10**6)
    return replace(known, minutes=sorted({*minutes, *known.minutes}), written=written, fault=None)
