"""An agent's versions, models or prompt versions, and the totals by which two are compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.filters import usage
from goldspan_collector.store.summary import production
from goldspan_collector.times import Period
from goldspan_dashboards.problems import TOOL_FAILED
from goldspan_dashboards.rates import rate_query
from goldspan_dashboards.sql import FULLY_PRICED
from goldspan_stats.clustered import Floats

# A run's model is the one that gave its answer, so that no run is on both sides.
ComparedBy = Literal["version", "model", "prompt_version"]

# A run for which a figure is NULL is outside it.
SHARES = {
    "error_rate": "error",
    "tool_error_rate": TOOL_FAILED,
    "llm_fallback_rate": "llm_fallback",
}
MEANS = {
    "confidence": "confidence",
    "latency_ms": "latency_ms",
    "llm_calls": "llm_calls",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    # A cost that leaves out some calls would read as a saving.
    "cost_usd": FULLY_PRICED,
}


@dataclass(frozen=True)
class VersionRuns:
    """One side of a comparison: the runs that match, and have this value in the column `by`."""

    period: Period
    filters: Mapping[str, str]
    by: ComparedBy
    value: str

    @property
    def where(self) -> str:
        return f"{production(self.period, self.filters)} AND {self.by} = {{compared:String}}"

    @property
    def parameters(self) -> dict[str, str]:
        return {**self.filters, "compared": self.value}


def versions(store: Store, period: Period, filters: Mapping[str, str], by: ComparedBy) -> list[Row]:
    """Newest first, by their first run."""
    return store.query(
        f"""
        SELECT service, {by}, count() AS runs, toUnixTimestamp64Nano(min(time)) AS first_ns,
            toUnixTimestamp64Nano(max(time)) AS last_ns
        FROM runs WHERE {production(period, filters)} AND {by} IS NOT NULL
        GROUP BY service, {by} ORDER BY first_ns DESC, {by} DESC
        """,
        **filters,
    )


def totals(
    store: Store, side: VersionRuns, figures: Mapping[str, str]
) -> dict[str, tuple[Floats, Floats]]:
    """For each figure (name -> SQL), its sum and its count in each group of conversations."""
    columns = ", ".join(f"ifNull(sum(toFloat64({f})), 0), count({f})" for f in figures.values())
    sql = f"""SELECT {columns} FROM {usage(side.filters)}
        WHERE {side.where} GROUP BY conversation_group"""
    table = np.array(store.tuples(sql, **side.parameters), dtype=np.float64).reshape(
        -1, len(figures), 2
    )
    return {name: (table[:, at, 0], table[:, at, 1]) for at, name in enumerate(figures)}


def latency_quantiles(store: Store, side: VersionRuns, *levels: float) -> list[float]:
    """Empty where no run has a latency."""
    rows = store.tuples(
        f"""
        SELECT quantilesExact({", ".join(map(str, levels))})(assumeNotNull(latency_ms)) FROM runs
        WHERE {side.where} AND latency_ms IS NOT NULL HAVING count() > 0
        """,
        **side.parameters,
    )
    return list(rows[0][0]) if rows else []


def slower_than(latency_ms: float) -> str:
    return f"latency_ms > {latency_ms}"


def rates(store: Store, side: VersionRuns) -> list[Row]:
    """A rate for each version of each scorer."""
    sql = rate_query(side.where, {"scorer_version": "scorer_version"})
    return store.query(sql, **side.parameters)
