"""What the sampler reads and writes: earlier verdicts, and the evaluator's own spend."""

from dataclasses import dataclass

from goldspan_collector.store.client import Store
from goldspan_collector.store.queue import Shard
from goldspan_collector.store.schema import SPEND

_VERDICTS = 3000
_LOOK_BACK_SECONDS = (3600, 86_400, 14 * 86_400)


@dataclass(frozen=True)
class Spend:
    calls: int
    cost_usd: float


def verdicts(
    store: Store, name: str, version: str, service: str | None, around_ns: int
) -> list[tuple[float, bool]]:
    """The latest (guide's value, failed) of a scorer, for one service or, with None, for all."""
    for seconds in _LOOK_BACK_SECONDS:  # A busy service never needs the long scan.
        rows = store.tuples(
            f"""
            SELECT guide_value, NOT passed FROM scores
            WHERE time >= toDateTime64({{since:UInt32}}, 9, 'UTC') AND origin = 'production'
                AND name = {{name:String}} AND scorer_version = {{version:String}}
                AND status = 'ok' AND guide_value IS NOT NULL
                AND ({{all:Bool}} OR ifNull(service, '') = {{service:String}})
            ORDER BY time DESC LIMIT {_VERDICTS}
            """,
            since=min(max(around_ns // 10**9 - seconds, 0), 2**32 - 1),
            name=name,
            version=version,
            all=service is None,
            service=service or "",
        )
        if len(rows) == _VERDICTS:
            break
    return [(value, bool(failed)) for value, failed in rows]


def add_spend(store: Store, time_ns: int, name: str, trace_id: str, cost_usd: float) -> None:
    row = {"time": time_ns, "trace_id": trace_id, "name": name, "cost_usd": cost_usd}
    store.insert(SPEND, [row])


def spend(
    store: Store, since_ns: int, until_ns: int, shard: Shard | None = None
) -> dict[str, Spend]:
    """What each scorer has cost, by when its calls were made."""
    shard = shard or Shard()
    rows = store.tuples(
        """
        SELECT name, count(), sum(cost_usd) FROM spend
        WHERE time >= fromUnixTimestamp64Nano({since:Int64})
            AND time < fromUnixTimestamp64Nano({until:Int64})
            AND cityHash64(trace_id) % {shards:UInt32} = {shard:UInt32}
        GROUP BY name
        """,
        since=since_ns,
        until=until_ns,
        shard=shard.index,
        shards=shard.count,
    )
    return {name: Spend(calls, cost_usd) for name, calls, cost_usd in rows}
