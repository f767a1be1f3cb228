"""Choosing stored runs, a page at a time, to export them or to score them again."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.summary import production
from goldspan_collector.times import Period

Key = tuple[int, str]  # A run's time and trace id.

_SCORED = """trace_id IN (
    SELECT trace_id FROM scores WHERE {period} AND name = {{scorer:String}} AND {condition})"""


@dataclass(frozen=True, kw_only=True)
class Selection:
    period: Period
    filters: Mapping[str, str] = field(default_factory=dict)
    failed: str | None = None  # Only runs that failed this scorer.
    lacking: tuple[str, str] | None = None  # Only runs with no outcome of this scorer and version.


def page(store: Store, selection: Selection, limit: int, before: Key | None = None) -> list[Key]:
    """The latest runs first."""
    where, parameters = _where(selection)
    if before:
        moment = f"fromUnixTimestamp64Nano(toInt64({before[0]:d}))"
        where += f" AND time <= {moment} AND (time < {moment} OR trace_id < {{before:String}})"
        parameters["before"] = before[1]
    rows = store.query(
        f"""
        SELECT toUnixTimestamp64Nano(time) AS time_ns, trace_id FROM runs WHERE {where}
        ORDER BY time DESC, trace_id DESC LIMIT {limit:d}
        """,
        **parameters,
    )
    return [(row["time_ns"], row["trace_id"]) for row in rows]


def count(store: Store, selection: Selection) -> int:
    where, parameters = _where(selection)
    return int(store.query(f"SELECT count() AS n FROM runs WHERE {where}", **parameters)[0]["n"])


def _where(selection: Selection) -> tuple[str, Row]:
    where, parameters = production(selection.period, selection.filters), dict(selection.filters)
    period = selection.period.sql
    if selection.failed:
        where += " AND " + _SCORED.format(period=period, condition="status = 'ok' AND NOT passed")
        parameters["scorer"] = selection.failed
    elif selection.lacking:
        # A run that had no chance, say for want of an API key, or an error, has no outcome yet.
        done = "scorer_version = {scorer_version:String} AND probability > 0 AND status != 'error'"
        where += " AND NOT " + _SCORED.format(period=period, condition=done)
        parameters["scorer"], parameters["scorer_version"] = selection.lacking
    return where, parameters
