"""Reads settled traces for the worker, as many as fit in memory."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from goldspan_collector.store import Store, records
from goldspan_collector.store.queue import SettledTrace
from goldspan_collector.store.records import Size, TraceLocation
from goldspan_traces.otlp.record import Record

logger = logging.getLogger(__name__)

BATCH_BYTES = 64 * 2**20
MAX_TRACE_SPANS = 50_000  # Log records count too.
MAX_TRACE_BYTES = 256 * 2**20
_TOO_LARGE = f"it has over {MAX_TRACE_SPANS:,} spans or {MAX_TRACE_BYTES >> 20} MiB"
_SURELY_FEW_SPANS = 2**20  # Bytes. The ids of a span alone take 28.


@dataclass(frozen=True, kw_only=True)
class TraceBatch:
    traces: Sequence[SettledTrace]
    locations: Mapping[str, TraceLocation]  # With the new arrivals included.
    earlier: list[TraceLocation]  # The stored locations of traces that were read before.
    records: Mapping[str, list[Record]]  # Traces that are too large are left out.


def read_batch(store: Store, waiting: Sequence[SettledTrace]) -> TraceBatch:
    known = records.locations(store, [trace.trace_id for trace in waiting])
    locations = {trace.trace_id: _locate(trace, known.get(trace.trace_id)) for trace in waiting}
    # Receipts tell enough of a small, new trace. The others are measured.
    sizes = {t.trace_id: Size(0, sum(receipt.size for receipt in t.receipts)) for t in waiting}
    unsure = [key for key, size in sizes.items() if key in known or size.bytes > _SURELY_FEW_SPANS]
    sizes |= records.sizes(store, {key: locations[key].minutes for key in unsure})

    traces = _within_bytes(waiting, sizes)
    locations = {trace.trace_id: locations[trace.trace_id] for trace in traces}
    for key in [key for key in locations if not _fits(sizes[key])]:
        logger.warning("Trace %s is stored but not read, since %s", key, _TOO_LARGE)
        locations[key] = replace(locations[key], fault=_TOO_LARGE)
    readable = {key: location.minutes for key, location in locations.items() if not location.fault}
    return TraceBatch(
        traces=traces,
        locations=locations,
        earlier=[known[key] for key in locations if key in known],
        records=records.read(store, readable),
    )


def _fits(size: Size) -> bool:
    return size.records <= MAX_TRACE_SPANS and size.bytes <= MAX_TRACE_BYTES


def _within_bytes(
    waiting: Sequence[SettledTrace], sizes: Mapping[str, Size]
) -> Sequence[SettledTrace]:
    total = 0
    for count, trace in enumerate(waiting, start=1):
        total += sizes[trace.trace_id].bytes
        if total >= BATCH_BYTES:
            return waiting[:count]
    return waiting


def _locate(trace: SettledTrace, known: TraceLocation | None) -> TraceLocation:
    minutes = {receipt.minute_s for receipt in trace.receipts}
    if known is None:
        return TraceLocation(
            trace_id=trace.trace_id,
            minutes=sorted(minutes),
            time_ns=None,
            arrived_ns=min(receipt.arrived_ns for receipt in trace.receipts),
            written=time.time_ns(),
        )
    # The gap keeps this above the verdicts of the last assembly, even if the clock went back.
    written = max(time.time_ns(), known.written + 10**6)
    return replace(known, minutes=sorted({*minutes, *known.minutes}), written=written, fault=None)
