"""What Grafana asks for. Its ClickHouse plugin sends the SQL, and Infinity fetches the path."""

from dataclasses import dataclass
from typing import Literal

from goldspan_dashboards import context
from goldspan_dashboards.panel import TIME, Column, Panel
from goldspan_dashboards.sql import (
    BY_VARIABLE,
    FILTERS,
    GROUP_BY_VARIABLE,
    GROUP_VARIABLE,
    SLICE_VARIABLE,
)

LISTED_VARIABLES = (*FILTERS, SLICE_VARIABLE, BY_VARIABLE, GROUP_BY_VARIABLE, GROUP_VARIABLE)

# A link can name a window only by its centre, so each point stands in the middle of its interval.
_CENTRED = """
    SELECT * REPLACE (toTimeZone(greatest($__fromTime_ms, least($__toTime_ms,
        toDateTime64(time, 3) + toIntervalMillisecond($__interval_s * 500))), 'UTC') AS time)
    FROM ({}) ORDER BY time"""
_TEXT = Column("text", "Text")


@dataclass(frozen=True)
class GrafanaQuery:
    path: str  # On the collector, which answers with the rows of `sql`.
    sql: str
    columns: tuple[Column, ...]
    shape: Literal["table", "timeseries", "traces"] = "table"


def of_panel(panel: Panel) -> GrafanaQuery:
    path = f"/api/panels/{panel.id}"
    if panel.kind == "series":
        return GrafanaQuery(path, _CENTRED.format(_with_gaps(panel)), panel.columns, "timeseries")
    shape: Literal["table", "traces"] = "traces" if panel.kind == "waterfall" else "table"
    return GrafanaQuery(path, panel.sql, panel.columns, shape)


def of_variable(name: str) -> GrafanaQuery:
    return GrafanaQuery(f"/api/grafana/variables/{name}", context.choices(name), (_TEXT,))


def of_annotation(annotation: context.Annotation) -> GrafanaQuery:
    end = [Column("timeEnd", "End", "time")] if "timeEnd" in annotation.sql else []
    path = f"/api/grafana/annotations/{annotation.name.lower()}"
    return GrafanaQuery(path, annotation.sql, (TIME, *end, _TEXT))


def of_rule(name: str, sql: str, labels: str, value: str) -> GrafanaQuery:
    """`labels` names the text columns, with spaces between them."""
    columns = (*(Column(each, each) for each in labels.split()), Column(value, value, "number"))
    return GrafanaQuery(f"/api/grafana/rules/{name}", sql, columns)


def _with_gaps(panel: Panel) -> str:
    """Grafana breaks a line only at a NULL, so each interval without runs gets a row of them."""
    if panel.stacked:
        return panel.sql
    labels = [column.name for column in panel.having("label")]
    values = [c.name for c in panel.columns if c.role not in ("time", "label")]
    nullable = ", ".join(f"toNullable({name}) AS {name}" for name in values)
    # An added row takes the label of the row before it, or it would start a line of its own.
    interpolate = f" INTERPOLATE ({', '.join(labels)})" if labels else ""
    return f"""
        SELECT * FROM (SELECT * REPLACE ({nullable}) FROM ({panel.sql}))
        ORDER BY time WITH FILL STEP $__interval_s{interpolate}"""
