"""Reading stored runs and scores by trace."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.records import TraceLocation
from goldspan_collector.store.schema.tables import RUNS, SCORES
from goldspan_collector.store.table import Table

_BY_KEY = """
    time IN (SELECT fromUnixTimestamp64Nano(arrayJoin({times:Array(Int64)}), 'UTC'))
    AND trace_id IN {ids:Array(String)}
"""
# Exact, so that a row can be written back under the same key.
_EXACT_TIMES = (
    "toUnixTimestamp64Nano(time) AS time_ns, toUnixTimestamp64Nano(arrived) AS arrived_ns"
)
_SESSIONS = 120  # To a query: a server takes at most 128 KiB in a parameter.


def find_runs(store: Store, locations: Iterable[TraceLocation]) -> dict[str, Row]:
    return {row["trace_id"]: row for row in _find(store, RUNS, locations)}


def find_scores(store: Store, locations: Iterable[TraceLocation]) -> dict[str, dict[str, Row]]:
    """Rows by trace and scorer, ready to be inserted again."""
    scores: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in _find(store, SCORES, locations):
        scores[row["trace_id"]][row["name"]] = row
    return scores


def turns(store: Store, sessions: Collection[str], since_ns: int, until_ns: int) -> list[Row]:
    """The runs of these conversations, whose ids are given as they are stored."""
    sql = """
        SELECT toUnixTimestamp64Nano(time) AS time_ns, trace_id, service, origin, session_id,
            input, output, tools.name AS tools
        FROM run_texts
        WHERE session_id IN {sessions:Array(String)}
            AND time >= fromUnixTimestamp64Nano({since:Int64})
            AND time <= fromUnixTimestamp64Nano({until:Int64})
    """
    ids, since_ns, rows = list(sessions), max(since_ns, 0), []
    for at in range(0, len(ids), _SESSIONS):
        rows += store.query(sql, sessions=ids[at : at + _SESSIONS], since=since_ns, until=until_ns)
    return rows


def latest_verdicts(store: Store, scorer: str, limit: int) -> list[Row]:
    return store.query(
        """
        SELECT trace_id, session_id, passed, probability FROM scores
        WHERE name = {scorer:String} AND status = 'ok' AND origin = 'production'
        ORDER BY time DESC LIMIT {limit:UInt32}
        """,
        scorer=scorer,
        limit=limit,
    )


def _find(store: Store, table: Table, locations: Iterable[TraceLocation]) -> list[Row]:
    times = {
        location.trace_id: location.time_ns
        for location in locations
        if location.time_ns is not None
    }
    if not times:
        return []
    # Planning a read through a view of every column takes twice as long as all of this one.
    sql = f"SELECT *, {_EXACT_TIMES} FROM {table.name} FINAL WHERE {_BY_KEY}"
    rows = store.query(sql, times=list(times.values()), ids=list(times))
    for row in rows:
        row["time"], row["arrived"] = row.pop("time_ns"), row.pop("arrived_ns")
    return rows
