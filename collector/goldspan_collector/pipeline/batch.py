"""Reads the records that the worker needs of each settled trace, as many as fit in memory.

A new trace is read whole. Of a long-lived one, only the branches that its new spans touch are read.
"""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from goldspan_collector.limits import Limits
from goldspan_collector.store import Store, branches, records, run_locations
from goldspan_collector.store.branches import BranchRecord
from goldspan_collector.store.queue import Receipt, SettledTrace
from goldspan_collector.store.records import Held, Size, TraceLocation
from goldspan_collector.store.run_locations import RunLocation, RunsOverview
from goldspan_traces.assembly.split import parents_of
from goldspan_traces.dialects.registry import read_span
from goldspan_traces.otlp.span import parent_of, read_trace

logger = logging.getLogger(__name__)

BATCH_BYTES = 64 * 2**20
_SMALLEST_SPAN_BYTES = 24  # Its two ids.
_LARGE_BRANCH_BYTES = 2**20
_NO_RUNS = RunsOverview()


@dataclass(kw_only=True)
class TraceRead:
    """What was read of one trace. With a fault in its location, that is nothing."""

    settled: SettledTrace
    location: TraceLocation  # With the new arrivals included.
    is_new: bool
    limits: Limits
    records: dict[str, Held] = field(default_factory=dict)
    stored: list[RunLocation] = field(default_factory=list)  # The runs that it may change.
    # Where only some branches were read: the spans above them that group runs.
    grouping: set[str] | None = None
    overview: RunsOverview = _NO_RUNS  # Where only some branches were read.
    has_more: bool = False  # It is too large to read at once, so later receipts were left.
    postponed: list[BranchRecord] = field(default_factory=list)  # Changed, but too many to read.

    def fits(self, size: Size) -> bool:
        return size.records <= self.limits.trace_spans and size.bytes <= self.limits.trace_bytes

    def may_fit(self, size: Size) -> bool:
        """It does if it repeats enough of itself, which only reading it can tell."""
        limits = self.limits
        return size.records <= limits.trace_spans and size.bytes <= limits.trace_bytes_sent


def read_batch(store: Store, waiting: Sequence[SettledTrace], limits: Limits) -> list[TraceRead]:
    known = records.locations(store, [trace.trace_id for trace in waiting])
    reads = [_begin(trace, known.get(trace.trace_id), limits) for trace in waiting]
    in_part = [read for read in reads if read.location.has_branches]
    for read in in_part:
        _take_oldest(read)
        read.grouping = set()
    sizes = _sizes(store, [read for read in reads if read.grouping is None])
    sizes |= {read.location.trace_id: _size_of(read.settled.to_read()) for read in in_part}
    reads = _within_bytes(reads, sizes)
    _read_whole(store, [read for read in reads if read.grouping is None], sizes)
    _read_branches(store, [read for read in reads if read.grouping is not None])
    return reads


def read_whole(store: Store, read: TraceRead) -> None:
    """Reads all of a trace whose new spans reach beyond their branches, if it is not too large."""
    key = read.location.trace_id
    if read.may_fit(_sizes(store, [read])[key]):
        found = records.read_held(store, {key: read.location.minutes}, {}, read.limits.trace_bytes)
        if key in found:
            stored = run_locations.of_traces(store, [] if read.is_new else [key])
            read.records, read.stored, read.grouping = found[key], stored.get(key, []), None


def _begin(trace: SettledTrace, known: TraceLocation | None, limits: Limits) -> TraceRead:
    minutes = {receipt.minute_s for receipt in trace.receipts}
    if known is None:
        location = TraceLocation(
            trace_id=trace.trace_id,
            minutes=sorted(minutes),
            arrived_ns=min(receipt.arrived_ns for receipt in trace.receipts),
            written=time.time_ns(),
        )
        return TraceRead(settled=trace, location=location, is_new=True, limits=limits)
    # The gap keeps this above the verdicts of the last assembly, even if the clock went back.
    written = max(time.time_ns(), known.written + 10**6)
    minutes.update(known.minutes)
    location = replace(known, minutes=sorted(minutes), written=written, fault=None)
    return TraceRead(settled=trace, location=location, is_new=False, limits=limits)


def _sizes(store: Store, reads: Sequence[TraceRead]) -> dict[str, Size]:
    """Receipts tell enough of a small, new trace. The others are measured."""
    sizes, unsure = {}, {}
    for read in reads:
        key = read.location.trace_id
        sizes[key] = Size(0, sum(receipt.size for receipt in read.settled.receipts))
        if not read.is_new or sizes[key].bytes > _SMALLEST_SPAN_BYTES * read.limits.trace_spans:
            unsure[key] = read.location.minutes
    return sizes | records.sizes(store, unsure)


def _size_of(receipts: Sequence[Receipt]) -> Size:
    return Size(sum(len(each.ids) for each in receipts), sum(each.size for each in receipts))


def _within_bytes(reads: list[TraceRead], sizes: Mapping[str, Size]) -> list[TraceRead]:
    total = 0
    for count, read in enumerate(reads, start=1):
        total += sizes[read.location.trace_id].bytes
        if total >= BATCH_BYTES:
            return reads[:count]
    return reads


def _take_oldest(read: TraceRead) -> list[Receipt]:
    """Keeps the oldest receipts that fill half of a read, and returns those left for later."""
    receipts = sorted(read.settled.to_read(), key=lambda receipt: receipt.arrived_ns)
    spans = size = 0
    for count, receipt in enumerate(receipts):
        spans, size = spans + len(receipt.ids), size + receipt.size
        if count and not read.fits(Size(2 * spans, 2 * size)):
            later = receipts[count:]
            taken = [each for each in read.settled.receipts if each not in later]
            # The root spans that new records lack may be among those left for later.
            overdue = read.settled.overdue and all(each.stage == "incomplete" for each in taken)
            read.settled = replace(read.settled, receipts=taken, overdue=overdue)
            read.has_more = True
            return later
    return []


def _read_whole(store: Store, reads: Sequence[TraceRead], sizes: Mapping[str, Size]) -> None:
    minutes, only = {}, {}
    for read in reads:
        key = read.location.trace_id
        if read.fits(sizes[key]):
            minutes[key] = read.location.minutes
            continue
        read_whole(store, read)
        if read.records:
            continue
        if beginning := _beginning(store, read):
            minutes[key], only[key] = read.location.minutes, beginning
        else:
            refuse(read)
    found = records.read_held(store, minutes, only)
    known = [read.location.trace_id for read in reads if not (read.is_new or read.records)]
    stored = run_locations.of_traces(store, known)
    for read in reads:
        if (key := read.location.trace_id) in found:
            read.records, read.stored = found[key], stored.get(key, [])


def _beginning(store: Store, read: TraceRead) -> list[str]:
    """The records that came first, if the rest can follow in later reads."""
    later = {key for receipt in _take_oldest(read) for key in receipt.ids}
    listed = records.listing(store, read.location) if later else {}
    later -= {key for receipt in read.settled.receipts for key in receipt.ids}
    first = [key for key in listed if key not in later]
    return first if read.fits(Size(len(first), sum(listed[key] for key in first))) else []


def refuse(read: TraceRead) -> None:
    reason = read.limits.trace_too_large
    logger.warning("Trace %s is stored but not read, since %s", read.location.trace_id, reason)
    read.location = replace(read.location, fault=reason)


def _read_branches(store: Store, reads: Sequence[TraceRead]) -> None:
    if not reads:
        return
    by_id = {read.location.trace_id: read for read in reads}
    overviews = run_locations.overviews(store, by_id)
    for key, read in by_id.items():
        read.overview = overviews.get(key, _NO_RUNS)
    received = {key: _receipts_to_read(read) for key, read in by_id.items()}
    new = records.read_held(
        store,
        {key: {receipt.minute_s for receipt in held} for key, held in received.items()},
        {key: [i for receipt in held for i in receipt.ids] for key, held in received.items()},
    )
    links = {key: _links(read, new[key]) for key, read in by_id.items()}
    found, entries = branches.connected(store, links), {}
    for key, read in by_id.items():
        size = _size([entry for entry in found[key].values() if entry.id not in new[key]])
        # As when a long run's root span arrives. It would turn out that the rest matters too.
        if size.bytes > _LARGE_BRANCH_BYTES and 2 * size.bytes > branches.total_bytes(store, key):
            read_whole(store, read)
        if read.grouping is not None:
            read.grouping, entries[key] = _still_grouping(found[key], new[key]), found[key]
            if not read.fits(_size(found[key].values())):
                entries[key] = _postpone(store, read, new[key], links[key], found[key])
    unread = {key: _unread(held, new[key]) for key, held in entries.items()}
    minutes = {key: {entry.minute for entry in held.values()} for key, held in unread.items()}
    older = records.read_held(store, minutes, unread, reads[0].limits.trace_bytes)
    for key in entries:
        if key in older:
            by_id[key].records = records.fullest([*older[key].values(), *new[key].values()])
        else:
            refuse(by_id[key])
    stored = run_locations.near(store, {key: by_id[key].records for key in older})
    for key in older:
        by_id[key].stored = stored.get(key, [])


def _receipts_to_read(read: TraceRead) -> list[Receipt]:
    """Fresh ones will be read later, and for its first run a trace is read whole anyway."""
    settled = read.settled
    if read.overview.runs or settled.overdue:
        return settled.to_read()
    return [receipt for receipt in settled.to_read() if not settled.is_fresh(receipt)]


def _links(read: TraceRead, new: Mapping[str, Held]) -> dict[str, str]:
    """The parent of each record whose branch is to be read."""
    spans = {key: held.record for key, held in new.items() if held.record.signal == "span"}
    trace = read_trace(held.record for key, held in new.items() if key not in spans)
    # A postponed branch's records are in other minutes.
    links = {key: "" for receipt in _receipts_to_read(read) for key in receipt.ids}
    if trace.feedback and read.overview.earliest_root_id:  # It may name only the trace.
        links[read.overview.earliest_root_id] = ""
    return links | parents_of(trace) | {key: parent_of(span) for key, span in spans.items()}


def _unread(
    entries: Mapping[str, BranchRecord], new: Mapping[str, Held]
) -> dict[str, BranchRecord]:
    """An entry of another minute may be a fuller version of a span that was just read."""
    return {k: e for k, e in entries.items() if k not in new or e.minute != new[k].minute}


def _size(entries: Collection[BranchRecord]) -> Size:
    return Size(len(entries), sum(entry.size for entry in entries))


def _still_grouping(entries: Mapping[str, BranchRecord], new: Collection[str]) -> set[str]:
    """The grouping spans, less those below a new span, which may have joined their runs."""
    grouping = {key for key, entry in entries.items() if entry.groups_runs}
    changed = set(new)
    while changed := {k for k in grouping if k in changed or entries[k].parent_id in changed}:
        grouping -= changed
    return grouping


def _postpone(
    store: Store,
    read: TraceRead,
    new: Mapping[str, Held],
    links: Mapping[str, str],
    entries: Mapping[str, BranchRecord],
) -> dict[str, BranchRecord]:
    """When a job's span arrives above more runs than one read holds, they are revised later."""
    key = read.location.trace_id
    below: dict[str, set[str]] = {}
    for entry in entries.values():
        below.setdefault(entry.parent_id, set()).add(entry.branch)
    spans = read_trace(each.record for each in new.values()).spans
    plain = (span.span_id for span in spans if "kind" not in read_span(span))
    jobs = {span_id for span_id in plain if len(below.get(span_id, ())) > 1}
    kept = branches.connected(store, {key: links}, but_below=jobs)[key]
    if not read.may_fit(_size(kept.values())):
        refuse(read)
        return {}
    read.grouping = _still_grouping(kept, new.keys() - jobs) | jobs
    read.postponed = [e for e in entries.values() if e.id not in kept and not e.groups_runs]
    return kept
