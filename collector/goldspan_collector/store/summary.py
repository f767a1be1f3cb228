"""Totals and rates of production runs over a period."""

from collections.abc import Mapping

from goldspan_collector.store.client import Row, Store
from goldspan_collector.times import Period
from goldspan_dashboards.rates import rate_query

TOOL_FAILED = "if(empty(tools.error), NULL, has(tools.error, true))"  # Of runs that use tools.


def totals(store: Store, period: Period, filters: Mapping[str, str]) -> Row:
    (row,) = store.query(
        f"""
        SELECT count() AS runs, countIf(error) AS errors, sum(r.llm_calls) AS llm_calls,
            sum(r.input_tokens) AS input_tokens, sum(r.output_tokens) AS output_tokens,
            sum(r.cache_read_tokens) AS cache_read_tokens,
            sum(r.cost_usd) AS cost_usd, sum(r.unpriced_calls) AS unpriced_calls
        FROM runs AS r WHERE {production(period, filters)}
        """,
        **filters,
    )
    return row


def rates(store: Store, period: Period, filters: Mapping[str, str]) -> dict[str, Row]:
    rows = store.query(rate_query(production(period, filters)), **filters)
    return {row.pop("name"): row for row in sorted(rows, key=lambda row: row["name"])}


def production(period: Period, filters: Mapping[str, str]) -> str:
    """`filters` has our own column names as keys; its values are bound as parameters."""
    equal = [f"{column} = {{{column}:String}}" for column in filters]
    return " AND ".join(["origin = 'production'", period.sql, *equal])
