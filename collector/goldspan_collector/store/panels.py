"""Running the dashboards' queries for the web page, as Grafana would."""

import time
from collections.abc import Mapping

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.filters import as_query
from goldspan_collector.times import Period
from goldspan_dashboards import context, macros
from goldspan_dashboards.panel import Panel
from goldspan_dashboards.sql import VARIABLES

_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_INTERVALS = (
    *(1, 2, 5, 10, 15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 30, 365)),
)


def rows(store: Store, panel: Panel, period: Period, filters: Mapping[str, str]) -> list[Row]:
    """`filters` holds users' values for any of `VARIABLES`. Times come as datetimes.

    Pass "budget", the configuration's `sampling.daily_budget_usd`, or that column stays unknown.
    """
    return run(store, panel.sql, period, filters, interval_seconds(panel, period))


def interval_seconds(panel: Panel, period: Period) -> int:
    """How long each point of a series lasts. A period with no end is taken to end now."""
    until_ns = time.time_ns() if period.until_ns == Period().until_ns else period.until_ns
    least = (until_ns - period.since_ns) / 1e9 / panel.points
    return next((seconds for seconds in _INTERVALS if seconds >= least), _INTERVALS[-1])


def events(
    store: Store, annotation: context.Annotation, period: Period, filters: Mapping[str, str]
) -> list[Row]:
    return run(store, annotation.sql, period, filters)


def choices(store: Store, variable: str, period: Period, filters: Mapping[str, str]) -> list[str]:
    """The values that a variable has in the period, for the chosen service."""
    return [row["text"] for row in run(store, context.choices(variable), period, filters)]


def run(
    store: Store,
    sql: str,
    period: Period,
    filters: Mapping[str, str],
    interval: int = 1,
    chosen: Mapping[str, list[str]] = {},
) -> list[Row]:
    """`chosen` gives variables several values, as Grafana does, in place of those in `filters`."""
    given = dict.fromkeys(VARIABLES, "") | as_query(filters)
    variables = {
        name: list(map(macros.escape, [value] if isinstance(value, str) else value))
        for name, value in given.items()
    }
    variables |= {name: list(map(_escaped, values)) for name, values in chosen.items()}
    # The end is rounded up, so that a period which ends just after a run holds it.
    from_ms, to_ms = period.since_ns // 10**6, -(-period.until_ns // 10**6)
    to_ms = min(to_ms, Period().until_ns // 10**6)
    sql = macros.expand_variables(sql, variables)
    return store.query(macros.expand_times(sql, from_ms, to_ms, interval))


def _escaped(value: str) -> str:
    return value if value == macros.ALL else macros.escape(value)
