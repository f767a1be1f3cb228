"""The figures of the dashboards, for Grafana's Infinity data source or any other reader."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import datetime
from inspect import Parameter, Signature
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response

from goldspan_collector.collector import Collector
from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.dimensions import check_dimension, largest_groups
from goldspan_collector.store import browse, panels
from goldspan_collector.store.client import Row
from goldspan_collector.store.filters import as_query
from goldspan_collector.times import DAY_SECONDS, Period, iso
from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.context import ANNOTATIONS, MAX_GROUPS
from goldspan_dashboards.dimensions import NONE
from goldspan_dashboards.grafana import queries, rules
from goldspan_dashboards.sql import (
    BUDGET_VARIABLE,
    BY_VARIABLE,
    GROUP_VARIABLE,
    TRACE_VARIABLE,
    VARIABLES,
)
from goldspan_traces import InputError

router = APIRouter(prefix="/api")

_PANELS = {panel.id: panel for board in DASHBOARDS for panel in board.panels}
_OTHERS = {
    query.path: query
    for query in (
        *map(queries.of_variable, queries.LISTED_VARIABLES),
        *map(queries.of_annotation, ANNOTATIONS),
        *rules.QUERIES,
    )
}
_MOST_POINTS = 2000

_Chosen = dict[str, list[str]]


def _grafana_variables() -> Callable[..., _Chosen]:
    """A dependency that takes var-NAME, any number of times, for each variable of a dashboard."""

    def chosen(**given: list[str] | None) -> _Chosen:
        return {name: values for name, values in given.items() if values}

    chosen.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[list[str] | None, Query(alias=f"var-{name}", max_length=500)],
            )
            for name in VARIABLES
            if name != BUDGET_VARIABLE
        ]
    )
    return chosen


_VariablesDep = Annotated[_Chosen, Depends(_grafana_variables())]


@router.get("/panels")
def list_panels() -> list[dict[str, Any]]:
    """Each panel's id, meaning and columns."""
    return [
        {name: getattr(panel, name) for name in ("id", "title", "description", "kind")}
        | {"ignored_filters": panel.ignored_filters, "columns": list(map(asdict, panel.columns))}
        for panel in _PANELS.values()
    ]


@router.get("/panels/{id}")
def get_panel(
    collector: CollectorDep,
    period: PeriodDep,
    filters: FiltersDep,
    variables: _VariablesDep,
    response: Response,
    id: str,
    by: Annotated[str, Query(description="A dimension by which to group the rows.")] = "",
    limit: Annotated[int, Query(ge=1, le=200, description="The most groups.")] = MAX_GROUPS,
    trace: Annotated[str, Query(description="The run that a waterfall shows.")] = "",
    interval_ms: Annotated[
        int | None, Query(ge=0, le=10**12, description="Grafana's step.")
    ] = None,
) -> list[Row]:
    """A panel's rows, or with `by` those of each `group`, starting with the one with most runs.

    With `interval_ms`, a series has centred points and nulls in its gaps.
    """
    if (panel := _PANELS.get(id)) is None:
        raise HTTPException(404, f"There is no panel {id[:60]!r}. GET /api/panels lists them.")
    store = collector.store
    if by:
        check_dimension(store, by)
        if not panel.takes(GROUP_VARIABLE):
            raise InputError(f"The panel {id!r} cannot be grouped: its figures are not of runs.")
    if ignored := [name for name in as_query(filters) if name in panel.ignored_filters]:
        response.headers["Goldspan-Ignored-Filters"] = ", ".join(ignored)
    sql, step = panel.sql, 1
    if panel.kind == "series":
        period = _closed(collector, period)
        step = panels.interval_seconds(panel, period)
        if interval_ms is not None:
            least = math.ceil((period.until_ns - period.since_ns) / 1e9 / _MOST_POINTS)
            sql, step = queries.of_panel(panel).sql, max(interval_ms // 1000, least, 1)
    budget = str(collector.config.sampling.daily_budget_usd)
    own = {BY_VARIABLE: [by], TRACE_VARIABLE: [trace.strip().lower()], BUDGET_VARIABLE: [budget]}

    def rows(group: Mapping[str, str]) -> list[Row]:
        return _plain(panels.run(store, sql, period, {**filters, **group}, step, own | variables))

    if not by or panel.takes(BY_VARIABLE):
        return rows({})
    groups, total = largest_groups(store, by, period, filters, limit)
    response.headers["Goldspan-Groups-Left-Out"] = str(total - len(groups))
    return [{"group": group.value, **row} for group in groups for row in rows(group.variables)]


@router.get("/grafana/{kind}/{name}")
def get_for_grafana(
    collector: CollectorDep, period: PeriodDep, variables: _VariablesDep, kind: str, name: str
) -> list[Row]:
    """The rows of one of the dashboards' `variables`, `annotations` or alert `rules`."""
    if (query := _OTHERS.get(f"/api/grafana/{kind}/{name}")) is None:
        raise HTTPException(404, "Grafana's dashboards and rules have no such query.")
    rows = _plain(panels.run(collector.store, query.sql, period, {}, chosen=variables))
    # The plugin takes a variable with no rows for an error.
    return rows or ([{"text": NONE}] if kind == "variables" else [])


def _closed(collector: Collector, period: Period) -> Period:
    """A series needs both ends: by default the first run, and the last one or now."""
    until_ns = period.until_ns
    if until_ns == Period().until_ns:
        until_ns = max(time.time_ns(), (browse.newest(collector.store) or 0) + 1, period.since_ns)
    since_ns = period.since_ns or browse.oldest(collector.store, period)
    return Period(since_ns or max(until_ns - DAY_SECONDS * 10**9, 0), until_ns)


def _plain(rows: list[Row]) -> list[Row]:
    def value(given: Any) -> Any:
        if isinstance(given, datetime):
            return iso(round(given.timestamp() * 1000) * 10**6)
        return None if isinstance(given, float) and not math.isfinite(given) else given

    return [{name: value(each) for name, each in row.items()} for row in rows]
