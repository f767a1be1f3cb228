"""Reading stored runs, feedback and labels by run, and deleting them."""

import time
from collections.abc import Collection, Iterable

from goldspan_collector.store.client import Row, Store, in_chunks
from goldspan_collector.store.run_locations import RunLocation
from goldspan_collector.store.schema.run_tables import FEEDBACK, LABELS, RUNS, SCORES
from goldspan_collector.store.table import Table

_BY_KEY = """
    time IN (SELECT fromUnixTimestamp64Nano(arrayJoin({times:Array(Int64)}), 'UTC'))
    AND run_id IN {ids:Array(String)}
"""
_SESSIONS = 120  # To a query: a server takes at most 128 KiB in a parameter.


def find_runs(store: Store, locations: Iterable[RunLocation]) -> dict[str, Row]:
    return {row["run_id"]: row for row in find_rows(store, RUNS, locations)}


def find_feedback(store: Store, locations: Iterable[RunLocation]) -> list[Row]:
    return find_rows(store, FEEDBACK, locations)


def find_labels(store: Store, locations: Iterable[RunLocation]) -> list[Row]:
    return find_rows(store, LABELS, locations, times=("time",), where="true")


def key_of(table: Table, row: Row) -> tuple[object, ...]:
    return tuple(row[column] for column in table.order_by.split(", "))


def deletion(table: Table, row: Row, written: int) -> Row:
    """A row that replaces this one, holds none of its content, and that no view shows."""
    kept = {column: row[column] for column in (*table.order_by.split(", "), "arrived")}
    if table is SCORES:  # It tells the rollups that their day has changed.
        kept["stored_ns"] = time.time_ns()
    return kept | {"written": max(written, row["written"] + 2), "deleted": True}


def turns(store: Store, sessions: Collection[str], since_ns: int, until_ns: int) -> list[Row]:
    """The runs of these conversations, whose ids are given as they are stored."""
    sql = """
        SELECT toUnixTimestamp64Nano(time) AS time_ns, run_id, service, origin, session_id, input
        FROM run_texts
        WHERE session_id IN {sessions:Array(String)}
            AND time >= fromUnixTimestamp64Nano({since:Int64})
            AND time <= fromUnixTimestamp64Nano({until:Int64})
    """
    return [
        row
        for chunk in in_chunks(sessions, _SESSIONS)
        for row in store.query(sql, sessions=chunk, since=max(since_ns, 0), until=until_ns)
    ]


def inputs(store: Store, keys: Iterable[tuple[int, str]]) -> dict[str, str | None]:
    """The inputs of the runs with these times and ids, by id."""
    sql = f"SELECT run_id, input FROM run_texts WHERE {_BY_KEY}"
    return {
        run_id: text
        for chunk in in_chunks(keys)
        for run_id, text in store.tuples(
            sql, times=[k[0] for k in chunk], ids=[k[1] for k in chunk]
        )
    }


def latest_verdicts(store: Store, scorer: str, limit: int) -> list[Row]:
    return store.query(
        """
        SELECT run_id, session_id, passed, probability FROM scores
        WHERE name = {scorer:String} AND status = 'ok' AND origin = 'production'
        ORDER BY time DESC LIMIT {limit:UInt32}
        """,
        scorer=scorer,
        limit=limit,
    )


def find_rows(
    store: Store,
    table: Table,
    locations: Iterable[RunLocation],
    times: tuple[str, ...] = ("time", "arrived"),
    where: str = "NOT deleted",
) -> list[Row]:
    # Times are read exactly, so that a row can be written back under the same key.
    exact = ", ".join(f"toUnixTimestamp64Nano({name}) AS {name}_ns" for name in times)
    # Planning a read through a view of every column takes twice as long as all of this one.
    sql = f"SELECT *, {exact} FROM {table.name} FINAL WHERE {_BY_KEY} AND {where}"
    rows: list[Row] = []
    for chunk in in_chunks(locations):
        ids = [each.run_id for each in chunk]
        rows += store.query(sql, times=[each.time_ns for each in chunk], ids=ids)
    for row in rows:
        row.update({name: row.pop(f"{name}_ns") for name in times})
    return rows
