"""The index from a run's id to its rows and to the records that it is built from."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from goldspan_collector.store import records
from goldspan_collector.store.client import Store, in_chunks
from goldspan_collector.store.schema.trace_tables import RUN_LOCATIONS
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import Trace, read_trace
from goldspan_traces.run_ids import root_id_of, trace_id_of

_COLUMNS = """run_id, toUnixTimestamp64Nano(time) AS time_ns,
    toUnixTimestamp64Nano(arrived) AS arrived_ns, written, start_ns, end_ns, has_agent, caller_id,
    minutes, record_ids, above_ids, scored_revision, deleted"""
_OF_TRACES = "trace_id IN {traces:Array(String)}"


@dataclass(frozen=True, kw_only=True)
class RunLocation:
    """Where a run is stored. `time_ns` and `arrived_ns` key its rows, so they never change."""

    run_id: str
    time_ns: int
    arrived_ns: int
    written: int
    start_ns: int
    end_ns: int
    has_agent: bool
    caller_id: str | None
    minutes: Sequence[int]  # When its records arrived.
    record_ids: Sequence[str]  # Empty for a run that version 0.1 stored, which is a whole trace.
    above_ids: Sequence[str]  # Its ancestors outside it, the nearest first.
    scored_revision: int
    deleted: bool = False  # A late span joined it to another run, or split it.

    @property
    def trace_id(self) -> str:
        return trace_id_of(self.run_id)


class RunsOverview(NamedTuple):
    """All the stored runs of a trace, in brief."""

    runs: int = 0
    start_ns: int = 0  # Of the earliest.
    earliest_root_id: str = ""  # Empty if its id has none, or if several started at that time.


def write(store: Store, locations: Iterable[RunLocation]) -> None:
    names = ("written", "start_ns", "end_ns", "has_agent", "caller_id", "minutes", "record_ids")
    rows = [
        {
            "trace_id": each.trace_id,
            "root_id": root_id_of(each.run_id),
            "time": each.time_ns,
            "arrived": each.arrived_ns,
            "above_ids": each.above_ids,
            "scored_revision": each.scored_revision,
            "deleted": each.deleted,
            **{name: getattr(each, name) for name in names},
        }
        for each in locations
    ]
    store.insert(RUN_LOCATIONS, rows)


def find(store: Store, run_ids: Collection[str]) -> dict[str, RunLocation]:
    """The runs that have exactly these ids."""
    found = {
        each.run_id: each
        for chunk in in_chunks(run_ids)
        for each in _select(
            store,
            "root_id IN {roots:Array(String)} AND NOT deleted",
            traces=list(map(trace_id_of, chunk)),
            roots=list(map(root_id_of, chunk)),
        )
    }
    return {key: found[key] for key in run_ids if key in found}


def resolve(store: Store, ids: Collection[str]) -> dict[str, RunLocation]:
    """The run that each id finds.

    That is the run with the id; else, for a trace id, the trace's earliest run; else the run that
    now holds the span which the id names.
    """
    found = find(store, ids)
    for key in set(ids) - found.keys():
        where = "NOT deleted AND ({span:String} = '' OR has(record_ids, {span:String}))"
        first = f"{where} ORDER BY start_ns, root_id LIMIT 1"
        for each in _select(store, first, traces=[trace_id_of(key)], span=root_id_of(key)):
            found[key] = each
    return {key: found[key] for key in ids if key in found}


def completions(store: Store, start: str) -> list[str]:
    """Up to two of the trace ids and run ids that start like this."""
    rows = store.tuples(
        """SELECT DISTINCT if(startsWith(trace_id, {start:String}), trace_id, run_id)
        FROM run_locations FINAL WHERE NOT deleted
            AND (startsWith(trace_id, {start:String}) OR startsWith(root_id, {start:String}))
        LIMIT 2""",
        start=start,
    )
    return [key for (key,) in rows]


def of_traces(store: Store, trace_ids: Collection[str]) -> dict[str, list[RunLocation]]:
    """All that each trace has had, deleted runs included."""
    chunks = in_chunks(trace_ids)
    return _by_trace(each for chunk in chunks for each in _select(store, "true", traces=chunk))


def near(store: Store, spans: Mapping[str, Collection[str]]) -> dict[str, list[RunLocation]]:
    """The runs that these spans of each trace may change: theirs, and those without an agent."""
    where = "(root_id IN {roots:Array(String)} OR root_id = '' OR NOT has_agent)"
    found = {
        each.run_id: each
        for chunk in in_chunks(set[str]().union(*spans.values()), records.IDS_IN_A_QUERY)
        for each in _select(store, where, traces=list(spans), roots=chunk)
    }
    return _by_trace(found.values())


def overviews(store: Store, trace_ids: Collection[str]) -> dict[str, RunsOverview]:
    """Only of the traces that have a run."""
    sql = f"""SELECT trace_id, count(), min(start_ns) AS first_ns,
            if(countEqual(groupArray(start_ns), first_ns) = 1, argMin(root_id, start_ns), '')
        FROM run_locations FINAL WHERE {_OF_TRACES} AND NOT deleted GROUP BY trace_id"""
    rows = store.tuples(sql, traces=list(trace_ids))
    return {key: RunsOverview(*overview) for key, *overview in rows}


def called_in(store: Store, trace_id: str) -> list[RunLocation]:
    """The runs of a trace that another run called."""
    return _select(store, "caller_id IS NOT NULL AND NOT deleted", traces=[trace_id])


def read_records(store: Store, locations: Collection[RunLocation]) -> dict[str, list[Record]]:
    """The records of each run, followed by the spans above it."""
    minutes: dict[str, set[int]] = defaultdict(set)
    ids: dict[str, dict[str, None]] = defaultdict(dict)
    for each in locations:
        minutes[each.trace_id].update(each.minutes)
        ids[each.trace_id].update(dict.fromkeys((*each.record_ids, *each.above_ids)))
    found = records.read_held(store, minutes, {key: held for key, held in ids.items() if held})
    result = {}
    for each in locations:
        held = found[each.trace_id]
        wanted = (*each.record_ids, *each.above_ids) or held
        result[each.run_id] = [held[key].record for key in wanted if key in held]
    return result


def spans_of(location: RunLocation, stored: Sequence[Record]) -> Trace:
    """What `assemble` takes, from what `read_records` gave."""
    outside = set(location.above_ids)
    own = read_trace(record for record in stored if record.id.hex() not in outside)
    above = read_trace(record for record in stored if record.id.hex() in outside)
    by_id = {span.span_id: span for span in above.spans}
    return replace(
        own,
        run_id=location.run_id,
        caller_id=location.caller_id,
        above=tuple(by_id[key] for key in location.above_ids if key in by_id),
    )


def _select(store: Store, where: str, **parameters: object) -> list[RunLocation]:
    sql = f"SELECT {_COLUMNS} FROM run_locations FINAL WHERE {_OF_TRACES} AND {where}"
    return [RunLocation(**row) for row in store.query(sql, **parameters)]


def _by_trace(locations: Iterable[RunLocation]) -> dict[str, list[RunLocation]]:
    found: dict[str, list[RunLocation]] = defaultdict(list)
    for each in locations:
        found[each.trace_id].append(each)
    return found
