"""Finding a person's runs, and taking runs or whole traces out of every table.

ClickHouse keeps the text of each mutation in a file, so a mutation names rows only by hash.
"""

import functools
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from goldspan_collector.store import rollups
from goldspan_collector.store.client import Row, Store, StoreError, in_chunks
from goldspan_collector.store.retention import wiped
from goldspan_collector.store.schema.failure_tables import FAILURE_NAMES
from goldspan_collector.store.schema.monitor_tables import ALERTS
from goldspan_collector.store.schema.tables import ERASURES, EVALUATIONS, SPEND, TABLES
from goldspan_collector.store.schema.trace_tables import BRANCHES, RECEIPTS, RECORDS, TRACES
from goldspan_collector.store.table import Table
from goldspan_traces import run_ids
from goldspan_traces.otlp.record import Record

# Its rows are to go; they are gone, but not their old files; all is gone, and must stay so.
Stage = Literal["rows", "files", "watching"]

# So that a new table is not forgotten. Those that hold a trace id elsewhere are in `remove`.
_BY_TRACE = [
    table
    for table in TABLES
    if re.search(r"\btrace_id\b", table.columns) and table not in (ERASURES, SPEND)
]
_BY_RUN = [table for table in _BY_TRACE if re.search(r"\brun_id\b", table.columns)]
_LISTED = "(SELECT trace_id FROM erasures WHERE part = 0)"
_IN_PART = "SELECT trace_id FROM erasures WHERE part != 0"
_RUNS_LISTED = "(SELECT arrayJoin(run_ids) FROM erasures WHERE part != 0)"
_RUN_LISTED = f"run_id GLOBAL IN {_RUNS_LISTED}"
_RECORDS_LISTED = "(SELECT trace_id, arrayJoin(record_ids) FROM erasures)"
_JUDGE_RECEIPTS = "(SELECT trace_id, concat(root_id, '-', trace_id) AS run_id FROM receipts)"
# By default a server keeps a replaced part for 8 minutes, and looks for such parts every 5.
_OLD_FILES_SECONDS = 15 * 60
_EVERY_ROW = "SETTINGS apply_deleted_mask = 0"
_HASHES = "{hashes:Array(UInt64)}"
_PIECES = """splitByChar('"', findings)"""
_IN_FINDINGS = f"""(SELECT _partition_id AS partition, arrayJoin({_PIECES}) AS run_id,
    right(run_id, 32) AS trace_id FROM alert_rows)"""


@dataclass(frozen=True, kw_only=True)
class Extent:
    """What is to be erased of one trace."""

    trace_id: str
    is_whole: bool = True
    run_ids: Sequence[str] = ()
    record_ids: Sequence[str] = ()  # Left out for a whole trace.
    awaited_ids: Sequence[str] = ()  # A late span that is one of these, or below one, goes too.


@dataclass(frozen=True, kw_only=True)
class Entry(Extent):
    part: int  # 0 for a whole trace; else the time of the request, in nanoseconds.
    step: int
    stage: Stage
    since: int  # When it came to this stage, by the store's clock.
    age_seconds: int


def runs_with(store: Store, column: str, values: Collection[str]) -> list[Row]:
    """Runs that have, or once had, one of these run, trace, session or user ids."""
    # Scores are written first, so they may be all there is of a run.
    return [
        row
        for table in ("run_rows", "score_rows")
        for chunk in in_chunks(values, 100)
        for row in store.query(
            f"""SELECT DISTINCT trace_id, run_id, service, session_id, user_id FROM {table}
            WHERE {column} IN {{values:Array(String)}} AND NOT deleted {_EVERY_ROW}""",
            values=chunk,
        )
    ]


def stored(store: Store, trace_ids: Collection[str]) -> set[str]:
    """Those of the traces that have arrived, whether or not they have settled."""
    return {
        trace_id
        for table in ("receipts", TRACES.name, "records")
        for chunk in in_chunks(trace_ids)
        for (trace_id,) in store.tuples(
            f"""SELECT DISTINCT trace_id FROM {table}
            WHERE trace_id IN {{ids:Array(String)}} {_EVERY_ROW}""",
            ids=chunk,
        )
    }


def minutes_of(store: Store, trace_ids: Collection[str]) -> dict[str, list[int]]:
    """When the records of each trace arrived, whether or not a worker has seen them."""
    sql = """SELECT trace_id, groupUniqArray(toUInt32(minute)) FROM records
        WHERE trace_id IN {ids:Array(String)} GROUP BY trace_id"""
    rows = (row for chunk in in_chunks(trace_ids) for row in store.tuples(sql, ids=chunk))
    return {key: [] for key in trace_ids} | dict(map(tuple, rows))


def records_holding(store: Store, needles: Collection[bytes]) -> Iterator[Record]:
    """Searches all content, an hour at a time, so that no query is long and no answer large."""
    sql = "SELECT DISTINCT toUInt32(toStartOfHour(minute)) FROM records WHERE notEmpty(payload)"
    wanted = "arrayMap(text -> unhex(text), {needles:Array(String)})"
    for (hour,) in store.tuples(sql):
        for chunk in in_chunks([needle.hex() for needle in needles], 50):
            rows = store.tuples(
                f"""
                SELECT trace_id, id, signal, time_ns, resource, scope, payload FROM records
                WHERE minute >= toDateTime({hour:d}) AND minute < toDateTime({hour + 3600:d})
                    AND (multiSearchAny(payload, {wanted}) OR multiSearchAny(resource, {wanted}))
                {_EVERY_ROW}
                """,
                needles=chunk,
            )
            yield from map(Record._make, rows)


def add(store: Store, extents: Iterable[Extent], step: int) -> None:
    """Once this returns, they will be erased, whichever process dies."""
    rows = [_row(each, 0 if each.is_whole else step, step, "rows") for each in extents]
    store.insert(ERASURES, rows)


def move(store: Store, entries: Sequence[Entry], stage: Stage) -> list[Entry]:
    store.insert(ERASURES, [_row(each, each.part, each.step + 1, stage) for each in entries])
    return listed(store)


def _row(extent: Extent, part: int, step: int, stage: Stage) -> Row:
    names = ("trace_id", "run_ids", "record_ids", "awaited_ids")
    return {"part": part, "step": step, "stage": stage} | {n: getattr(extent, n) for n in names}


def listed(store: Store) -> list[Entry]:
    if not store.poll([ERASURES], "SELECT 1 FROM erasures LIMIT 1"):
        return []
    sql = """SELECT * EXCEPT since, toBool(part = 0) AS is_whole, toUInt32(e.since) AS since,
        toInt64(now() - e.since) AS age_seconds FROM erasures AS e FINAL"""
    return [Entry(**row) for row in store.query(sql)]


def is_listed(store: Store, run_id: str) -> bool:
    sql = """SELECT 1 FROM erasures
        WHERE trace_id = right({id:String}, 32) AND (part = 0 OR has(run_ids, {id:String}))"""
    return bool(store.tuples(sql, id=run_id))


def by_stage(store: Store) -> dict[Stage, int]:
    sql = "SELECT stage, count() AS traces FROM erasures FINAL GROUP BY stage"
    return {row["stage"]: row["traces"] for row in store.query(sql)}


def written_again(store: Store) -> set[str]:
    """A cheap look: what stores a trace's spans, run or verdict leaves a receipt after them."""
    whole = ("receipts", TRACES.name, "label_rows", _IN_FINDINGS)
    in_part = (_JUDGE_RECEIPTS, "run_locations", "label_rows", _IN_FINDINGS)
    places = [f"{source} WHERE trace_id GLOBAL IN {_LISTED}" for source in whole]
    places += [f"{s} WHERE trace_id GLOBAL IN ({_IN_PART}) AND {_RUN_LISTED}" for s in in_part]
    return {key for at in places for (key,) in store.tuples(f"SELECT DISTINCT trace_id FROM {at}")}


def remove(store: Store) -> bool:
    """Rewrites every part that holds a listed trace or run. Says whether there was one."""
    listed_here = f"trace_id GLOBAL IN {_LISTED}"
    # Receipts first: work that is stored after that leaves a new one, and is noticed.
    tables = sorted(_BY_TRACE, key=lambda table: table.name != "receipts")
    found = [_delete(store, table, "trace_id", listed_here) for table in tables]
    found += _remove_runs(store) if store.tuples(f"{_IN_PART} LIMIT 1") else ()
    found += _unlink_spend(store, listed_here), _blank_examples(store), _blank_evaluations(store)
    quoting = f"""id GLOBAL IN (SELECT id FROM {FAILURE_NAMES.name} ARRAY JOIN sources AS run_id
        WHERE right(run_id, 32) GLOBAL IN {_LISTED} OR {_RUN_LISTED})"""
    return _delete(store, FAILURE_NAMES, "id, written", quoting) or any(found)


def _remove_runs(store: Store) -> list[bool]:
    here = f"trace_id GLOBAL IN ({_IN_PART})"
    # Receipts that wait for the judge of such a run, or for the root span of such records.
    void = f"""{here} AND (concat(root_id, '-', trace_id) GLOBAL IN {_RUNS_LISTED} OR (
        record_ids != '' AND arrayAll(key -> (trace_id, key) GLOBAL IN {_RECORDS_LISTED},
            extractAll(record_ids, '.{{16}}'))))"""
    found = [_delete(store, RECEIPTS, "trace_id, id", void)]
    found += [_delete(store, table, "run_id", f"{here} AND {_RUN_LISTED}") for table in _BY_RUN]
    for table, record_id in ((RECORDS, "lower(hex(id))"), (BRANCHES, "id")):
        where = f"{here} AND (trace_id, {record_id}) GLOBAL IN {_RECORDS_LISTED}"
        found.append(_delete(store, table, "trace_id, id", where))
    # With its last record goes all that names a trace, except work that has yet to be looked at.
    emptied = f"{here} AND trace_id GLOBAL NOT IN (SELECT trace_id FROM records WHERE {here})"
    return [
        *found,
        _delete(store, RECEIPTS, "trace_id, id", f"{emptied} AND stage != 'received'"),
        _delete(store, TRACES, "trace_id, written", emptied),
        _unlink_spend(store, emptied),
    ]


def forget(store: Store, entries: Sequence[Entry]) -> None:
    """Erases the entries themselves, but no later request for the same trace."""
    for chunk in in_chunks(entries):
        where = "concat(trace_id, toString(part)) IN {ids:Array(String)} AND step <= {step:UInt64}"
        ids, step = [f"{e.trace_id}{e.part}" for e in chunk], max(each.step for each in chunk)
        _delete(store, ERASURES, "trace_id, part, step", where, ids=ids, step=step)
    _hurry_cleanup(store, ERASURES.name)


def old_files_remain(store: Store, replaced_by: int) -> bool:
    """Whether a part that had been replaced by then is still on a disk."""
    rows = _if_granted(
        store,
        f"""
        SELECT DISTINCT table, _state FROM {_system(store, "parts")}
        WHERE database = {{database:String}} AND _state IN ('Outdated', 'Deleting')
            AND remove_time <= toDateTime({replaced_by:d})
        """,
    )
    if rows is None:
        ((now,),) = store.tuples("SELECT toUnixTimestamp(now())")
        return bool(now < replaced_by + _OLD_FILES_SECONDS)
    for table in {table for table, _ in rows}:
        _hurry_cleanup(store, table)
    return bool(rows)


def detached_parts(store: Store) -> list[str]:
    """Folders that ClickHouse or a person has set aside. No statement can read or change them."""
    parts = _system(store, "detached_parts")
    rows = _if_granted(store, f"SELECT path FROM {parts} WHERE database = {{database:String}}")
    return sorted({path for (path,) in rows or ()})


def _if_granted(store: Store, sql: str) -> Sequence[Sequence[str]] | None:
    """The rows of a system table, or None for a user who has only its own database."""
    try:
        return store.tuples(sql, database=store.layout.database)
    except StoreError as error:
        if "ACCESS_DENIED" not in str(error):
            raise
    _warn_of_grants()
    return None


@functools.cache
def _warn_of_grants() -> None:
    logging.getLogger(__name__).warning(
        "The database user may not read system.parts or system.detached_parts. Erasure removes the "
        "rows, but can only wait for their old files to go, and cannot list detached parts. "
        "Grant SELECT on both tables."
    )


def _delete(store: Store, table: Table, key: str, where: str, **parameters: object) -> bool:
    sql = f"SELECT DISTINCT _partition_id, sipHash64({key}) FROM {table.name} WHERE {where}"
    rows = store.tuples(f"{sql} {_EVERY_ROW}", **parameters)
    if rows:
        rollups.drop_days_with(store, table, where, **parameters)
    _mutate(store, table, rows, "DELETE", f"sipHash64({key}) IN {_HASHES}")
    # Rows that someone hid with DELETE FROM are passed over by a mutation, and still there.
    for partition in {row[0] for row in rows and store.tuples(f"{sql} {_EVERY_ROW}", **parameters)}:
        store.alter(table, f"APPLY DELETED MASK IN PARTITION ID '{partition}'")
    return bool(rows)


def _unlink_spend(store: Store, where: str) -> bool:
    """What was paid stays paid, under a key that is no trace's."""
    key = "sipHash64(trace_id, time, name)"
    rows = store.query(
        f"""
        SELECT _partition_id AS partition, {key} AS hash, toUnixTimestamp64Nano(time) AS time_ns,
            name, cost_usd
        FROM spend_rows WHERE {where}
        """
    )
    store.insert(SPEND, [_unlinked(row) for row in rows])
    copied = [(row["partition"], row["hash"]) for row in rows]
    _mutate(store, SPEND, copied, "DELETE", f"{key} IN {_HASHES}")
    return bool(rows)


def _unlinked(row: Mapping[str, object]) -> Row:
    key = {"time": row["time_ns"], "trace_id": f"erased-{row['hash']}", "name": row["name"]}
    return key | {"cost_usd": row["cost_usd"]}


def _blank_examples(store: Store) -> bool:
    rows = store.tuples(
        f"""SELECT DISTINCT partition, sipHash64(run_id) FROM {_IN_FINDINGS}
        WHERE trace_id GLOBAL IN {_LISTED} OR {_RUN_LISTED}"""
    )
    erased = f"has({_HASHES}, sipHash64(piece))"
    update = f"""UPDATE examples = arrayFilter(piece -> NOT {erased}, examples),
        findings = arrayStringConcat(arrayMap(piece -> if({erased}, '', piece), {_PIECES}), '"')"""
    _mutate(store, ALERTS, rows, update, "true")
    return bool(rows)


def _blank_evaluations(store: Store) -> bool:
    """Those that replayed a run, or ran a case that `goldspan promote` made of it."""
    rows = store.tuples(
        f"""
        SELECT DISTINCT _partition_id, sipHash64(id) FROM evaluation_rows
        ARRAY JOIN extractAll(ifNull(document, ''), {{ids:String}}) AS named
        WHERE right(named, 32) GLOBAL IN {_LISTED} OR named GLOBAL IN (
            SELECT arrayJoin([key, 'trace-' || left(key, 8)]) FROM erasures
            ARRAY JOIN if(part = 0, arrayPushBack(run_ids, trace_id), run_ids) AS key)
        """,
        ids=f"{run_ids.PATTERN}|trace-[0-9a-f]{{8}}",
    )
    update = f"UPDATE document = {wiped('document')}"
    _mutate(store, EVALUATIONS, rows, update, f"sipHash64(id) IN {_HASHES}")
    return bool(rows)


def _mutate(
    store: Store, table: Table, rows: Sequence[Sequence[object]], action: str, where: str
) -> None:
    """`rows` are pairs of a partition and a hash."""
    for partition in sorted({str(row[0]) for row in rows}):
        for hashes in in_chunks([row[1] for row in rows if row[0] == partition]):
            statement = f"{action} IN PARTITION ID '{partition}' WHERE {where}"
            store.alter(table, statement, hashes=hashes)


def _hurry_cleanup(store: Store, table: str) -> None:
    """Left alone, an idle table looks for old files only every five minutes."""
    with suppress(StoreError):  # A server's user may lack the right.
        store.execute(f"SYSTEM START CLEANUP `{table}`")


def _system(store: Store, table: str) -> str:
    cluster = store.layout.cluster
    # A virtual column does not pass through a cluster's table function by itself.
    rows = "view(SELECT *, _state FROM system.parts)" if table == "parts" else f"system.{table}"
    return f"clusterAllReplicas('{cluster}', {rows})" if cluster else f"system.{table}"
