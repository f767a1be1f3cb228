"""Grafana's alert rules. They run on its server, where a dashboard's variables do not exist."""

from goldspan_dashboards.boards.health import SILENT_SECONDS
from goldspan_dashboards.grafana.queries import of_rule
from goldspan_dashboards.grafana.setup import Json, Setup
from goldspan_dashboards.sql import named

GROUP = "goldspan"
SILENT_MINUTES = 30
LAGGING_MINUTES = 10

# Each row is one alert, and its text columns are that alert's labels. A label that changed would
# page again, which is why the figures, which move with every reading, are left to the link.
# A new finding or a new likeliest culprit does change a label, and is meant to.
_FIRING = f"""
    SELECT id, monitor, {named("service")} AS service_name,
        {named("environment")} AS environment_name,
        if(empty(culprits.value), 'none found',
            concat(culprits.dimension[1], ' = ', culprits.value[1])) AS culprit,
        arrayStringConcat(monitors, ', ') AS findings,
        toFloat64(1) AS firing
    FROM alerts WHERE state = 'firing'"""

# One cause gives one alert: a collector that is down is not also silent, or without workers.
_STALLED = f"""
    WITH (
        SELECT if(countIf(live) = 0, minOrNull(quiet_seconds), NULL) FROM heartbeats
        WHERE role != 'worker') AS down_seconds
    SELECT problem, toFloat64(greatest(assumeNotNull(intDiv(seconds, 60)), 1)) AS minutes FROM (
        SELECT 'down' AS problem, down_seconds AS seconds, 0 AS limit_minutes
        UNION ALL
        SELECT 'silent', toFloat64({SILENT_SECONDS}), {SILENT_MINUTES} WHERE down_seconds IS NULL
        UNION ALL
        SELECT concat('without a worker for shard ', name), 60, 0 FROM shards
        WHERE NOT worked AND down_seconds IS NULL
        UNION ALL
        SELECT 'stalled', 60, 0 FROM heartbeats WHERE live AND notEmpty(stalled) LIMIT 1
        UNION ALL
        SELECT 'lagging', maxOrNull(waited_seconds), {LAGGING_MINUTES}
        FROM backlog WHERE NOT deferred)
    WHERE seconds > 60 * limit_minutes"""


QUERIES = (
    of_rule(
        "alerts", _FIRING, "id monitor service_name environment_name culprit findings", "firing"
    ),
    of_rule("evaluator", _STALLED, "problem", "minutes"),
)


def rules(setup: Setup) -> list[Json]:
    firing, stalled = map(setup.target, QUERIES)
    return [
        _rule(
            uid="goldspan-alerts",
            title="goldspan alert",
            query=firing,
            wait="0s",  # The monitors have weighed the evidence already.
            on_error="KeepLast",  # The other rule reports a database that is down.
            summary="{{ $labels.findings }} changed in {{ $labels.service_name }}. "
            "Likeliest culprit: {{ $labels.culprit }}.",
            description=setup.page("/alerts/{{ $labels.id }}"),
        ),
        _rule(
            uid="goldspan-evaluator",
            title="goldspan is silent or lagging",
            query=stalled,
            wait="2m",
            on_error="Error",
            summary="The evaluator has been {{ $labels.problem }} for at least "
            "{{ $values.B.Value }} min, so its alerts may be missing.",
            description="Down: no receiver writes heartbeats. Silent: the collector is up, but no "
            "span has arrived; check the agent's exporter. Without a worker: start one for that "
            "shard. Stalled: restart the process that the health dashboard names. "
            "Lagging: traces wait for the worker, the judge or the monitors.",
        ),
    ]


def _rule(
    *, uid: str, title: str, query: Json, wait: str, on_error: str, summary: str, description: str
) -> Json:
    above_zero = [{"evaluator": {"type": "gt", "params": [0]}}]
    return {
        "uid": uid,
        "title": title,
        "condition": "C",
        "data": [
            {
                "refId": "A",
                "datasourceUid": query["datasource"]["uid"],
                "relativeTimeRange": {"from": 600, "to": 0},
                "model": query,
            },
            _expression("B", type="reduce", expression="A", reducer="last"),
            _expression("C", type="threshold", expression="B", conditions=above_zero),
        ],
        "for": wait,
        "noDataState": "OK",  # No rows, no alerts.
        "execErrState": on_error,
        "labels": {"source": "goldspan"},
        "annotations": {"summary": summary, "description": description},
    }


def _expression(ref: str, **model: object) -> Json:
    return {"refId": ref, "datasourceUid": "__expr__", "model": {"refId": ref, **model}}
