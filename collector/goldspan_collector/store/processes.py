"""Heartbeats: which processes there are, what each claims, and which shards nobody works."""

from dataclasses import asdict, dataclass

from goldspan_collector.store.client import Store
from goldspan_collector.store.schema.process_tables import HEARTBEATS, LEASE_SECONDS


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    process: str
    started: int
    role: str
    shard: int
    shard_count: int
    beat: int = 0
    works: bool = False
    schedules: bool = False
    stalled: tuple[str, ...] = ()  # The names of loops.
    stopped: bool = False
    lease_seconds: int = LEASE_SECONDS


def write(store: Store, heartbeat: Heartbeat) -> None:
    store.insert(HEARTBEATS, [asdict(heartbeat)])


def others(store: Store, process: str) -> list[Heartbeat]:
    """The live processes besides this one."""
    rows = store.query(
        """
        SELECT process, toUnixTimestamp64Nano(h.started) AS started, role, shard, shard_count,
            works, schedules
        FROM heartbeats AS h WHERE live AND process != {process:String}
        """,
        process=process,
    )
    return [Heartbeat(**row) for row in rows]


def unworked_shards(store: Store) -> list[str]:
    """Such as ["1/2"]. Their traces are kept, and wait."""
    rows = store.query("SELECT name FROM shards WHERE NOT worked ORDER BY position")
    return [row["name"] for row in rows]
