"""What expires in each table. Times here are Unix seconds, by our own clock.

Content is blanked where it stands, so that no figure moves. That rewrites only the columns that
hold it, in the partitions that still have some. Figures go by whole partitions.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from goldspan_collector.store import rollups
from goldspan_collector.store.client import Store, in_chunks
from goldspan_collector.store.schema import (
    failure_tables,
    monitor_tables,
    process_tables,
    run_tables,
    tables,
    trace_tables,
)
from goldspan_collector.store.schema.monitor_tables import WRITTEN_AT
from goldspan_collector.store.table import Table
from goldspan_collector.times import Period
from goldspan_traces.otlp.record import Record

_TOPIC_WORDS = """, about: [^"]*"""  # The end of a finding's detail: words that users wrote.


@dataclass(frozen=True)
class Lifetime:
    table: Table
    clock: str  # When a row arrived.
    # For each column with content, what stands in its place afterwards.
    content: Mapping[str, str] = field(default_factory=dict)
    has_content: str = ""


def wiped(column: str) -> str:
    """A plain NULL would only be a mark, with the text still stored under it."""
    return f"nullIf(left({column}, 0), '')"


def _texts(table: Table, clock: str) -> Lifetime:
    held = " OR ".join(f"{column} IS NOT NULL" for column in table.content)
    return Lifetime(table, clock, {column: wiped(column) for column in table.content}, held)


# Runs go first and their spans last, so that no run is left without its scores or its location.
LIFETIMES = (
    _texts(run_tables.RUNS, "arrived"),
    _texts(run_tables.SCORES, "arrived"),
    _texts(run_tables.FEEDBACK, "arrived"),
    _texts(run_tables.LABELS, WRITTEN_AT),
    _texts(tables.EVALUATIONS, "arrived"),
    _texts(failure_tables.FAILURE_NAMES, "oldest_source"),
    Lifetime(trace_tables.RUN_LOCATIONS, "arrived"),
    Lifetime(trace_tables.TRACES, "arrived"),
    Lifetime(trace_tables.BRANCHES, "toDateTime(minute, 'UTC')"),
    Lifetime(
        trace_tables.RECORDS,
        "minute",
        dict.fromkeys(("resource", "scope", "payload"), "''"),
        "notEmpty(payload)",
    ),
    Lifetime(tables.SPEND, "time"),
    Lifetime(tables.INGEST, "time"),
    Lifetime(tables.EXPORTED, "sent"),
    Lifetime(tables.ENDED_SESSIONS, "expires"),
    Lifetime(monitor_tables.READINGS, WRITTEN_AT),
    Lifetime(monitor_tables.STREAMS, "arrived"),
    Lifetime(process_tables.HEARTBEATS, "time"),
)
# An alert's rows go together, once it is over.
ALERT_LIFETIMES = (
    Lifetime(monitor_tables.DELIVERIES, "tried"),
    Lifetime(
        monitor_tables.ALERTS,
        "opened",
        {"findings": f"replaceRegexpAll(findings, '{_TOPIC_WORDS}', '')"},
        f"match(findings, '{_TOPIC_WORDS}')",
    ),
    Lifetime(monitor_tables.ACCEPTANCES, "accepted"),
)


@dataclass(frozen=True)
class WithContent(Period):
    """A period, less the runs and scores whose content has expired."""

    arrived_since: int = 0

    @property
    def sql(self) -> str:
        # A time before the first Monday of 1970 makes ClickHouse 25.8 skip every partition.
        return f"{super().sql} AND arrived >= toDateTime({max(self.arrived_since, 604_800):d})"


def with_content(store: Store, period: Period) -> WithContent:
    return WithContent(period.since_ns, period.until_ns, content_since(store))


def content_since(store: Store) -> int:
    """The content of all that arrived earlier has expired."""
    (row,) = store.poll([tables.EXPIRIES], "SELECT toUInt32(max(before)) AS since FROM expiries")
    return int(row["since"])


def has_expired(stored: Iterable[Record]) -> bool:
    """Whether any of a trace's distinct records is blank. The others would make a wrong run."""
    return not all(record.payload for record in stored)


def oldest_unread(store: Store) -> int | None:
    """When the oldest spans came that no worker has looked at."""
    sql = "SELECT toUInt32(minOrNull(minute)) AS at FROM receipts FINAL WHERE stage = 'received'"
    oldest: int | None = store.query(sql)[0]["at"]
    return oldest


def expire_content(store: Store, before: int) -> None:
    store.insert(tables.EXPIRIES, [{"name": "content", "before": before}])
    for each in (*LIFETIMES, *ALERT_LIFETIMES):
        if each.content:
            due = f"{_older(each, before)} AND ({each.has_content})"
            blanks = ", ".join(f"{column} = {blank}" for column, blank in each.content.items())
            for partition in _partitions(store, each.table, due):
                store.alter(
                    each.table, f"UPDATE {blanks} IN PARTITION ID '{partition}' WHERE {due}"
                )


def expire_figures(store: Store, monday: int) -> None:
    """Deletes all that arrived before the start of a week, where partitions end."""
    for each in LIFETIMES:
        due = _older(each, monday)
        for partition in _partitions(store, each.table, due):
            whole = partition != "all"
            rollups.drop_days_with(store, each.table, f"_partition_id = '{partition}'")
            store.alter(
                each.table, f"DROP PARTITION ID '{partition}'" if whole else f"DELETE WHERE {due}"
            )
    live = store.tuples(
        f"""SELECT id FROM alert_states
        WHERE resolved IS NULL OR greatest(resolved, opened) >= toDateTime({monday:d})"""
    )
    for each in ALERT_LIFETIMES:
        old = store.tuples(f"SELECT id FROM {each.table.name} WHERE {_older(each, monday)}")
        over = {key for (key,) in old} - {key for (key,) in live}
        for ids in in_chunks(over):
            store.alter(each.table, "DELETE WHERE id IN {ids:Array(String)}", ids=ids)


def _older(lifetime: Lifetime, before: int) -> str:
    return f"{lifetime.clock} < toDateTime({before:d})"


def _partitions(store: Store, table: Table, where: str) -> list[str]:
    rows = store.tuples(f"SELECT DISTINCT _partition_id FROM {table.name} WHERE {where}")
    return sorted(partition for (partition,) in rows)
