"""Spans and log records, and the index from a trace id to where they are."""

import math
import time
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from goldspan_collector.store import queue
from goldspan_collector.store.client import Store, in_chunks
from goldspan_collector.store.schema.trace_tables import RECEIPTS, RECORDS, TRACES
from goldspan_collector.times import Period
from goldspan_traces.otlp.record import MAX_TIME_NS, Record
from goldspan_traces.otlp.shared_bytes import PayloadPool
from goldspan_traces.otlp.span import UNSHARED_BYTES, resource_of
from goldspan_traces.values import label

_OF_TRACES = "minute IN {minutes:Array(UInt32)} AND trace_id IN {ids:Array(String)}"
_WITH_IDS = "id IN (SELECT toFixedString(unhex(arrayJoin({records:Array(String)})), 8))"
IDS_IN_A_QUERY = 5000  # A server takes at most 128 KiB in a parameter.
_COUNTING_BYTES = 64 * 2**20  # Of memory, past which counting spans goes on in temporary files.


class Held(NamedTuple):
    record: Record
    minute: int  # When this copy of it arrived.


class Size(NamedTuple):
    records: int
    bytes: int  # Resent copies too, since they are read before they are dropped.


@dataclass(frozen=True, kw_only=True)
class TraceLocation:
    """Where a trace's records are stored."""

    trace_id: str
    minutes: Sequence[int]  # When its records arrived.
    arrived_ns: int
    written: int  # Grows with each assembly, so that the latest one stands.
    fault: str | None = None  # Why it could not be assembled.
    has_branches: bool = False  # The table `branches` lists all of its records.
    # The time of the run that version 0.1 stored for it. Its earliest run keeps the trace id.
    upgraded_ns: int | None = None
    # For a trace that made no run: its service, a few words on its spans, and if its root came.
    service: str | None = None
    arrival: str | None = None
    rooted: bool = False


def write(store: Store, records: Sequence[Record]) -> None:
    """Stores the records, then their receipts, so that a worker who finds one finds its records."""
    minute = int(time.time()) // 60 * 60
    columns = dict(zip(Record._fields, zip(*records, strict=True), strict=True))
    store.insert_in_order(
        (RECORDS, {**columns, "minute": [minute] * len(records)}),
        (RECEIPTS, queue.new_receipts(minute, records)),
    )


def read(store: Store, minutes: Mapping[str, Iterable[int]]) -> dict[str, list[Record]]:
    """The records of traces, given the minutes of their arrival, without the resent copies."""
    found = read_held(store, minutes, {})
    return {key: [each.record for each in held.values()] for key, held in found.items()}


def read_held(
    store: Store,
    minutes: Mapping[str, Iterable[int]],
    only: Mapping[str, Collection[str]],
    max_bytes: float = math.inf,
) -> dict[str, dict[str, Held]]:
    """Records by trace and by id in hex. Of a trace that is in `only`, just those it lists.

    A trace is left out if it has more than `max_bytes`, with what its payloads repeat counted once.
    """
    found: dict[str, list[Held]] = {key: [] for key in minutes}
    pools = {key: PayloadPool(UNSHARED_BYTES) for key in minutes}
    with closing(_rows(store, minutes, only)) as rows:
        for key, id_, signal, time_ns, resource, scope, payload, minute in rows:
            if key not in found:
                continue
            pool = pools[key]
            record = Record(key, id_, signal, time_ns, resource, scope, pool.add(payload))
            found[key].append(Held(record, minute))
            pool.size += len(resource) + len(scope)
            if pool.size > max_bytes:
                del found[key], pools[key]
                if not found:
                    break
    return {key: fullest(sorted(held, key=_minute)) for key, held in found.items()}


def _rows(
    store: Store, minutes: Mapping[str, Iterable[int]], only: Mapping[str, Collection[str]]
) -> Generator[Sequence[Any]]:
    sql = f"""SELECT trace_id, id, signal, time_ns, resource, scope, payload, toUInt32(minute)
        FROM records WHERE {_OF_TRACES}"""
    if whole := {key: held for key, held in minutes.items() if key not in only}:
        yield from store.stream(sql, **_of_traces(whole))
    wanted = ((key, record_id) for key, ids in only.items() for record_id in ids)
    for chunk in in_chunks(wanted, IDS_IN_A_QUERY):
        keys, ids = zip(*chunk, strict=True)
        for traces in in_chunks(dict.fromkeys(keys)):
            place = _of_traces({key: minutes[key] for key in traces})
            yield from store.stream(f"{sql} AND {_WITH_IDS}", records=list(ids), **place)


def _minute(held: Held) -> int:
    return held.minute


def read_around(
    store: Store, trace_id: str, minutes: Iterable[int], span_ids: Sequence[str]
) -> dict[str, Held]:
    """These spans of a trace, the log records that name one of them, and all of its feedback."""
    rows = store.tuples(
        f"""SELECT trace_id, id, signal, time_ns, resource, scope, payload, toUInt32(minute)
        FROM records WHERE {_OF_TRACES} AND multiIf(
            signal = 'span', {_WITH_IDS},
            signal = 'log',
                multiSearchAny(payload, arrayMap(x -> unhex(x), {{records:Array(String)}})),
            true)""",
        records=list(span_ids),
        **_of_traces({trace_id: minutes}),
    )
    return fullest(Held(Record._make(row[:-1]), row[-1]) for row in rows)


def fullest(copies: Iterable[Held]) -> dict[str, Held]:
    """Records by id in hex. Of two versions of a span the fuller stands, else the later."""
    found: dict[str, Held] = {}
    for copy in copies:
        known = found.setdefault(key := copy.record.id.hex(), copy)
        if known is not copy:
            earlier, later = sorted((known, copy), key=_minute)
            found[key] = earlier if earlier.record.is_fuller_than(later.record) else later
    return found


def listing(store: Store, location: TraceLocation) -> dict[str, int]:
    """The id and size of each record of a trace, in the order of their start."""
    rows = store.tuples(
        f"""
        SELECT lower(hex(id)) AS key, sum(length(resource) + length(scope) + length(payload))
        FROM records WHERE {_OF_TRACES} GROUP BY key ORDER BY min(time_ns)
        """,
        **_of_traces({location.trace_id: location.minutes}),
    )
    return dict(map(tuple, rows))


def sizes(store: Store, minutes: Mapping[str, Iterable[int]]) -> dict[str, Size]:
    """What `read` would give, measured inside the database."""
    if not minutes:
        return {}
    rows = store.tuples(
        f"""
        SELECT trace_id, uniqExact(signal, id),
            sum(length(resource) + length(scope) + length(payload))
        FROM records WHERE {_OF_TRACES} GROUP BY trace_id
        """,
        **_of_traces(minutes),
    )
    return {trace_id: Size(count, size) for trace_id, count, size in rows}


def _of_traces(minutes: Mapping[str, Iterable[int]]) -> dict[str, Any]:
    return {"minutes": sorted(set().union(*minutes.values())), "ids": list(minutes)}


def read_by_id(store: Store, trace_ids: Collection[str]) -> dict[str, list[Record]]:
    return read(
        store, {key: location.minutes for key, location in locations(store, trace_ids).items()}
    )


def locations(store: Store, trace_ids: Collection[str]) -> dict[str, TraceLocation]:
    if not trace_ids:
        return {}
    rows = store.query(
        """
        SELECT trace_id, CAST(t.minutes, 'Array(UInt32)') AS minutes, written, fault,
            toUnixTimestamp64Nano(time) AS upgraded_ns, has_branches,
            toUnixTimestamp64Nano(arrived) AS arrived_ns
        FROM traces AS t FINAL WHERE trace_id IN {ids:Array(String)}
        """,
        ids=list(trace_ids),
    )
    return {row["trace_id"]: TraceLocation(**row) for row in rows}


def write_locations(store: Store, locations: Iterable[TraceLocation]) -> None:
    rows = [
        {
            "trace_id": location.trace_id,
            "minutes": location.minutes,
            "time": location.upgraded_ns,
            "has_branches": location.has_branches,
            "arrived": location.arrived_ns,
            "written": location.written,
            "fault": location.fault,
            "service": location.service,
            "arrival": location.arrival,
            "rooted": location.rooted,
        }
        for location in locations
    ]
    store.insert(TRACES, rows)


def service_of(store: Store, location: TraceLocation) -> str | None:
    """The service of one of the trace's records, found without reading the others."""
    sql = f"SELECT resource FROM records WHERE {_OF_TRACES} AND notEmpty(resource) LIMIT 1"
    rows = store.tuples(
        f"SELECT hex(resource) FROM ({sql})", **_of_traces({location.trace_id: location.minutes})
    )
    return label(resource_of(bytes.fromhex(rows[0][0])).get("service.name")) if rows else None


def count_spans(store: Store, period: Period) -> int:
    """Distinct spans that started in the period, whether or not they belong to a run."""
    (row,) = store.query(
        f"""
        SELECT count() AS spans FROM (
            SELECT 1 FROM records
            WHERE signal = 'span' AND time_ns >= {{since:Int64}} AND time_ns <= {{last:Int64}}
            GROUP BY sipHash128(trace_id, id))
        SETTINGS max_bytes_before_external_group_by = {_COUNTING_BYTES}
        """,
        since=period.since_ns,
        # An open end also takes the times that were too great to store as they came.
        last=MAX_TIME_NS if period.until_ns == Period().until_ns else period.until_ns - 1,
    )
    return int(row["spans"])
