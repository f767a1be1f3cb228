"""Keeps the daily rollups of scores, from which long periods are read.

A day is rolled up whole from its deduplicated rows, and is never added to. The view
`rolled_up_days` drops it as soon as one of its scores is stored again, and whoever deletes rows
calls `drop_days_with` first. Only the holder of the lease on schedules calls any of this.
"""

import time
from collections.abc import Collection
from datetime import date

from goldspan_collector.store.client import Store
from goldspan_collector.store.schema.run_tables import (
    ROLLUP_STATES,
    RUNS,
    SCORE_SUMS,
    SCORES,
    SUSPECT_COLUMNS,
    SUSPECT_SCORES,
)
from goldspan_collector.store.table import Table
from goldspan_dashboards.problems import SUSPECT, went_wrong_scores
from goldspan_dashboards.rates import sums_query
from goldspan_dashboards.rollups import SUMMED_BY, listed_days

MIN_SCORES = 20_000  # A day with fewer is read as quickly as its rollups would be.
SLOWEST_INSERT_SECONDS = 600  # A score is visible this long after its `stored_ns` at the latest.
_LOOK_SECONDS = 3600
_ROLLUPS = (SCORE_SUMS, SUSPECT_SCORES)


class DailyRollups:
    def __init__(self, store: Store, first_look_seconds: float) -> None:
        self._store = store
        self._due: list[date] = []
        self._look_at = time.monotonic() + first_look_seconds

    def step(self) -> None:
        """Rolls up one day at most, the latest first, so that an erasure never waits for many."""
        if self._due:
            roll_up(self._store, self._due.pop())
        elif time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_SECONDS
            self._due = due_days(self._store)


def due_days(store: Store, min_scores: int = MIN_SCORES) -> list[date]:
    """The past days that lack rollups and have gone quiet. Outdated rollups are deleted."""
    _keep(store, *_valid_days(store))
    # A breakdown merges a custom dimension with the built-in one of its name, and the sums do not.
    rows = store.tuples(
        f"""SELECT toDate32(time) AS day FROM score_rows
        WHERE day > '1970-01-01' AND day < toDate32(now('UTC')) AND day NOT IN {listed_days()}
        GROUP BY day
        HAVING count() >= {min_scores:d} AND max(stored_ns) <= {_visible_ns():d}
            AND NOT max(hasAny(mapKeys(dimensions), {list(SUMMED_BY)}))
        ORDER BY day"""
    )
    return [day for (day,) in rows]


def roll_up(store: Store, day: date) -> None:
    days, as_of_ns = _valid_days(store)
    _keep(store, days := days - {day}, as_of_ns)
    during = f"toDate32(time) = '{day}'"
    where, by = f"origin = 'production' AND {during}", {name: name for name in SUMMED_BY}
    by["time"] = "toDateTime(toDate(time), 'UTC')"
    store.insert_select(SCORE_SUMS, sums_query(where, by))
    store.insert_select(SCORE_SUMS, sums_query("true", by, f"({went_wrong_scores(where)})"))
    store.insert_select(
        SUSPECT_SCORES, f"SELECT {SUSPECT_COLUMNS} FROM scores WHERE {during} AND {SUSPECT}"
    )
    _keep(store, days | {day}, as_of_ns)


def drop_days_with(store: Store, table: Table, where: str, **parameters: object) -> None:
    """Deletes the rollups that these rows of a table may have gone into."""
    if table in (RUNS, SCORES):
        days, as_of_ns = _valid_days(store)
        sql = f"SELECT DISTINCT toDate32(time) FROM {table.name} WHERE {where}"
        touched = {day for (day,) in store.tuples(sql, **parameters)} if days else set()
        _keep(store, days - touched, as_of_ns)


def _visible_ns() -> int:
    return time.time_ns() - SLOWEST_INSERT_SECONDS * 10**9


def _valid_days(store: Store) -> tuple[set[date], int]:
    """The days whose rollups hold every score that was stored up to the time that comes second."""
    as_of_ns = _visible_ns()
    return {day for (day,) in store.tuples("SELECT day FROM rolled_up_days")}, as_of_ns


def _keep(store: Store, days: Collection[date], as_of_ns: int) -> None:
    """Lists these days, and then deletes the rollups of all others."""
    ((version,),) = store.tuples("SELECT max(version) FROM rollup_states")
    if days or version:
        state = {"version": version + 1, "as_of_ns": as_of_ns, "days": sorted(days)}
        store.insert(ROLLUP_STATES, [state])
    kept = {f"{day:%Y%m%d}" for day in days}
    for table in _ROLLUPS:
        for (partition,) in store.tuples(f"SELECT DISTINCT _partition_id FROM {table.name}"):
            if partition not in kept:
                store.alter(table, f"DROP PARTITION ID '{partition}'")
