"""Spans and log records, and the index from a trace id to where they are."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from goldspan_collector.store import queue
from goldspan_collector.store.client import Store
from goldspan_collector.store.schema.tables import RECORDS, TRACES
from goldspan_collector.times import Period
from goldspan_traces.otlp.record import MAX_TIME_NS, Record
from goldspan_traces.otlp.span import distinct

_OF_TRACES = "minute IN {minutes:Array(UInt32)} AND trace_id IN {ids:Array(String)}"
_COUNTING_BYTES = 64 * 2**20  # Of memory, past which counting spans goes on in temporary files.


class Size(NamedTuple):
    records: int
    bytes: int  # Resent copies too, since they are read before they are dropped.


@dataclass(frozen=True, kw_only=True, slots=True)
class TraceLocation:
    """Where a trace is stored. `time_ns` and `arrived_ns` never change once they are set."""

    trace_id: str
    minutes: Sequence[int]  # When its records arrived.
    time_ns: int | None  # Its run's time; None while it has no run.
    arrived_ns: int
    written: int  # Grows with each assembly, so that the latest one stands.
    fault: str | None = None  # Why it could not be assembled.


def write(store: Store, records: Sequence[Record]) -> None:
    """Stores the records, then their receipts: no receipt ever points at nothing."""
    minute = int(time.time()) // 60 * 60
    columns = dict(zip(Record._fields, zip(*records, strict=True), strict=True))
    store.insert_columns(RECORDS, {**columns, "minute": [minute] * len(records)})
    written: Counter[str] = Counter()
    for record in records:
        written[record.trace_id] += len(record.resource) + len(record.scope) + len(record.payload)
    queue.add(store, minute, written)


def read(store: Store, minutes: Mapping[str, Iterable[int]]) -> dict[str, list[Record]]:
    """The records of traces, given the minutes of their arrival, without the resent copies."""
    if not minutes:
        return {}
    rows = store.tuples(
        f"""
        SELECT trace_id, id, signal, time_ns, resource, scope, payload FROM records
        WHERE {_OF_TRACES} ORDER BY minute, trace_id
        """,
        **_of_traces(minutes),
    )
    traces: dict[str, list[Record]] = {trace_id: [] for trace_id in minutes}
    for record in map(Record._make, rows):
        traces[record.trace_id].append(record)
    return {trace_id: distinct(records) for trace_id, records in traces.items()}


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
            toUnixTimestamp64Nano(time) AS time_ns, toUnixTimestamp64Nano(arrived) AS arrived_ns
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
            "time": location.time_ns,
            "arrived": location.arrived_ns,
            "written": location.written,
            "fault": location.fault,
        }
        for location in locations
    ]
    store.insert(TRACES, rows)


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
