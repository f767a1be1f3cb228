"""Compares the runs in what was read of a trace with the stored ones, and says what must change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b

from goldspan_collector.pipeline.batch import TraceRead
from goldspan_collector.store.branches import BranchRecord
from goldspan_collector.store.records import Held
from goldspan_collector.store.run_locations import RunLocation
from goldspan_traces import Run
from goldspan_traces.assembly.split import RunSpans, SplitTrace, parents_of, split_trace
from goldspan_traces.otlp.span import Trace, read_trace

# A run that claims to start this long after it arrived is placed at its arrival.
_MAX_CLOCK_LEAD_NS = 3600 * 10**9


@dataclass(frozen=True)
class ReadyRun:
    spans: RunSpans
    record_ids: list[str]


@dataclass(frozen=True, kw_only=True)
class Changes:
    ready: list[ReadyRun] = field(default_factory=list)
    gone: list[RunLocation] = field(default_factory=list)  # Joined to another run, or split.
    waiting: set[str] = field(default_factory=set)  # The records of runs that are not ready.
    separable: bool = False  # The next read can be of some branches only.
    reaches_further: bool = False  # Some branches were read, but the others matter too.
    branches: list[BranchRecord] = field(default_factory=list)  # Left out for a short trace.


def find_changes(read: TraceRead) -> Changes:
    # What the payloads repeat is held once here too, with few exceptions.
    trace = read_trace((each.record for each in read.records.values()), 4 * read.limits.trace_bytes)
    upgraded = read.location.upgraded_ns is not None
    split = split_trace(trace, grouping=read.grouping, keep_trace_id=upgraded)
    touched = [each for each in read.stored if not each.deleted and _was_read(each, read)]
    counted = {key for each in touched for key in each.record_ids or read.records}
    fresh = read.settled.fresh_ids()
    ready, waiting = [], set[str]()
    for spans in split.runs:
        ids = _record_ids(spans.trace, read.records)
        # What is part of a stored run need not wait for its root span again.
        complete = spans.complete or not counted.isdisjoint(ids)
        if read.settled.overdue or (complete and fresh.isdisjoint(ids)):
            ready.append(ReadyRun(spans, ids))
        else:
            waiting.update(ids)
    kept = {spans.trace.run_id for spans in split.runs}
    separable = split.separable or not (ready or touched or upgraded or read.overview.runs)
    goes_on = read.has_more or not read.is_new or len(split.runs) > 1 or bool(fresh)
    in_part = read.grouping is not None
    keeps_branches = in_part or (separable and goes_on)
    return Changes(
        ready=ready,
        gone=[each for each in touched if each.run_id not in kept],
        waiting=waiting,
        separable=separable,
        reaches_further=in_part and _reaches_further(read, split, ready, touched),
        branches=list(_branches(read, trace, split, waiting)) if keeps_branches else [],
    )


def locate(read: TraceRead, ready: ReadyRun, run: Run, stored: RunLocation | None) -> RunLocation:
    spans, above = ready.spans, [span.span_id for span in ready.spans.trace.above]
    minutes = sorted({read.records[key].minute for key in (*ready.record_ids, *above)})
    if stored:
        time_ns, arrived_ns = stored.time_ns, stored.arrived_ns
    else:
        arrived_ns = _arrival(read, ready.record_ids)
        plausible = 0 < run.start_ns <= arrived_ns + _MAX_CLOCK_LEAD_NS
        time_ns = run.start_ns if plausible else arrived_ns
    # A span that only wraps the run, and arrives after it, is no reason to score it again.
    wrappers = {span.span_id for span in spans.trace.spans if "kind" not in span.fields}
    content = [key for key in ready.record_ids if key not in wrappers]
    outcome = run.input, run.output, run.error, run.cancelled, run.origin, run.intent
    return RunLocation(
        run_id=run.id,
        time_ns=time_ns,
        arrived_ns=arrived_ns,
        written=max(read.location.written, stored.written + 1 if stored else 0),
        start_ns=spans.start_ns,
        end_ns=spans.end_ns,
        has_agent=spans.has_agent,
        caller_id=run.caller_id,
        minutes=minutes,
        record_ids=ready.record_ids,
        above_ids=above,
        scored_revision=_hash(read.records, content, repr(outcome)),
    )


def revision(read: TraceRead, location: RunLocation) -> int:
    """Hashes all that a run is built from. A resend or added feedback leaves it unchanged."""
    ids = (*location.record_ids, *location.above_ids)
    return _hash(read.records, ids, "".join((location.caller_id or "", *location.above_ids)))


def deleted(read: TraceRead, location: RunLocation) -> RunLocation:
    return replace(location, deleted=True, written=max(read.location.written, location.written + 1))


def _hash(held: Mapping[str, Held], ids: Iterable[str], more: str) -> int:
    # The size tells a span from a fuller version of it.
    chosen = (held[key].record for key in ids)
    keys = sorted((r.signal, r.id, len(r.payload)) for r in chosen if r.signal in ("span", "log"))
    return int.from_bytes(blake2b(f"{keys!r}{more}".encode(), digest_size=8).digest())


def _arrival(read: TraceRead, ids: Sequence[str]) -> int:
    """When the first of these records arrived: exactly, or to the minute if that was long ago."""
    if read.is_new:
        return read.location.arrived_ns
    minute = min(read.records[key].minute for key in ids)
    receipts = (each.arrived_ns for each in read.settled.receipts if each.minute_s == minute)
    return min(receipts, default=max(minute * 10**9, read.location.arrived_ns))


def _record_ids(trace: Trace, held: Mapping[str, Held]) -> list[str]:
    carriers = (event.record_id for event in trace.feedback)
    feedback = (key for key in carriers if held[key].record.signal != "span")
    spans, logs = (span.span_id for span in trace.spans), (log.record_id for log in trace.logs)
    return list(dict.fromkeys((*spans, *logs, *feedback)))


def _was_read(location: RunLocation, read: TraceRead) -> bool:
    return not location.record_ids or any(key in read.records for key in location.record_ids)


def _reaches_further(
    read: TraceRead, split: SplitTrace, ready: list[ReadyRun], touched: list[RunLocation]
) -> bool:
    """Whether these branches make, change or border on a run that spans in others belong to."""
    if not read.overview.runs:
        return bool(ready)
    without_agent = [each for each in read.stored if not (each.has_agent or each.deleted)]
    return (
        not split.separable
        or _may_misplace_feedback(read, split, ready)
        or read.overview.runs - len(touched) + len(split.runs) < 2  # One run takes every span.
        or any(not each.spans.has_agent for each in ready)
        or any(not each.has_agent for each in touched)
        or any(
            each.start_ns <= spans.end_ns and spans.start_ns <= each.end_ns
            for each in without_agent
            for spans in split.runs
        )
    )


def _may_misplace_feedback(read: TraceRead, split: SplitTrace, ready: list[ReadyRun]) -> bool:
    """Feedback that names only the trace is the earliest run's, and is read with its branch."""
    overview = read.overview
    known = {(each.run_id, each.start_ns) for each in read.stored if not each.deleted}
    if split.rates_trace:
        starts = [(each.start_ns, each.root_span_id) for each in split.runs]
        if starts[:1] != [(overview.start_ns, overview.earliest_root_id)]:
            return True
    return any(
        each.spans.start_ns <= overview.start_ns
        and (each.spans.trace.run_id, each.spans.start_ns) not in known
        for each in ready
    )


def _branches(
    read: TraceRead, trace: Trace, split: SplitTrace, waiting: set[str]
) -> Iterator[BranchRecord]:
    parents, joined = parents_of(trace), dict[str, str]()

    def branch(key: str) -> str:
        path = []
        while key in joined:
            path.append(key)
            key = joined[key]
        joined.update(dict.fromkeys(path, key))
        return key

    def join(key: str, other: str) -> None:
        if (one := branch(key)) != (two := branch(other)):
            joined[one] = two

    for key, parent in parents.items():
        if parent in parents and split.grouping.isdisjoint((key, parent)):
            join(key, parent)
    for spans in split.runs:  # A second library's record of a call may hang elsewhere.
        for span in (
            spans.trace.spans if spans.has_agent or spans.root_span_id not in waiting else ()
        ):
            if span.span_id not in split.grouping:
                join(span.span_id, spans.root_span_id)
        for event in spans.trace.feedback:
            join(event.record_id, spans.root_span_id)
    for key, (record, minute) in read.records.items():
        place = parents.get(key, ""), branch(key), key in split.grouping
        yield BranchRecord(trace.trace_id, key, *place, minute, record.size)
