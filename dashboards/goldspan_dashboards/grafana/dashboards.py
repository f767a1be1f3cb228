"""A dashboard as Grafana's JSON: its layout, variables, annotations and links."""

from collections.abc import Iterator

from goldspan_dashboards import context
from goldspan_dashboards.boards.breakdown import DEFAULT_DIMENSION
from goldspan_dashboards.grafana import queries
from goldspan_dashboards.grafana.panels import panel_json
from goldspan_dashboards.grafana.setup import Json, Setup
from goldspan_dashboards.macros import ALL
from goldspan_dashboards.panel import Dashboard
from goldspan_dashboards.sql import (
    BUDGET_VARIABLE,
    BY_VARIABLE,
    FILTER_VARIABLES,
    GROUP_BY_VARIABLE,
    GROUP_VARIABLE,
    SLICE_VARIABLE,
    TRACE_VARIABLE,
    USER_VARIABLE,
)

_TAG = "goldspan"
_HEIGHTS = {"stat": 5, "series": 8, "bars": 8, "table": 8, "waterfall": 14}
_GRID = 24


def dashboard_json(dashboard: Dashboard, setup: Setup) -> Json:
    return {
        "uid": f"goldspan-{dashboard.id}",
        "title": dashboard.title,
        "description": dashboard.description,
        "tags": [_TAG],
        "schemaVersion": 41,  # That of Grafana 11.6, the oldest that the plugin runs on.
        "timezone": "utc",
        "graphTooltip": 1,
        "time": {"from": "now-24h", "to": "now"},
        "refresh": "1m",
        "links": _links(setup),
        "templating": {"list": list(_variables(dashboard, setup))},
        "annotations": {"list": [_annotation(each, setup) for each in context.ANNOTATIONS]},
        "panels": list(_laid_out(dashboard, setup)),
    }


def _laid_out(dashboard: Dashboard, setup: Setup) -> Iterator[Json]:
    x = y = bottom = 0
    for number, panel in enumerate(dashboard.panels, start=1):
        width, height = panel.width * _GRID // 12, _HEIGHTS[panel.kind]
        if x + width > _GRID:
            x, y = 0, bottom
        place = {"x": x, "y": y, "w": width, "h": height}
        yield {"id": number, "gridPos": place} | panel_json(panel, setup)
        x, bottom = x + width, max(bottom, y + height)


def _variables(dashboard: Dashboard, setup: Setup) -> Iterator[Json]:
    def taken(name: str) -> bool:
        everywhere = (*FILTER_VARIABLES, GROUP_BY_VARIABLE, GROUP_VARIABLE)
        return name in everywhere or any(panel.takes(name) for panel in dashboard.panels)

    labels = {
        SLICE_VARIABLE: "Custom dimensions",
        BY_VARIABLE: "Group by",
        GROUP_BY_VARIABLE: "Repeat by" if taken(BY_VARIABLE) else "Group by",
    }
    for name in filter(taken, queries.LISTED_VARIABLES):
        yield {
            "type": "query",
            "name": name,
            "label": labels.get(name, name.capitalize()),
            "datasource": setup.source,
            "query": setup.variable_query(queries.of_variable(name)),
            "refresh": 2,  # Whenever the period changes.
            "hide": 2 if name == GROUP_VARIABLE else 0,
            "multi": name not in (BY_VARIABLE, GROUP_BY_VARIABLE),
            "includeAll": name != BY_VARIABLE,
            "current": {"text": ["All"], "value": [ALL]}
            | {
                BY_VARIABLE: {"text": DEFAULT_DIMENSION, "value": DEFAULT_DIMENSION},
                GROUP_BY_VARIABLE: {"text": "All", "value": ALL},
            }.get(name, {}),
        }
    typed = (
        (USER_VARIABLE, "User", ""),
        (TRACE_VARIABLE, "Run or trace id", ""),
        (BUDGET_VARIABLE, "Daily budget (USD)", str(setup.daily_budget_usd)),
    )
    for name, label, value in typed:
        if taken(name) and not (name == BUDGET_VARIABLE and setup.collector):  # It knows its own.
            current = {"text": value, "value": value}
            yield {
                "type": "textbox",
                "name": name,
                "label": label,
                "query": value,
                "current": current,
            }


def _annotation(annotation: context.Annotation, setup: Setup) -> Json:
    return {
        "name": annotation.name,
        "datasource": setup.source,
        "enable": True,
        "iconColor": annotation.colour,
        "target": setup.target(queries.of_annotation(annotation)),
    }


def _links(setup: Setup) -> list[Json]:
    return [
        {
            "type": "dashboards",
            "title": "Dashboards",
            "tags": [_TAG],
            "includeVars": True,
            "keepTime": True,
        },
        {
            "type": "link",
            "title": "Read this period's runs",
            "url": setup.page("/runs?since=${__from}&until=${__to}"),
            "targetBlank": True,
        },
    ]
