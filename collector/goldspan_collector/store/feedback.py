"""Queries on stored feedback."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from goldspan_collector.store.client import Row, Store, in_chunks
from goldspan_collector.store.rows import response_hash
from goldspan_collector.store.schema.tables import WAITING_FEEDBACK
from goldspan_collector.store.summary import production
from goldspan_collector.times import ArrivalPeriod, Period
from goldspan_traces.otlp.record import Record


def coverage(store: Store, period: Period, filters: Mapping[str, str]) -> dict[str, Row]:
    """For each name, the runs that have such feedback, their share of all, and its categories."""
    where = production(period, filters)
    rows = store.query(
        f"""
        SELECT name, count() AS answered, avg(given) AS mean_value,
            answered / (SELECT count() FROM runs WHERE {where}) AS coverage,
            sumMapIf(map(category, toUInt64(1)), category != '') AS labels
        FROM (
            SELECT name, value AS given, CAST(ifNull(label, '') AS String) AS category
            FROM feedback WHERE {where} AND (value IS NOT NULL OR label IS NOT NULL)
            ORDER BY given_ns DESC LIMIT 1 BY name, run_id)
        GROUP BY name ORDER BY answered DESC, name LIMIT 100
        """,
        **filters,
    )
    return {row.pop("name"): {"runs": row.pop("answered")} | row for row in rows}


def values_seen(store: Store, declared: list[str], limit: int) -> Sequence[Sequence[Any]]:
    """The declared and the earliest names, each with counts of its numbers by their size."""
    return store.tuples(
        f"""
        WITH assumeNotNull(value) AS _given, toInt16(multiIf(_given = -1, -1, _given < 0, -2,
            _given < 1, 0, least(ceil(_given), 101))) AS _size
        SELECT name, sumMapIf(map(_size, toUInt64(1)),
            value IS NOT NULL AND ifNull(label, '') NOT IN ('true', 'false'))
        FROM feedback GROUP BY name
        ORDER BY has({{declared:Array(String)}}, toString(name)) DESC, min(arrived), name
        LIMIT {limit:d}
        """,
        declared=declared,
    )


def ungraded(
    store: Store, name: str, score_name: str, version: str, after: str, limit: int
) -> list[Row]:
    """The latest feedback of each run, after this run id, that has no score of this version."""
    rows = store.query(
        f"""
        SELECT *, toUnixTimestamp64Nano(time) AS time_ns,
            toUnixTimestamp64Nano(arrived) AS arrived_ns
        FROM feedback_rows FINAL
        WHERE NOT deleted AND name = {{name:String}} AND run_id > {{after:String}}
            AND (value IS NOT NULL OR label IS NOT NULL)
            AND run_id NOT IN (
                SELECT run_id FROM scores
                WHERE name = {{score_name:String}} AND scorer_version = {{version:String}})
        ORDER BY run_id, given_ns DESC LIMIT 1 BY run_id LIMIT {limit:d}
        """,
        name=name,
        score_name=score_name,
        version=version,
        after=after,
    )
    return [row | {"time": row["time_ns"], "arrived": row["arrived_ns"]} for row in rows]


def queued_traces(store: Store, trace_ids: list[str]) -> set[str]:
    """Those of these traces that have spans which are not assembled yet."""
    sql = """SELECT DISTINCT trace_id FROM receipts FINAL
        WHERE trace_id IN {ids:Array(String)} AND stage IN ('received', 'incomplete')"""
    return {key for (key,) in store.tuples(sql, ids=trace_ids)}


def runs_of_responses(
    store: Store, response_ids: Collection[str], since_ns: int = 0
) -> dict[str, str]:
    """For each response id that a stored model call has, the latest run with it."""
    found: dict[str, str] = {}
    for chunk in in_chunks({response_hash(key): key for key in response_ids}.items()):
        wanted = dict(chunk)
        rows = store.tuples(
            f"""
            SELECT response, argMax(run_id, (time, written)) FROM run_rows
            ARRAY JOIN response_hashes AS response
            WHERE {ArrivalPeriod(since_ns).sql} AND response IN {{hashes:Array(UInt64)}}
            GROUP BY response
            """,
            hashes=list(wanted),
        )
        found |= {wanted[response]: run_id for response, run_id in rows}
    return found


def hold(store: Store, events: Sequence[Record]) -> None:
    """Keeps evaluation events whose run is not known yet."""
    columns = ("time_ns", "resource", "scope", "payload")
    rows = [{"key": e.id.hex(), **{name: getattr(e, name) for name in columns}} for e in events]
    store.insert(WAITING_FEEDBACK, rows)


def held(store: Store, limit: int = 5000) -> list[tuple[Record, int]]:
    """The events that wait, each with the time of its arrival. Each call may give other ones."""
    rows = store.tuples(
        f"""SELECT key, time_ns, resource, scope, payload, toUInt32(arrived)
        FROM waiting_feedback ORDER BY rand() LIMIT {limit:d}"""
    )
    return [
        (Record("", bytes.fromhex(key), "feedback_log", *fields), arrived * 10**9)
        for key, *fields, arrived in rows
    ]


def release(store: Store, events: Sequence[Record]) -> None:
    if events:
        keys = [event.id.hex() for event in events]
        store.alter(WAITING_FEEDBACK, "DELETE WHERE key IN {keys:Array(String)}", keys=keys)
