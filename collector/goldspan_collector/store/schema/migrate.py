"""Brings a database from whichever schema version it has to ours.

There is no lock: every statement may run twice, also from two processes at once. A database that
is up to date is only read, so a start needs no rights to change it and disturbs no other process.
"""

import logging
import math
import re
from collections.abc import Collection, Sequence
from hashlib import blake2b
from itertools import pairwise

from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.schema.tables import SCHEMA_VERSION, TABLES
from goldspan_collector.store.schema.trace_tables import RUN_LOCATIONS
from goldspan_collector.store.schema.views import VIEWS
from goldspan_collector.store.table import LOCAL, Table
from goldspan_traces import InputError

logger = logging.getLogger(__name__)

_VERSIONS = Table(
    name="schema_versions",
    columns="""version UInt32, applied DateTime('UTC') DEFAULT now(),
        cluster String, shards UInt32 DEFAULT 1""",
    order_by="version",
)
_TRIES = 5
_LOST_A_RACE = "ALREADY_EXISTS|UNKNOWN_TABLE|TABLE_IS_DROPPED|CANNOT_ASSIGN_ALTER|ATOMIC_RENAME"


def migrate(store: Store, runs_in_a_step: int = 100_000) -> None:
    layout = store.layout
    found = store.query(
        "SELECT name, engine, comment FROM system.tables WHERE database = currentDatabase()"
    )
    engines = {row["name"]: row["engine"] for row in found}
    if _VERSIONS.name not in engines:
        _run(store, _VERSIONS.create(layout))
    elif layout.cluster and engines[_VERSIONS.name] != "Distributed":
        raise InputError(
            f"The database {layout.database} was made without a cluster. "
            "Give another name, and fill it with `goldspan store copy`."
        )
    current = _version(store)
    refuse_newer(current, "the database")
    if current < SCHEMA_VERSION:
        _upgrade(store, current, existing=engines, runs_in_a_step=runs_in_a_step)
        mark = {"version": SCHEMA_VERSION, "cluster": layout.cluster or "", "shards": layout.shards}
        store.insert(_VERSIONS, [mark])

    comments = {row["name"]: row["comment"] for row in found}
    names = [table.name for table in TABLES]
    for view in VIEWS:
        # With the version, since `SELECT *` keeps the columns that there were at its creation.
        digest = blake2b(f"{SCHEMA_VERSION} {view.query}".encode(), digest_size=8).hexdigest()
        if comments.get(view.name) != digest:
            _run(store, view.create(layout, names, digest))


def refuse_newer(version: int, what: str) -> None:
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{what} has schema version {version}, and this goldspan knows up to {SCHEMA_VERSION}. "
            "Upgrade goldspan."
        )


def _upgrade(store: Store, current: int, existing: Collection[str], runs_in_a_step: int) -> None:
    if current:
        logger.info(
            "Upgrading the store from schema %d to %d. If this is stopped, the next start "
            "finishes it.",
            current,
            SCHEMA_VERSION,
        )
    for table in TABLES:
        _run(store, table.create(store.layout))
        if table.name in existing or table.name + LOCAL in existing:
            _run(store, table.upgrade(store.layout))
    if current == 1:
        _locate_runs(store, runs_in_a_step)
    if current:
        logger.info("The store is upgraded to schema %d.", SCHEMA_VERSION)


def _locate_runs(store: Store, runs_in_a_step: int) -> None:
    """In schema 1 each run was a whole trace. It keeps the trace id as its id."""
    ((total,),) = store.tuples("SELECT count() FROM traces FINAL WHERE time IS NOT NULL")
    steps = math.ceil(total / runs_in_a_step)
    # Trace ids are random hex, so equal ranges of them hold about equal numbers of runs.
    bounds = [*(f"{step * 16**6 // steps:06x}" for step in range(steps)), "g"]
    for step, (low, high) in enumerate(pairwise(bounds), start=1):
        sql = f"""
            SELECT trace_id, assumeNotNull(t.time) AS time, arrived, written, true AS has_agent,
                toUInt64(toUnixTimestamp64Nano(time)) AS start_ns, start_ns AS end_ns,
                CAST(t.minutes, 'Array(UInt32)') AS minutes
            FROM traces AS t FINAL
            WHERE t.time IS NOT NULL AND trace_id >= '{low}' AND trace_id < '{high}'
        """
        if pieces := list(store.read_native(sql)):
            store.insert_native(RUN_LOCATIONS.name, pieces)
        logger.info("Upgrading the store: %d%% of %s runs.", 100 * step // steps, f"{total:,}")


def _version(store: Store) -> int:
    layout = store.layout
    marks = store.query("SELECT * FROM schema_versions ORDER BY version DESC LIMIT 1")
    if not marks:
        return 0
    if marks[0]["version"] <= SCHEMA_VERSION:
        cluster, shards = marks[0]["cluster"], marks[0]["shards"]
        if cluster != (layout.cluster or ""):
            raise InputError(f"The database is on a cluster. End the DSN with ?cluster={cluster}.")
        if shards != layout.shards:
            raise InputError(
                f"The database was made for {shards} ClickHouse shards, and the cluster now has "
                f"{layout.shards}, so new rows of a trace would go to a different shard than its "
                "old rows. Keep the old shards as a cluster of that name, and use `goldspan store "
                "copy` to fill a database on the new cluster."
            )
    return int(marks[0]["version"])


def _run(store: Store, statements: Sequence[str]) -> None:
    for statement in statements:
        for tries in range(1, _TRIES + 1):
            try:
                store.execute(statement)
                break
            except StoreError as error:
                if tries == _TRIES or not re.search(_LOST_A_RACE, str(error)):
                    raise
