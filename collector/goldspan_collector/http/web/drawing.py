"""Any panel of the dashboards, run and made ready for its template."""

import logging
import math
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any
from urllib.parse import quote, unquote, urlencode

from goldspan_collector.http.web import formats
from goldspan_collector.http.web.scope import PageScope
from goldspan_collector.http.web.waterfall import Waterfall, waterfall
from goldspan_collector.queries.dimensions import RunGroup
from goldspan_collector.store import Store, StoreError, panels
from goldspan_collector.store.client import Row
from goldspan_collector.times import Period
from goldspan_dashboards.context import ANNOTATIONS
from goldspan_dashboards.dimensions import parse_slice
from goldspan_dashboards.panel import Column, Panel
from goldspan_dashboards.sql import SLICE_VARIABLE
from goldspan_traces.run import Step

logger = logging.getLogger(__name__)

_QUERIES_AT_ONCE = 4
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Drawn:
    panel: Panel
    scope: PageScope
    rows: list[Row] | None  # None if the query failed.
    events: list[Row]
    group: RunGroup | None = None

    @property
    def ignored(self) -> list[str]:
        """The page's filters that this panel cannot obey."""
        return [
            each.partition("=")[0] if name == SLICE_VARIABLE else name
            for name, each in self.scope.pairs
            if name in self.panel.ignored_filters
        ]

    def first(self, role: Any) -> Column | None:
        return next(iter(self.panel.having(role)), None)

    def link(self, column: Column, row: Row) -> str | None:
        if not column.link or any(row[name] is None for name in _PLACEHOLDER.findall(column.link)):
            return None
        link = _PLACEHOLDER.sub(lambda found: quote(str(row[found[1]]), safe=""), column.link)
        path, _, own = link.partition("?")
        if not own:
            return link
        name, value = parse_slice(unquote(own))
        if name == SLICE_VARIABLE:
            query = self.scope.of(*parse_slice(value)).query
        else:
            query = self.scope.query | {name: value}
        return f"{path}?{urlencode(query, doseq=True, safe=':')}"

    def percent(self, value: float | None) -> float:
        """The length of a bar, against the longest."""
        columns = [self.panel.having("value")[0], *self.panel.having("high")]
        longest = max(abs(_number(row[c.name]) or 0) for row in self.rows or () for c in columns)
        return round(100 * abs(_number(value) or 0) / (longest or 1), 2)

    def steps(self) -> Waterfall:
        return waterfall([_step(row) for row in self.rows or ()])

    def chart(self) -> dict[str, Any]:
        """What the page's script draws. Every line has every interval, so that a gap shows."""
        panel, period, rows = self.panel, self.scope.period, self.rows or []
        step = panels.interval_seconds(panel, period) * 1000
        since, until = period.since_ns // 10**6, period.until_ns // 10**6
        clock, label = panel.having("time")[0].name, self.first("label")
        groups: dict[str, dict[int, Row]] = {}
        for row in rows:
            name = formats.show(row[label.name]) if label else ""
            groups.setdefault(name, {})[_ms(row[clock])] = row
        times = sorted({time for group in groups.values() for time in group})
        times = sorted({*times, *range(times[0], times[-1], step)})
        values, lines = panel.having("value"), []
        for name, group in sorted(groups.items()):
            for column in values:
                if column.unit != panel.unit:
                    continue
                band = [*panel.having("low"), *panel.having("high")] if column is values[0] else []
                y, *edges = (
                    [_number(group[time][each.name]) if time in group else None for time in times]
                    for each in (column, *band)
                )
                title = f"{name} {column.title}" if len(values) > 1 else name or column.title
                if any(value is not None for value in y):
                    texts = [_hover(column.unit, *point) for point in zip(y, *edges, strict=True)]
                    lines.append({"name": _plain(title), "y": y, "band": edges, "texts": texts})
        return {
            # The period may hold only a part of the first and the last.
            "intervals": [(max(time, since), min(time + step, until)) for time in times],
            "step": step,
            "range": [since, until],
            "unit": panel.unit,
            "stacked": panel.stacked,
            "lines": lines,
            "legend": bool(label) or len(values) > 1,
            "events": self.events,
            "runs": self.scope.pairs,
        }


def draw(store: Store, wanted: Sequence[Panel], scope: PageScope, **variables: str) -> list[Drawn]:
    return _draw(store, [(panel, None) for panel in wanted], scope, variables)


def draw_groups(
    store: Store, panel: Panel, groups: Sequence[RunGroup], scope: PageScope, **variables: str
) -> list[Drawn]:
    """The panel once for each group."""
    return _draw(store, [(panel, group) for group in groups], scope, variables)


def _draw(
    store: Store,
    wanted: Sequence[tuple[Panel, RunGroup | None]],
    scope: PageScope,
    variables: dict[str, str],
) -> list[Drawn]:
    """Runs the panels side by side. One that fails leaves the others standing."""

    def rows(panel: Panel, group: RunGroup | None) -> list[Row] | None:
        chosen = scope.filters | variables | (group.variables if group else {})
        try:
            return panels.rows(store, panel, scope.period, chosen)
        except StoreError as error:
            logger.warning("The panel %s failed: %s", panel.id, error)
            return None

    with ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
        found = [pool.submit(rows, *each) for each in wanted]
        events = _events(store, scope.period, scope.filters)
        return [
            Drawn(
                panel,
                scope.of(group.dimension, group.value) if group else scope,
                each.result(),
                events,
                group,
            )
            for (panel, group), each in zip(wanted, found, strict=True)
        ]


def _events(store: Store, period: Period, filters: dict[str, str]) -> list[Row]:
    return [
        {
            "start": _ms(row["time"]),
            "end": _ms(row["timeEnd"]) if "timeEnd" in row else None,
            "text": _plain(row["text"]),
        }
        for annotation in ANNOTATIONS
        for row in panels.events(store, annotation, period, filters)
    ]


def _step(row: Row) -> Step:
    start_ns = round(row["startTime"] * 10**6)
    return Step(
        span_id=row["spanID"],
        parent_id=row["parentSpanID"] or None,
        kind=row["kind"],
        name=row["operationName"],
        start_ns=start_ns,
        end_ns=start_ns + round(row["duration"] * 10**6),
        error=row["statusCode"] == 2,
    )


def _hover(unit: str, value: float | None, *band: float | None) -> str:
    edges = " to ".join(formats.show(edge, unit) for edge in band if edge is not None)
    return formats.show(value, unit) + (f" ({edges})" if edges else "")


def _plain(text: str) -> str:
    """Plotly reads tags and links in a name, and knows only these three entities."""
    return escape(text.strip()[:120], quote=False)


def _ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def _number(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
