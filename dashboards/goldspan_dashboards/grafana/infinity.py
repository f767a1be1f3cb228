"""Grafana's Infinity data source, which reads figures from a collector. It follows version 3.11."""

import re
from typing import Any

from goldspan_dashboards.grafana.queries import GrafanaQuery
from goldspan_dashboards.sql import BUDGET_VARIABLE, GROUP_VARIABLE, VARIABLES

PLUGIN = "yesoreyeram-infinity-datasource"
KEY_VARIABLE = "GOLDSPAN_FIGURES_KEY"
# Not the ClickHouse source's uid, since Grafana does not let a data source change its type.
DATA_SOURCE = {"type": PLUGIN, "uid": "goldspan-collector"}

_TYPES = {"text": "string", "time": "timestamp"}
# The plugin would turn these lists into text, which Grafana's trace view cannot read.
_LISTS = ("tags", "serviceTags")


def data_source(collector: str, *, with_key: bool) -> dict[str, Any]:
    """Without the key itself. Each query's address is put after `url`, so it goes nowhere else."""
    return DATA_SOURCE | {
        "name": "goldspan collector",
        "access": "proxy",
        "url": collector,
        "jsonData": {
            "auth_method": "bearerToken" if with_key else "none",
            "allowedHosts": [collector],
            "customHealthCheckEnabled": True,
            "customHealthCheckUrl": f"{collector}/api/panels",
        },
    }


def target(query: GrafanaQuery) -> dict[str, Any]:
    return {
        "refId": "A",
        "datasource": DATA_SOURCE,
        "type": "json",
        "source": "url",
        "parser": "backend",  # The only kind that alert rules can use.
        "format": "timeseries" if query.shape == "timeseries" else "table",
        "url": _address(query),
        "url_options": {"method": "GET", "data": ""},
        "root_selector": "",
        "columns": [
            {"selector": each.name, "text": each.name, "type": _TYPES.get(each.unit, "number")}
            for each in query.columns
            if each.name not in _LISTS
        ],
    }


def variable_query(query: GrafanaQuery) -> dict[str, Any]:
    return {"refId": "variable", "queryType": "infinity", "infinityQuery": target(query)}


def transformations(query: GrafanaQuery) -> list[dict[str, Any]]:
    """The plugin sorts columns by name, so this puts them back in order."""
    order = {column.name: at for at, column in enumerate(query.columns)}
    return [{"id": "organize", "options": {"indexByName": order}}]


def _address(query: GrafanaQuery) -> str:
    """`queryparam` writes var-NAME=VALUE for each chosen value, percent-encoded."""
    parameters = ["since=${__from}", "until=${__to}"] if "Time_ms" in query.sql else []
    if query.shape == "timeseries":
        parameters.append("interval_ms=${__interval_ms}")
    parameters += [
        # A repeated panel has a value of its own, which is not in the dashboard's address.
        f"var-{name}=${{{name}:percentencode}}"
        if name == GROUP_VARIABLE
        else f"${{{name}:queryparam}}"
        for name in VARIABLES
        if name != BUDGET_VARIABLE and re.search(rf"\$\{{?{name}\b", query.sql)
    ]
    return f"{query.path}?{'&'.join(parameters)}".rstrip("?")
