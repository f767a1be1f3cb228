"""A panel as Grafana's JSON."""

import re

from goldspan_dashboards.grafana import infinity, queries
from goldspan_dashboards.grafana.setup import Json, Setup
from goldspan_dashboards.panel import Column, Panel
from goldspan_dashboards.sql import (
    FILTER_VARIABLES,
    GROUP_BY_VARIABLE,
    GROUP_VARIABLE,
    TRACE_VARIABLE,
)

_UNITS = {
    "count": "short",
    "number": "none",
    "share": "percentunit",
    "usd": "currencyUSD",
    "ms": "ms",
    "seconds": "s",
    "time": "dateTimeAsIso",
}
_TYPES = {
    "stat": "stat",
    "series": "timeseries",
    "bars": "bargauge",
    "table": "table",
    "waterfall": "traces",
}
_BLUE = {"mode": "fixed", "fixedColor": "blue"}
_RUNS = "/d/goldspan-tools?" + "&".join(
    f"${{{name}:queryparam}}" for name in (*FILTER_VARIABLES, GROUP_BY_VARIABLE)
)


def panel_json(panel: Panel, setup: Setup) -> Json:
    defaults: Json = {"noValue": panel.empty}
    query = queries.of_panel(panel)
    drawn: Json = {
        "type": _TYPES[panel.kind],
        "title": panel.title,
        "description": _description(panel),
        "datasource": setup.source,
        "targets": [setup.target(query)],
        "fieldConfig": {"defaults": defaults, "overrides": []},
    }
    if panel.takes(GROUP_VARIABLE):
        title = f"{panel.title} ${{{GROUP_VARIABLE}:text}}"
        drawn |= {"title": title, "repeat": GROUP_VARIABLE, "repeatDirection": "v"}
    if panel.kind == "waterfall":
        return drawn
    if setup.collector and panel.kind != "series":
        drawn["transformations"] = infinity.transformations(query)
    drawn["fieldConfig"]["overrides"] = [
        {
            "matcher": {"id": "byName", "options": column.name},
            "properties": [{"id": key, "value": value} for key, value in settings.items()],
        }
        for column in panel.columns
        if (settings := _settings(panel, column, setup))
    ]
    if panel.kind == "series":
        defaults |= _series_defaults(panel)
        return drawn | {
            "maxDataPoints": panel.points,
            "interval": "1s",
            "options": {
                "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
                "tooltip": {"mode": "multi", "sort": "desc"},
            },
        }
    if panel.kind == "table":
        return drawn | {"options": {"showHeader": True, "cellHeight": "sm"}}
    defaults["color"] = _BLUE
    rows = {"reduceOptions": {"values": True, "calcs": []}}
    if panel.kind == "bars":
        defaults["min"] = 0
        return drawn | {"options": rows | {"orientation": "horizontal", "displayMode": "basic"}}
    plain = {"colorMode": "none", "graphMode": "none", "textMode": "value_and_name"}
    return drawn | {"options": rows | plain | {"orientation": "horizontal"}}


def _description(panel: Panel) -> str:
    ignored = ", ".join(panel.ignored_filters)
    return panel.description + (f" These filters do not apply to it: {ignored}." if ignored else "")


def _series_defaults(panel: Panel) -> Json:
    bars = {"drawStyle": "bars", "fillOpacity": 80, "stacking": {"mode": "normal", "group": "A"}}
    lines = {"drawStyle": "line", "lineWidth": 2, "showPoints": "auto"}
    spike = f"{_RUNS}&time=${{__value.time}}&time.window=${{__interval_ms}}"
    defaults: Json = {
        "unit": _UNITS[panel.unit],
        "color": {"mode": "palette-classic"},
        "custom": (bars if panel.stacked else lines) | {"axisSoftMin": 0},
        "links": [{"title": "The runs behind this point", "url": spike}],
    }
    for column in panel.having("label"):
        defaults["displayName"] = f"${{__field.labels.{column.name}}}"
    return defaults


def _settings(panel: Panel, column: Column, setup: Setup) -> Json:
    if column.role == "hidden":
        return {"custom.hidden": True}
    if column.role == "label" or (column.role, panel.kind) == ("time", "series"):
        return {}
    # The panel's own `noValue` is a sentence about having no rows, which does not suit one value.
    settings: Json = {"displayName": column.title, "noValue": "–"}
    if panel.having("label") and column == panel.having("value")[0]:
        del settings["displayName"]  # Its label names it.
    if panel.kind == "series" and panel.having("low"):
        settings |= _band_settings(panel, column)
    if column.unit != "text":
        settings["unit"] = _UNITS[column.unit]
    if column.link:
        settings["links"] = _links(column.link, setup)
    return settings


def _band_settings(panel: Panel, column: Column) -> Json:
    if column in panel.having("value")[1:]:
        return {}
    settings: Json = {"color": _BLUE}
    if column.role in ("low", "high"):
        unseen = {"legend": True, "tooltip": False, "viz": False}
        settings |= {"custom.lineWidth": 0, "custom.showPoints": "never", "custom.hideFrom": unseen}
    if column.role == "high":
        settings |= {"custom.fillBelowTo": panel.having("low")[0].title, "custom.fillOpacity": 15}
    return settings


def _links(link: str, setup: Setup) -> list[Json]:
    path = re.sub(r"\{(\w+)\}", r"${__data.fields.\1}", link)
    if "?" in path:  # It lists runs by a value, which may be any text.
        path = path.replace("}", ":percentencode}") + "&since=${__from}&until=${__to}"
    links: list[Json] = [{"title": "Its page", "url": setup.page(path), "targetBlank": True}]
    if path.startswith("/runs/"):
        trace = f"var-{TRACE_VARIABLE}={path.removeprefix('/runs/')}"
        links.append({"title": "Its steps", "url": f"{_RUNS}&${{__url_time_range}}&{trace}"})
    return links
