"""What all dashboards share: the choices of their filters, and the events marked on each series."""

from dataclasses import dataclass

from goldspan_dashboards.dimensions import BUILT_IN, MODELS, NONE, named, values_of
from goldspan_dashboards.sql import (
    BY_VARIABLE,
    CHANGE,
    CULPRITS,
    FILTERED,
    GROUP_BY_VARIABLE,
    GROUP_VARIABLE,
    PERIOD,
    SLICE_VARIABLE,
    STREAM,
    chosen,
    chosen_as,
    if_grouped,
)

MAX_GROUPS = 12


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """Its query gives `time` and `text`, and `timeEnd` for something that lasts."""

    name: str
    colour: str
    sql: str


def choices(variable: str) -> str:
    """A variable's commonest values: `value` as `macros.escape` writes it, and `text`.

    Apart from the services themselves, they are those of the chosen services.
    """
    runs = f"runs WHERE origin = 'production' AND {PERIOD}"
    runs += "" if variable == "service" else f" AND {chosen('service')}"
    if variable in (BY_VARIABLE, GROUP_BY_VARIABLE):
        found = f"""SELECT DISTINCT text FROM (
            SELECT DISTINCT toString(arrayJoin(mapKeys(dimensions))) AS text FROM {runs} LIMIT 500
            UNION ALL SELECT arrayJoin({list(BUILT_IN)}))"""
    elif variable == GROUP_VARIABLE:
        # Without grouping there is one group, whose name adds nothing to a panel's title.
        found = f"""SELECT text FROM ({groups(MAX_GROUPS)})
            UNION ALL SELECT ' ' WHERE {if_grouped("0")}"""
    elif variable == SLICE_VARIABLE:
        found = _slices(runs)
    else:
        text = f"arrayJoin({MODELS})" if variable == "model" else named(variable)
        found = f"SELECT {text} AS text FROM {runs} GROUP BY text ORDER BY count() DESC, text"
        found += " LIMIT 500"
    return rf"""
        SELECT replaceAll(replaceAll(text, char(92), '\\x5C'), char(36), '\\x24') AS value, text
        FROM ({found}) ORDER BY text"""


def groups(limit: int) -> str:
    """The largest groups: `text` as DIMENSION=VALUE, `size` in runs, and the `total` of groups."""
    by = f"[${{{GROUP_BY_VARIABLE}:singlequote}}][1]"
    return f"""
        SELECT concat({by}, '=', _value) AS text, count() AS size, count() OVER () AS total
        FROM (
            SELECT arrayJoin({values_of(by)}) AS _value FROM runs
            WHERE NOT ({if_grouped("0")}) AND {FILTERED})
        WHERE {by} != 'model' OR {chosen_as("_value", "model")}
        GROUP BY _value ORDER BY size DESC, text LIMIT {limit:d}"""


def _slices(runs: str) -> str:
    """Each custom dimension's commonest values, and "(none)" where some runs lack one."""
    return f"""
        SELECT concat(name, '=', arrayJoin(if(covered < (SELECT count() FROM {runs}),
            arrayPushBack(held, '{NONE}'), held))) AS text
        FROM (
            SELECT name, sum(size) AS covered,
                arrayMap(pair -> pair.2, groupArraySorted(200)((-toInt64(size), one))) AS held
            FROM (
                SELECT toString((arrayJoin(CAST(dimensions, 'Array(Tuple(String, String))'))
                    AS entry).1) AS name, entry.2 AS one, count() AS size
                FROM {runs} AND one != '' GROUP BY name, one)
            GROUP BY name ORDER BY covered DESC, name LIMIT 100)"""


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
