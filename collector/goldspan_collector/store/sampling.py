"""Earlier verdicts for the sampler, the evaluator's own spend, and traffic sampled upstream."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.filters import usage
from goldspan_collector.store.queue import Shard
from goldspan_collector.store.schema.tables import SPEND
from goldspan_collector.store.summary import production
from goldspan_collector.times import Period
from goldspan_stats.drift.traffic import Floats, numbered
from goldspan_traces.run_ids import trace_id_of

_VERDICTS = 3000
_LOOK_BACK_SECONDS = (3600, 86_400, 14 * 86_400)


@dataclass(frozen=True)
class Spend:
    calls: int
    cost_usd: float


def verdicts(store: Store, name: str, version: str, around_ns: int) -> dict[str | None, Floats]:
    """A scorer's latest rows of (guide's value, failed), by service and, under None, of all."""
    for seconds in _LOOK_BACK_SECONDS:  # Busy services never need the long scan.
        columns = store.columns(
            f"""
            SELECT ifNull(service, ''), assumeNotNull(guide_value), ifNull(NOT passed, 0)
            FROM scores
            WHERE time >= toDateTime64({{since:UInt32}}, 9, 'UTC') AND origin = 'production'
                AND name = {{name:String}} AND scorer_version = {{version:String}}
                AND status = 'ok' AND guide_value IS NOT NULL
            ORDER BY time DESC LIMIT {_VERDICTS} BY 1
            """,
            since=min(max(around_ns // 10**9 - seconds, 0), 2**32 - 1),
            name=name,
            version=version,
        )
        services, *figures = columns or ([], [], [])
        if set(Counter(services).values()) == {_VERDICTS}:
            break
    rows = np.array(figures, np.float64).T
    codes, names = numbered(services)
    return {None: rows[:_VERDICTS]} | {each: rows[codes == at] for at, each in enumerate(names)}


def mean_chance(store: Store, period: Period, names: Sequence[str]) -> float:
    """The mean probability of being drawn, for the scorer with the lowest; 0 without runs."""
    rows = store.tuples(
        f"""
        SELECT avg(probability) FROM scores
        WHERE {period.sql} AND name IN {{names:Array(String)}} AND sampling_reason IS NOT NULL
        GROUP BY name
        """,
        names=names,
    )
    return float(min((chance for (chance,) in rows), default=0))


def add_spend(
    store: Store, time_ns: int, name: str, run_id: str, costs_usd: Sequence[float]
) -> None:
    """Stores one row for each call. A call to a local model costs 0."""
    row = {"trace_id": trace_id_of(run_id), "name": name}
    timed = enumerate(costs_usd, time_ns)
    store.insert(SPEND, [row | {"time": time, "cost_usd": cost} for time, cost in timed])


def spend(
    store: Store, period: Period, shard: Shard, *, local: bool | None = None
) -> dict[str, Spend]:
    """What each scorer has cost, by when its calls were made. `local` picks one kind of model."""
    kind = {None: "true", True: "cost_usd = 0", False: "cost_usd > 0"}[local]
    rows = store.tuples(
        f"""
        SELECT name, count(), sum(cost_usd) FROM spend
        WHERE {period.sql} AND {shard.sql} AND {kind}
        GROUP BY name
        """
    )
    return {name: Spend(calls, cost_usd) for name, calls, cost_usd in rows}


def traffic(store: Store, period: Period, filters: Mapping[str, str]) -> Row:
    """Volume and cost before any upstream sampling. `estimated` says whether there was some."""
    (row,) = store.query(
        f"""
        SELECT count() AS runs_received, countIf(upstream_rate < 1) > 0 AS estimated,
            sum(1 / upstream_rate) AS runs, sum(r.cost_usd / upstream_rate) AS cost_usd,
            sum(r.input_tokens / upstream_rate) AS input_tokens,
            sum(r.output_tokens / upstream_rate) AS output_tokens
        FROM {usage(filters)} AS r WHERE {production(period, filters)}
        """,
        **filters,
    )
    return row | {"estimated": bool(row["estimated"])}
