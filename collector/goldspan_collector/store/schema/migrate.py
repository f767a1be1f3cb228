"""Brings a database from whichever schema version it has to ours.

There is no lock: every statement may run twice, also from two processes at once. A database that
is up to date is only read, so a start needs no rights to change it and disturbs no other process.
"""

import re
from collections.abc import Sequence
from hashlib import blake2b

from goldspan_collector.store.client import Store, StoreError
from goldspan_collector.store.layout import StoreLayout
from goldspan_collector.store.schema.tables import MIGRATIONS, VIEWS
from goldspan_collector.store.table import LOCAL, Table
from goldspan_traces import InputError

Migrations = Sequence[Sequence[Table | str]]

_VERSIONS = Table(
    name="schema_versions",
    columns="""version UInt32, applied DateTime('UTC') DEFAULT now(),
        cluster String, shards UInt32 DEFAULT 1""",
    order_by="version",
)
_TRIES = 5
_LOST_A_RACE = "ALREADY_EXISTS|UNKNOWN_TABLE|TABLE_IS_DROPPED|CANNOT_ASSIGN_ALTER|ATOMIC_RENAME"


def migrate(store: Store, migrations: Migrations = MIGRATIONS) -> None:
    layout = store.layout
    found = store.query(
        "SELECT name, engine, comment FROM system.tables WHERE database = currentDatabase()"
    )
    engines = {row["name"]: row["engine"] for row in found}
    if _VERSIONS.name not in engines:
        _run(store, _VERSIONS.create(layout))
    elif layout.cluster and engines[_VERSIONS.name] != "Distributed":
        raise InputError(
            f"the database {layout.database} was made without a cluster; "
            "give another name, and fill it with `goldspan store copy`"
        )
    current = _version(store)
    refuse_newer(current, "the database", len(migrations))
    for version, steps in enumerate(migrations[current:], start=current + 1):
        for step in steps:
            _run(store, _statements(step, layout))
        mark = {"version": version, "cluster": layout.cluster or "", "shards": layout.shards}
        store.insert(_VERSIONS, [mark])

    comments = {row["name"]: row["comment"] for row in found}
    names = [table.name for table in tables(migrations)]
    for view in VIEWS:
        # With the version, since `SELECT *` keeps the columns that there were at its creation.
        digest = blake2b(f"{len(migrations)} {view.query}".encode(), digest_size=8).hexdigest()
        if comments.get(view.name) != digest:
            _run(store, view.create(layout, names, digest))


def tables(migrations: Migrations = MIGRATIONS) -> list[Table]:
    return [step for steps in migrations for step in steps if isinstance(step, Table)]


def refuse_newer(version: int, what: str, ours: int = len(MIGRATIONS)) -> None:
    if version > ours:
        raise InputError(
            f"{what} has schema version {version}, and this goldspan knows up to {ours}; "
            "upgrade goldspan"
        )


def _version(store: Store) -> int:
    layout = store.layout
    marks = store.query("SELECT * FROM schema_versions ORDER BY version DESC LIMIT 1")
    if not marks:
        return 0
    if marks[0]["version"] <= len(MIGRATIONS):
        cluster, shards = marks[0]["cluster"], marks[0]["shards"]
        if cluster != (layout.cluster or ""):
            raise InputError(f"the database is on a cluster; end the DSN with ?cluster={cluster}")
        if shards != layout.shards:
            raise InputError(
                f"the database was made for {shards} ClickHouse shards, and the cluster now has "
                f"{layout.shards}, so new rows of a trace would go to a different shard than its "
                "old rows. Keep the old shards as a cluster of that name, and use `goldspan store "
                "copy` to fill a database on the new cluster"
            )
    return int(marks[0]["version"])


def _statements(step: Table | str, layout: StoreLayout) -> list[str]:
    """A step that alters a table is written as for one server."""
    if isinstance(step, Table):
        return step.create(layout)
    altered = re.fullmatch(r"\s*ALTER TABLE (\w+) (.*)", step, re.DOTALL)
    if not (altered and layout.cluster):
        return [step]
    name, action = altered.groups()
    names = [name + LOCAL, name] if re.match(r"\w+ COLUMN", action) else [name + LOCAL]
    return [f"ALTER TABLE {layout.database}.{each}{layout.on_cluster} {action}" for each in names]


def _run(store: Store, statements: Sequence[str]) -> None:
    for statement in statements:
        for tries in range(1, _TRIES + 1):
            try:
                store.execute(statement)
                break
            except StoreError as error:
                if tries == _TRIES or not re.search(_LOST_A_RACE, str(error)):
                    raise
