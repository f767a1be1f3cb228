"""The pieces from which panels' queries are made."""

from goldspan_dashboards.rates import rate_query

# What every dashboard can be narrowed by. Each is a column of `runs` and `scores`.
FILTERS = ("service", "environment", "version", "model", "intent")
TRACE_VARIABLE = "trace"


def chosen(*filters: str) -> str:
    return " AND ".join(f"$__conditionalAll({f} IN (${{{f}:singlequote}}), ${f})" for f in filters)


# Not `$__timeFilter`, which rounds to seconds and includes its end, unlike the API.
PERIOD = "time >= $__fromTime_ms AND time < $__toTime_ms"
PRODUCTION = f"origin = 'production' AND {PERIOD} AND {chosen(*FILTERS)}"
# Monitors and alerts belong to a service and an environment, and to nothing narrower.
STREAM = chosen("service", "environment")
RUNS = f"runs WHERE {PRODUCTION}"
SCORES = f"scores WHERE {PRODUCTION}"


def named(column: str) -> str:
    """A dimension as a label, which cannot be NULL."""
    return f"toString(ifNull(nullIf({column}, ''), '(none)'))"


def ratio(part: str, whole: str) -> str:
    return f"{part} / nullIf({whole}, 0)"


def over_time(columns: str, source: str = RUNS, by: str = "") -> str:
    """`columns` for each interval. An alias `time` beside the filter would hide the column."""
    return f"""
        SELECT bucket AS time, * EXCEPT bucket FROM (
            SELECT $__timeInterval(time) AS bucket, {columns}
            FROM {source}
            GROUP BY bucket{f", {by}" if by else ""})
        ORDER BY time{f", {by}" if by else ""}"""


def leading(expression: str, source: str = RUNS, weight: str = "count()") -> str:
    """A label that keeps the eight greatest values apart, so that a chart stays readable."""
    top = f"SELECT {expression} AS one FROM {source} GROUP BY one ORDER BY {weight} DESC, one"
    return f"if({expression} IN ({top} LIMIT 8), {expression}, '(other)')"


def rates(scorers: tuple[str, ...] = (), **by: str) -> str:
    """A subquery of failure rates, for all scorers or for those given."""
    names = ", ".join(f"'{name}'" for name in scorers)
    return f"({rate_query(PRODUCTION + (f' AND name IN ({names})' if names else ''), by)})"


def figure(value: str) -> str:
    """One of an alert's figures as text, since each row of `alerts` has a unit of its own."""
    return f"""multiIf(
        unit = 'share', concat(toString(round(100 * {value}, 1)), '%'),
        unit = 'usd', concat('USD ', toString(round({value}, 6))),
        trimRight(concat(toString(round({value}, if(abs({value}) < 10, 2, 0))), ' ', unit)))"""


CHANGE = f"concat({figure('baseline')}, ' → ', {figure('current')})"
CULPRITS = """arrayStringConcat(
    arrayMap((d, v) -> concat(d, ' = ', v), culprits.dimension, culprits.value), ', ')"""
