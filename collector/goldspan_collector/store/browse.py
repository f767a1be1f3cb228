"""What people look through: runs by filter and text, conversations, and uncovered requests."""

import time
from collections.abc import Mapping

from goldspan_collector.store import selection
from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.retention import content_since
from goldspan_collector.store.selection import FAILED, Key, Selection
from goldspan_collector.store.summary import production
from goldspan_collector.times import Period

_PREVIEW_CHARS = 300
_CLOCK_SLACK_NS = 300 * 10**9


def page(store: Store, chosen: Selection, limit: int, before: Key | None) -> list[Row]:
    """The latest runs first, each with the start of its text and the scorers that it failed."""
    columns = f"""run_id AS id, trace_id, caller_id, service,
        environment, version, model, intent, session_id, user_id,
        case_id, latency_ms, cost_usd, error, toBool(has(tools.error, true)) AS tool_error,
        toBool(arrived < toDateTime({content_since(store):d})) AS content_expired,
        leftUTF8(input, {_PREVIEW_CHARS}) AS asked, leftUTF8(output, {_PREVIEW_CHARS}) AS said"""
    rows = selection.rows(store, chosen, columns, limit, before)
    failed = _failed_scorers(store, rows) if rows else {}
    for row in rows:
        row["input"], row["output"] = row.pop("asked"), row.pop("said")
        row["failed"] = failed.get(row["id"], [])
    return rows


def turns(store: Store, session: str, origin: str) -> list[Row]:
    """A conversation's runs, the earliest first, whichever service made them."""
    return store.query(
        """
        SELECT toUnixTimestamp64Nano(time) AS time_ns, run_id, service, user_id FROM runs
        WHERE session_id = {session:String} AND origin = {origin:String} ORDER BY time, run_id
        """,
        session=session,
        origin=origin,
    )


def newest(store: Store) -> int | None:
    """The time of the newest run. One that is dated in the future counts only if all are."""
    for period in (Period(0, time.time_ns() + _CLOCK_SLACK_NS), Period()):
        if (found := _edge(store, period, "DESC")) is not None:
            return found
    return None


def oldest(store: Store, period: Period) -> int | None:
    return _edge(store, period, "ASC")


def scorers(store: Store, period: Period) -> list[str]:
    """Those that gave a verdict in the period."""
    sql = f"""SELECT DISTINCT name FROM score_rows
        WHERE {period.sql} AND status = 'ok' AND NOT deleted LIMIT 200"""
    return sorted(row["name"] for row in store.query(sql))


def holds(store: Store, period: Period, filters: Mapping[str, str], **either: str) -> bool:
    """Whether any score of this traffic has one of these values in that column."""
    matches = " OR ".join(f"{column} = {{any_{column}:String}}" for column in either)
    sql = f"SELECT 1 FROM score_rows WHERE {production(period, filters)} AND ({matches}) LIMIT 1"
    return bool(store.query(sql, **filters, **{f"any_{k}": v for k, v in either.items()}))


def matches(store: Store, period: Period, filters: Mapping[str, str]) -> dict[str | None, int]:
    """How many runs each golden case covers, most first; under None, those that none does."""
    sql = f"""
        SELECT case_id, count() AS runs FROM runs WHERE {production(period, filters)}
        GROUP BY case_id ORDER BY runs DESC, case_id"""
    return {row["case_id"]: row["runs"] for row in store.query(sql, **filters)}


def uncovered(store: Store, period: Period, filters: Mapping[str, str], one_in: int) -> list[Row]:
    """A fixed sample of conversations with runs that match no case, and their first turns."""
    return store.query(
        f"""
        SELECT count() AS runs, arraySlice(
            arraySort(groupArray(1000)((time, run_id, ifNull(input, '')))), 1, 10
        ) AS turns
        FROM run_texts
        WHERE {production(period, filters)} AND case_id IS NULL
            AND cityHash64(ifNull(session_id, run_id)) % {one_in:d} = 0
        GROUP BY service, ifNull(session_id, run_id) ORDER BY max(time) DESC
        """,
        **filters,
    )


def _edge(store: Store, period: Period, order: str) -> int | None:
    # A run's time never changes, so the table needs no FINAL and is read from one end.
    rows = store.query(
        f"""
        SELECT toUnixTimestamp64Nano(time) AS time_ns FROM run_rows
        WHERE {production(period, {})} ORDER BY time {order} LIMIT 1
        """
    )
    return rows[0]["time_ns"] if rows else None


def _failed_scorers(store: Store, runs: list[Row]) -> dict[str, list[str]]:
    period = Period(runs[-1]["time_ns"], runs[0]["time_ns"] + 1)
    rows = store.query(
        f"""
        SELECT run_id, arraySort(groupArray(name)) AS names FROM scores
        WHERE {period.sql} AND run_id IN {{ids:Array(String)}} AND {FAILED} GROUP BY run_id
        """,
        ids=[run["id"] for run in runs],
    )
    return {row["run_id"]: row["names"] for row in rows}
