"""How much of a trace an erasure covers: all of it, or some runs while those of others stay."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from goldspan_collector.store.erasure import Extent
from goldspan_collector.store.run_locations import RunLocation
from goldspan_traces import Run
from goldspan_traces.assembly.assemble import assemble
from goldspan_traces.assembly.split import RunSpans, parents_of, split_trace
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices


@dataclass(frozen=True, kw_only=True)
class Leads:
    """What points to the subjects of an erasure in one trace."""

    run_ids: Collection[str] = ()  # Stored runs.
    record_ids: Collection[str] = ()  # Spans and logs that name a subject.
    is_theirs: Callable[[Run], bool] = lambda run: False


def extent_of(
    trace_id: str, stored: Sequence[Record], locations: Sequence[RunLocation], leads: Leads
) -> Extent:
    """Runs are found anew from the spans, since some may not have been assembled yet."""
    trace = read_trace(record for record in stored if record.payload)
    parents, split = parents_of(trace), split_trace(trace).runs
    every_id = {record.id.hex() for record in stored}
    # Version 0.1 stored a whole trace as one run, under the user of any one of its spans.
    listed = [each for each in locations if each.record_ids]
    named = {key for each in listed if each.run_id in leads.run_ids for key in each.record_ids}
    if len(split) > 1 and trace_id in leads.run_ids and not listed:
        named = set() if leads.record_ids else every_id
    elif not listed and leads.run_ids:
        named = every_id
    theirs = _with_callees(split, leads, named)
    kept = [each for each in split if each.trace.run_id not in theirs]
    kept_ids = {key for each in kept for key in parents_of(each.trace)}
    erased = {key for each in theirs.values() for key in parents_of(each.trace)}
    erased = (erased | named | set(leads.record_ids)) - kept_ids
    gone = [e for e in locations if not erased.isdisjoint(e.record_ids or erased)]
    gone += [e for e in listed if e.caller_id in leads.run_ids and e.record_ids[0] not in parents]
    others = [each for each in locations if not each.deleted and each not in gone]
    run_ids = sorted({*theirs, *leads.run_ids, *(each.run_id for each in gone)})
    if kept or others:
        erased.update(key for each in gone for key in each.record_ids if key not in kept_ids)
        erased |= _above(theirs.values()) - _above(kept) - kept_ids
        erased |= _descendants(parents, erased, kept_ids | _above(kept))
    elif any(span.parent_id is None for span in trace.spans) or not trace.spans:
        return Extent(trace_id=trace_id, run_ids=run_ids)
    else:  # The trace is still open, so the runs of other people may yet join it.
        erased = every_id
    awaited = {key for each in theirs.values() for key in _open_ends(each)}
    awaited -= {parents[key] for key in kept_ids | _above(kept)}  # Others' runs hang there.
    return Extent(
        trace_id=trace_id,
        is_whole=False,
        run_ids=run_ids,
        record_ids=sorted(erased),
        awaited_ids=sorted(awaited),
    )


def _with_callees(split: Sequence[RunSpans], leads: Leads, named: set[str]) -> dict[str, RunSpans]:
    """The subjects' runs, and those that they called unless these are another user's."""
    wanted, prices = named.union(leads.record_ids), Prices()
    runs = [(each, run) for each in split if (run := assemble(each.trace, prices))]
    users = {
        run.id: run.user_id
        for spans, run in runs
        if leads.is_theirs(run) or not wanted.isdisjoint(parents_of(spans.trace))
    }
    while called := {
        run.id: users[run.caller_id]
        for _, run in runs
        if run.id not in users
        and run.caller_id in users
        and run.user_id in (None, users[run.caller_id])
    }:
        users |= called
    return {run.id: spans for spans, run in runs if run.id in users}


def _above(runs: Collection[RunSpans]) -> set[str]:
    return {span.span_id for each in runs for span in each.trace.above}


def _descendants(parents: Mapping[str, str], of: set[str], but: set[str]) -> set[str]:
    children: dict[str, list[str]] = {}
    for key, parent in parents.items():
        children.setdefault(parent, []).append(key)
    found = list(of)
    for key in found:  # It grows as it is read.
        found += [child for child in children.pop(key, ()) if child not in but]
    return set(found)


def _open_ends(run: RunSpans) -> set[str]:
    """Where more of the run may come: below its spans and, if it is not complete, above them."""
    by_id = {span.span_id: span for span in run.trace.spans}
    ends = set(by_id)
    at = by_id.get(run.root_span_id)
    while at and (at := by_id.pop(at.parent_id or "", None)):  # A job's span may get other runs.
        ends.discard(at.span_id)
    if not run.complete:
        own = {span.span_id for span in run.trace.spans}
        ends.update({span.parent_id for span in run.trace.spans if span.parent_id} - own)
    return ends
