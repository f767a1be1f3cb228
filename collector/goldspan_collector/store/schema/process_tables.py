"""The heartbeats of the processes that share a store, and views of their shards and backlog."""

from goldspan_collector.store.table import Table, View

# By the store's clock. A process that has been quiet for longer is taken for dead.
LEASE_SECONDS = 15

# `works` and `schedules` are claims: to the shard, and to the monitors, retention and sweeping.
HEARTBEATS = Table(
    name="heartbeat_rows",
    columns=f"""
        process String,
        beat UInt64,
        time DateTime64(3, 'UTC') DEFAULT now64(3),
        started DateTime64(9, 'UTC'),
        role LowCardinality(String),
        shard UInt32,
        shard_count UInt32,
        works Bool,
        schedules Bool,
        stalled Array(String),
        stopped Bool,
        lease_seconds UInt32 DEFAULT {LEASE_SECONDS}
    """,
    version="beat",
    order_by="process",
)

# Work that is due later than this counts as deferred, not as pending.
SOON_SECONDS = 10

PROCESS_TABLES = (HEARTBEATS,)
PROCESS_VIEWS = (
    # A trace waits from its latest span on: one that is still growing is not late.
    View(
        name="backlog",
        query=f"""
            SELECT trace_id, due > now64(9) + {SOON_SECONDS} AS deferred,
                greatest(toFloat64(now64(3)) - toFloat64(max(greatest(arrived, due))), 0)
                    AS waited_seconds
            FROM receipts FINAL WHERE stage != 'done' GROUP BY trace_id, stage, deferred
        """,
    ),
    View(
        name="heartbeats",
        query="""
            SELECT *, greatest(toFloat64(now64(3)) - toFloat64(time), 0) AS quiet_seconds,
                toBool(NOT stopped AND quiet_seconds < lease_seconds) AS live
            FROM heartbeat_rows FINAL
        """,
    ),
    # The shards as the newest worker counts them. Amid a change of that count, workers of other
    # counts cover some, so each remainder of the hash by a common multiple is looked at.
    View(
        name="shards",
        query="""
            SELECT i AS position, concat(toString(i), '/', toString(n)) AS name,
                toBool(arrayAll(hash -> arrayExists(held -> hash % held.2 = held.1, holders),
                    range(i, multiple, n))) AS worked
            FROM (
                SELECT toUInt64(greatest(1, argMaxIf(
                        shard_count, (live, if(live, started, time)), role != 'receiver'))) AS n,
                    groupArrayIf((shard, shard_count),
                        live AND works AND NOT hasAny(stalled, ['worker', 'judge'])) AS holders,
                    arrayFold((so_far, held) -> least(lcm(so_far, held.2), 1000000), holders, n)
                        AS multiple
                FROM heartbeats HAVING count() > 0
            ) ARRAY JOIN range(n) AS i
        """,
    ),
)
