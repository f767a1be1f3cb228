"""Totals and rates of production runs over a period."""

from collections.abc import Mapping

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.filters import filter_conditions, usage
from goldspan_collector.times import Period
from goldspan_dashboards.problems import problems_query, went_wrong_query
from goldspan_dashboards.rates import scorer_rates
from goldspan_dashboards.rollups import NO_ROLLUP, SUMMED_BY, Rollup
from goldspan_dashboards.sql import LACKS_USAGE


def totals(store: Store, period: Period, filters: Mapping[str, str]) -> Row:
    (row,) = store.query(
        f"""
        SELECT count() AS runs, countIf(error) AS errors, sum(r.llm_calls) AS llm_calls,
            sum(r.input_tokens) AS input_tokens, sum(r.output_tokens) AS output_tokens,
            sum(r.cache_read_tokens) AS cache_read_tokens,
            sum(r.cost_usd) AS cost_usd, sum(r.unpriced_calls) AS unpriced_calls,
            countIf(truncated) AS truncated_runs, countIf({LACKS_USAGE}) AS incomplete_runs
        FROM {usage(filters)} AS r WHERE {production(period, filters)}
        """,
        **filters,
    )
    return row


def rates(store: Store, period: Period, filters: Mapping[str, str]) -> dict[str, Row]:
    rows = store.query(
        scorer_rates(production(period, filters), rollup=rollup_for(period, filters)), **filters
    )
    return {row.pop("name"): row for row in sorted(rows, key=lambda row: row["name"])}


def went_wrong(store: Store, period: Period, filters: Mapping[str, str]) -> Row | None:
    """The share of runs with any problem, and the share with each. None without runs."""
    where, rollup = production(period, filters), rollup_for(period, filters)
    rows = store.query(
        f"""SELECT estimate, low, high, parts.* FROM ({went_wrong_query(where, rollup)}) AS whole
        CROSS JOIN ({problems_query(where, rollup)}) AS parts""",
        **filters,
    )
    return rows[0] if rows else None


def production(period: Period, filters: Mapping[str, str]) -> str:
    """A condition on runs or on scores. Pass `filters` to the query as its parameters."""
    return " AND ".join(["origin = 'production'", *filter_conditions(period, filters)])


def rollup_for(period: Period, filters: Mapping[str, str]) -> Rollup:
    """What the daily rollups can serve of `production`. They know no time of arrival."""
    if type(period) is not Period or not filters.keys() <= {*SUMMED_BY}:
        return NO_ROLLUP
    days = f"{period.of('begins')} AND {period.of('(ends - toIntervalNanosecond(1))')}"
    return Rollup(days, " AND ".join(filter_conditions(Period(), filters)))
