"""Each service's figures over a period, with a bounded number of services and scorers."""

from collections.abc import Mapping
from dataclasses import dataclass

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.summary import production
from goldspan_collector.times import DAY_SECONDS, ArrivalPeriod
from goldspan_dashboards.problems import TOOL_FAILED
from goldspan_dashboards.rates import rate_query
from goldspan_dashboards.sql import named

OTHER = "(other)"
QUANTILES = (0.5, 0.95, 0.99)


@dataclass(frozen=True)
class ServiceFigures:
    totals: dict[str, Row]  # By service. It is empty for one that has had runs only earlier.
    rates: list[Row]


def figures(
    store: Store, since_ns: int, filters: Mapping[str, str], most_services: int, most_scorers: int
) -> ServiceFigures:
    """Of the runs that have arrived since then. All but the busiest services are one, "(other)"."""
    earlier = ArrivalPeriod(since_ns - DAY_SECONDS * 10**9)
    busiest = store.tuples(
        f"""SELECT {named("service")} AS one FROM run_rows WHERE {production(earlier, filters)}
        GROUP BY one ORDER BY count() DESC, one LIMIT {most_services:d}""",
        **filters,
    )
    listed = [name for (name,) in busiest]
    if not listed:
        return ServiceFigures({}, [])
    where = production(ArrivalPeriod(since_ns), filters)
    service = (
        f"if(has({{listed:Array(String)}}, {named('service')}), {named('service')}, '{OTHER}')"
    )
    totals = store.query(
        f"""
        SELECT {service} AS one, count() AS runs, countIf(error) AS errors,
            countIf({TOOL_FAILED}) AS tool_errors, sum(r.cost_usd) AS cost_usd,
            sum(r.unpriced_calls) AS unpriced_calls, sum(r.input_tokens) AS input_tokens,
            sum(r.output_tokens) AS output_tokens,
            quantilesExact{QUANTILES}(latency_ms / 1000) AS latency_seconds
        FROM runs AS r WHERE {where} GROUP BY one
        """,
        listed=listed,
        **filters,
    )
    rates = store.query(
        f"""SELECT * FROM ({rate_query(where, {"one": service})})
        ORDER BY one, runs DESC, name LIMIT {most_scorers:d} BY one""",
        listed=listed,
        **filters,
    )
    return ServiceFigures({name: {} for name in listed} | {r["one"]: r for r in totals}, rates)
