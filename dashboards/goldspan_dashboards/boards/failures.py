"""The panels of failure modes. They show labels, since a title may quote a conversation."""

from goldspan_dashboards.failures import failure_query
from goldspan_dashboards.panel import HIGH, LOW, TIME, Column, Panel, hidden
from goldspan_dashboards.sql import PRODUCTION, ROLLUP, RUNS, SERIES_ROLLUP

TOP_FAILURES = Panel(
    id="failure-modes",
    title="Top failure modes",
    description="The most frequent ways in which the agent fails, as shares of all runs, corrected "
    "for sampling and without the modes that are ignored.",
    kind="table",
    width=12,
    empty="No failure was seen in this period.",
    sql=f"""
        SELECT multiIf(given_name != '', given_name, count() OVER (PARTITION BY label) = 1, label,
                concat(label, ' (', id, ')')) AS title,
            estimate, low, high, runs, conversations, last_seen, state, id
        FROM ({failure_query(PRODUCTION, rollup=ROLLUP)})
        WHERE state != 'ignored' ORDER BY weight DESC, runs DESC, id LIMIT 5""",
    columns=(
        Column("title", "Failure mode", link="/failures/{id}"),
        Column("estimate", "Share", "share"),
        LOW,
        HIGH,
        Column("runs", "Runs seen", "count"),
        Column("conversations", "Conversations", "count"),
        Column("last_seen", "Last seen", "time"),
        Column("state", "State"),
        hidden("id"),
    ),
)


def share_over_time(mode_id: str) -> Panel:
    """One mode's share. It is 0 in an interval that has runs and none with this mode."""
    bucket = "$__timeInterval(time)"
    shares = failure_query(
        PRODUCTION,
        by=bucket,
        modes=f"mode = unhex('{mode_id.encode().hex()}')",
        rollup=SERIES_ROLLUP,
    )
    return Panel(
        id="failure-trend",
        title="Share over time",
        description="The share of all runs with this failure mode.",
        kind="series",
        points=24,
        sql=f"""
            SELECT bucket AS time, estimate FROM (
                SELECT DISTINCT {bucket} AS bucket FROM {RUNS} AND failures_known) AS intervals
            LEFT JOIN ({shares}) AS shares ON bucket = part ORDER BY time""",
        columns=(TIME, Column("estimate", "Share of runs", "share")),
    )
