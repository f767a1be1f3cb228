"""Brings a database from whichever schema version it has to ours."""

from collections.abc import Sequence

from goldspan_collector.store.client import Store
from goldspan_collector.store.schema import MIGRATIONS, VIEWS
from goldspan_collector.store.table import Table
from goldspan_traces import InputError

_VERSIONS = Table(
    name="schema_versions",
    columns="version UInt32, applied DateTime('UTC') DEFAULT now()",
    order_by="version",
)


def migrate(store: Store, migrations: Sequence[Sequence[Table | str]] = MIGRATIONS) -> None:
    store.execute(_VERSIONS.create())
    current = store.query("SELECT max(version) AS latest FROM schema_versions")[0]["latest"]
    refuse_newer(current, "the database", len(migrations))
    for version, steps in enumerate(migrations[current:], start=current + 1):
        for step in steps:
            store.execute(step if isinstance(step, str) else step.create())
        store.insert(_VERSIONS, [{"version": version}])
    for view in VIEWS:
        store.execute(view.create())


def refuse_newer(version: int, what: str, ours: int = len(MIGRATIONS)) -> None:
    if version > ours:
        raise InputError(
            f"{what} has schema version {version}, and this goldspan knows up to {ours}; "
            "upgrade goldspan"
        )
