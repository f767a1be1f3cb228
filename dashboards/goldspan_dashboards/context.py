"""What all dashboards share: the choices of their filters, and the events marked on each series."""

from dataclasses import dataclass

from goldspan_dashboards.sql import CHANGE, CULPRITS, NONE, PERIOD, STREAM, named


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """Its query gives `time` and `text`, and `timeEnd` for something that lasts."""

    name: str
    colour: str
    sql: str


def choices(column: str) -> str:
    """The commonest values of a filter: `value` as `macros.escape` writes it, and `text`."""
    return rf"""
        SELECT replaceAll(replaceAll(text, char(92), '\\x5C'), char(36), '\\x24') AS value, text
        FROM (
            SELECT {named(column)} AS text, count() OVER () AS distinct_values FROM runs
            WHERE origin = 'production' AND {PERIOD}
            GROUP BY text ORDER BY count() DESC, text LIMIT 500)
        WHERE text != '{NONE}' OR distinct_values > 1
        ORDER BY text"""


# Looking back a day, and no further, keeps the cost the same however long the history is.
RELEASES = Annotation(
    name="Releases",
    colour="blue",
    sql=f"""
        SELECT first AS time, concat(service_name, ' ', release) AS text FROM (
            SELECT {named("service")} AS service_name, {named("version")} AS release,
                min(time) AS first, min(first) OVER (PARTITION BY service_name) AS earliest
            FROM runs
            WHERE origin = 'production' AND {STREAM}
                AND time >= $__fromTime_ms - INTERVAL 1 DAY AND time < $__toTime_ms
            GROUP BY service_name, release)
        WHERE first >= $__fromTime_ms AND first > earliest AND release != '(none)'
        ORDER BY time DESC LIMIT 100""",
)

ALERTS = Annotation(
    name="Alerts",
    colour="red",
    sql=f"""
        SELECT started AS time, ifNull(ended, greatest(started, now64(9, 'UTC'))) AS timeEnd,
            concat(monitor, ': ', {CHANGE}, ' ', {CULPRITS}) AS text
        FROM alerts
        WHERE started < $__toTime_ms AND timeEnd >= $__fromTime_ms AND {STREAM}
        ORDER BY time DESC LIMIT 100""",
)

ANNOTATIONS = (RELEASES, ALERTS)
