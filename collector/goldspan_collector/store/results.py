"""Runs with their figures, dimensions and scores, for use outside goldspan."""

from collections.abc import Iterator
from dataclasses import replace

from goldspan_collector.store import selection
from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period, iso
from goldspan_dashboards.rates import IS_FEEDBACK

_COLUMNS = """run_id AS id, trace_id, caller_id, service, environment, version, prompt_version,
    agent, model, intent, session_id, user_id, case_id, error, error_type, cancelled, truncated,
    latency_ms, llm_calls, length(tools.error) AS tool_calls,
    arrayCount(failed -> failed, tools.error) AS tool_errors,
    input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd, unpriced_calls,
    upstream_rate, dimensions, input, output"""
_SCORE_FIELDS = ("value", "passed", "status", "probability", "version", "label")
_PAGE = 2000  # The most ids that fit in one parameter.


def pages(store: Store, chosen: Selection, limit: int, page: int = _PAGE) -> Iterator[list[Row]]:
    """The latest runs first. Only one page is held at a time."""
    before = None
    # The keys are found first, so that the wide columns are read only for one page's period.
    while limit > 0 and (keys := selection.keys(store, chosen, min(limit, page), before)):
        period = Period(keys[-1][0], keys[0][0] + 1)
        rows = selection.rows(store, replace(chosen, period=period), _COLUMNS, len(keys), before)
        before = (rows[-1]["time_ns"], rows[-1]["id"]) if rows else keys[-1]
        limit -= len(rows)
        yield _with_scores(store, period, rows)


def _with_scores(store: Store, period: Period, rows: list[Row]) -> list[Row]:
    scores: dict[str, Row] = {row["id"]: {} for row in rows}
    for run_id, name, *fields in store.tuples(
        f"""
        SELECT run_id, name, value, passed, toString(status), probability, scorer_version,
            if({IS_FEEDBACK}, nullIf(JSONExtractString(ifNull(details, ''), 'label'), ''), NULL)
        FROM score_texts WHERE {period.sql} AND run_id IN {{ids:Array(String)}} ORDER BY name
        """,
        ids=list(scores),
    ):
        scores[run_id][name] = dict(zip(_SCORE_FIELDS, fields, strict=True))
    return [
        {"id": row["id"], "time": iso(row.pop("time_ns")), **row, "scores": scores[row["id"]]}
        for row in rows
    ]
