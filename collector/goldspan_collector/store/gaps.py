"""What the figures leave out: traces that made no run, and runs that lack text or usage."""

from collections.abc import Mapping

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.summary import production
from goldspan_collector.times import Period
from goldspan_dashboards.sql import LACKS_USAGE

NO_TRACE_ID = "no_trace_id"  # Why a log record was rejected, in the ingest table.

_ENDED_WELL = "NOT error AND NOT cancelled AND NOT truncated"
_NO_TEXT = f"{_ENDED_WELL} AND lacks_output"
_NO_USAGE = f"""{_ENDED_WELL} AND llm_calls > 0 AND has(calls.error, false)
    AND coalesce(input_tokens, output_tokens) IS NULL"""
_NO_PRICE = """arrayFilter((name, cost, tokens) -> cost IS NULL AND tokens IS NOT NULL,
    calls.model, calls.cost_usd, calls.input_tokens)"""


def by_service(store: Store, period: Period, filters: Mapping[str, str]) -> list[Row]:
    """For each service, how many of its production runs lack what, with a run that does."""
    return store.query(
        f"""
        SELECT service, count() AS total, countIf({_ENDED_WELL}) AS ended_well,
            countIf(truncated AND (notEmpty(truncated_by) OR notEmpty(truncated_parts))) AS cut,
            countIf({LACKS_USAGE}) AS cut_usage, groupUniqArrayArray(truncated_by) AS limits,
            anyIf(run_id, truncated) AS cut_example,
            countIf({_NO_TEXT}) AS no_answer, countIf({_NO_TEXT} AND lacks_input) AS no_text,
            anyIf(run_id, {_NO_TEXT}) AS no_text_example,
            countIf({_NO_USAGE}) AS no_usage, anyIf(run_id, {_NO_USAGE}) AS no_usage_example,
            sum(llm_calls) AS made, anyIf(run_id, {_ENDED_WELL}) AS example,
            countIf(notEmpty({_NO_PRICE})) AS no_price,
            groupUniqArrayArray(5)(arrayMap(name -> ifNull(name, ''), {_NO_PRICE})) AS models
        FROM runs WHERE {production(period, filters)} GROUP BY service ORDER BY total DESC, service
        """,
        **filters,
    )


def left_out(store: Store, arrival: Period, service: str | None = None) -> list[Row]:
    """The traces that are stored but could not be read, by service and cause."""
    return store.query(
        f"""
        SELECT service, fault, count() AS traces, any(trace_id) AS example FROM left_out
        WHERE {arrival.of("time")} AND {_of(service)}
        GROUP BY service, fault ORDER BY traces DESC, service, fault LIMIT 1000
        """,
        service=service or "",
    )


def without_runs(
    store: Store, arrival: Period, service: str | None, orphan_seconds: float
) -> list[Row]:
    """The services that sent spans in this time, none of which became a run."""
    found = store.query(
        f"""
        SELECT service, uniq(trace_id) AS traces, argMax(t.arrival, arrived) AS sample
        FROM traces AS t
        WHERE t.arrival IS NOT NULL AND {arrival.of("arrived")} AND {_of(service)}
            AND (rooted OR arrived < now64(9) - {{wait:Float64}})
        GROUP BY service ORDER BY traces DESC, service LIMIT 1000
        """,
        service=service or "",
        wait=orphan_seconds,
    )
    return _of_services_without_runs(store, found, arrival, orphan_seconds)


def only_logs(
    store: Store, arrival: Period, service: str | None, orphan_seconds: float
) -> list[Row]:
    """The services that sent log records without a trace id in this time, and made no run."""
    found = store.query(
        f"""
        SELECT service, sum(rejected) AS records FROM ingest
        WHERE reason = '{NO_TRACE_ID}' AND {arrival.of("toDateTime64(time, 9)")} AND {_of(service)}
        GROUP BY service ORDER BY records DESC, service LIMIT 1000
        """,
        service=service or "",
    )
    return _of_services_without_runs(store, found, arrival, orphan_seconds)


def _of_services_without_runs(
    store: Store, found: list[Row], arrival: Period, orphan_seconds: float
) -> list[Row]:
    if not found:
        return []
    # A run's first spans may have come just before this time.
    since = Period(max(arrival.since_ns - int(orphan_seconds * 1e9), 0))
    sql = f"SELECT DISTINCT service FROM run_rows WHERE {since.of('arrived')}"
    with_runs = {name for (name,) in store.tuples(sql)}
    return [row for row in found if row["service"] not in with_runs]


def _of(service: str | None) -> str:
    return "service = {service:String}" if service else "true"
