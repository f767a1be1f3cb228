"""How the traffic and the agent's behaviour have changed."""

from goldspan_dashboards.panel import HIGH, LOST, LOW, TIME, Column, Dashboard, Panel, label
from goldspan_dashboards.sql import (
    ERROR_RATE,
    FULLY_PRICED,
    GROUNDEDNESS,
    PERIOD,
    RUNS,
    STREAM,
    UNSUPPORTED,
    USAGE,
    figure,
    named,
    over_time,
    rates,
    stacked,
)
from goldspan_stats.drift.incidents import WORSE_SUFFIX
from goldspan_stats.drift.metrics import LEVELS, TOPICS

_READINGS = f"monitor_readings WHERE {PERIOD} AND {STREAM}"
_NO_READINGS = "No monitor has looked at a run of this period."
# Readings carry no unit. Every other monitor watches a share.
_UNITS = {name: unit for name, (unit, _) in LEVELS.items()} | {
    "confidence": "",
    "p95_latency_limit": "ms",
    "daily_cost_limit": "usd",
}
_BY_VERSION = rates(GROUNDEDNESS, service_name=named("service"), release=named("version"))

INTENT_MIX = Panel(
    id="intent-mix",
    title="Intent mix",
    description="Each intent's share of the runs.",
    kind="series",
    stacked=True,
    points=24,
    sql=f"""
        SELECT time, slice, amount / sum(amount) OVER (PARTITION BY time) AS share
        FROM ({stacked("intent", "count()")}) ORDER BY time, slice""",
    columns=(TIME, label("slice", "Intent"), Column("share", "Share", "share")),
)

CONFIDENCE = Panel(
    id="confidence",
    title="Confidence",
    description="How sure the agent was of the intent, in the runs where it said so.",
    kind="bars",
    empty="No run reported a confidence. Set it with goldspan.record(confidence=...).",
    sql=f"""
        SELECT concat(toDecimalString(tenth / 10, 1), ' to ', toDecimalString(next / 10, 1))
            AS band, reported
        FROM (
            SELECT countResample(0, 10, 1)(
                toUInt8(least(greatest(floor(assumeNotNull(confidence) * 10), 0), 9))) AS counts
            FROM {RUNS} AND confidence IS NOT NULL HAVING count() > 0)
        ARRAY JOIN counts AS reported, range(10) AS tenth, range(1, 11) AS next
        ORDER BY tenth""",
    columns=(label("band", "Confidence"), Column("reported", "Runs", "count")),
)

FALLBACK = Panel(
    id="fallback",
    title="LLM fallback rate",
    description="Of the runs that report it, the share for which the cheap route was not enough.",
    kind="series",
    points=24,
    empty="No run reported its route. Set it with goldspan.record(llm_fallback=...).",
    sql=over_time("avg(llm_fallback) AS fallback", f"{RUNS} AND llm_fallback IS NOT NULL"),
    columns=(TIME, Column("fallback", "Fallback", "share")),
)

NEW_TOPICS = Panel(
    id="new-topics",
    title="New topics",
    description="The share of questions made of words that no other user wrote before, in the "
    "service where it is highest.",
    kind="series",
    empty="No reading in this period. Topics are compared once a service has a day of traffic.",
    sql=over_time(
        "max(current) AS novel, argMax(baseline, current) AS usual",
        f"{_READINGS} AND monitor = '{TOPICS}' AND current IS NOT NULL",
    ),
    columns=(TIME, Column("novel", "New", "share"), Column("usual", "Baseline", "share")),
)

MONITORS = Panel(
    id="monitors",
    title="Monitors",
    description="Whether each monitor is learning, quiet, firing or accepted, with its last "
    "reading in the period beside its baseline or fixed limit.",
    kind="table",
    width=12,
    empty=_NO_READINGS,
    sql=f"""
        WITH transform(replaceOne(toString(monitor), '{WORSE_SUFFIX}', ''),
            {list(_UNITS)}, {list(_UNITS.values())}, 'share') AS unit
        SELECT monitor, state, {figure("baseline")} AS usual,
            {figure("current")} AS reading,
            trimRight(concat(service, ' ', environment)) AS stream, checked
        FROM (SELECT * FROM {_READINGS} ORDER BY time DESC LIMIT 1 BY service, environment, monitor)
        ORDER BY indexOf(['firing', 'accepted', 'quiet', 'learning'], state), stream, monitor
        LIMIT 200""",
    columns=(
        Column("monitor", "Monitor"),
        Column("state", "State"),
        Column("usual", "Baseline"),
        Column("reading", "Reading"),
        Column("stream", "Service"),
        Column("checked", "Last looked", "time"),
    ),
)

AGAINST_BASELINE = Panel(
    id="against-baseline",
    title="Monitors against their baselines",
    description="Each reading divided by its baseline, so that 1 means no change.",
    kind="series",
    width=12,
    points=24,
    empty=_NO_READINGS,
    sql=over_time(
        "toString(monitor) AS name, "
        "argMax(current / baseline, abs(current / baseline - 1)) AS times",
        f"{_READINGS} AND baseline > 0",
        by="name",
    ),
    columns=(TIME, label("name", "Monitor"), Column("times", "Times the baseline", "number")),
)

VERSIONS = Panel(
    id="versions",
    title="Version against version",
    description="The main figures of each version, newest first; cost is that of the runs whose "
    "every call has a price.",
    kind="table",
    width=12,
    sql=f"""
        SELECT service_name, release, first, received, hallucination, low, high, lost, suspect,
            error_rate, fallback, mean_confidence, p95, cost_per_run
        FROM (
            SELECT {named("service")} AS service_name, {named("version")} AS release,
                min(time) AS first, count() AS received,
                {ERROR_RATE} AS error_rate, avg(llm_fallback) AS fallback,
                avg(confidence) AS mean_confidence, quantileExact(0.95)(latency_ms) AS p95,
                avg({FULLY_PRICED}) AS cost_per_run
            FROM {USAGE} GROUP BY service_name, release
        ) AS figures LEFT JOIN (
            SELECT service_name, release, {UNSUPPORTED}
            FROM {_BY_VERSION} AS r
            GROUP BY service_name, release
        ) AS verdicts USING (service_name, release)
        ORDER BY first DESC LIMIT 20""",
    columns=(
        Column("service_name", "Service"),
        Column("release", "Version"),
        Column("first", "First run", "time"),
        Column("received", "Runs", "count"),
        *(Column("hallucination", "Hallucination rate", "share"), LOW, HIGH, LOST),
        Column("suspect", "Suspect", "share"),
        Column("error_rate", "Errors", "share"),
        Column("fallback", "Fallback", "share"),
        Column("mean_confidence", "Confidence", "number"),
        Column("p95", "p95", "ms"),
        Column("cost_per_run", "Cost per run", "usd"),
    ),
)

DRIFT = Dashboard(
    id="drift",
    title="Drift",
    description="How the traffic and the agent's behaviour have changed.",
    panels=(VERSIONS, INTENT_MIX, CONFIDENCE, FALLBACK, NEW_TOPICS, MONITORS, AGAINST_BASELINE),
)
