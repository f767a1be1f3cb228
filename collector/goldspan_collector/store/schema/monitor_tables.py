"""The tables of monitors and alerts. A service or environment that has no name is ''."""

from goldspan_collector.store.table import Table, View

_TIME = "DateTime64(9, 'UTC')"
WRITTEN_AT = "toDateTime(intDiv(written, 1000000000), 'UTC')"
_STREAM = "service LowCardinality(String), environment LowCardinality(String)"

# The columns from `monitor` to `examples` repeat the heading finding, for dashboards.
ALERTS = Table(
    name="alert_rows",
    columns=f"""
        id String,
        written UInt64,
        {_STREAM},
        opened {_TIME},
        resolved Nullable({_TIME}),
        withdrawn Bool,
        started {_TIME},
        ended Nullable({_TIME}),
        monitor String,
        baseline Float64,
        current Float64,
        unit LowCardinality(String),
        `culprits.dimension` Array(String),
        `culprits.value` Array(String),
        examples Array(String),
        findings String CODEC(ZSTD),
        modes String DEFAULT '[]' CODEC(ZSTD),
        monitors Array(String) DEFAULT [monitor]
    """,
    version="written",
    order_by="service, environment, id",
)

# Apart from the alert, so that a monitor which is just rewriting it cannot undo an acceptance.
ACCEPTANCES = Table(
    name="alert_acceptances",
    columns=f"id String, accepted {_TIME}, latest_run {_TIME}",
    order_by="id",
)

# `webhook` is a hash, as a webhook's address is a secret.
DELIVERIES = Table(
    name="alert_deliveries",
    columns=f"""
        id String,
        opened {_TIME},
        webhook String,
        state LowCardinality(String),
        attempts UInt32,
        delivered Bool,
        tried {_TIME},
        fault String
    """,
    version="attempts",
    order_by="id, opened, webhook, state",
)

# The last reading in each minute of run time. For a fixed limit, the baseline is the limit.
# A figure that is not known yet is NaN here, and NULL in the view.
READINGS = Table(
    name="monitor_reading_rows",
    columns=f"""
        time DateTime('UTC') CODEC(Delta, ZSTD),
        {_STREAM},
        monitor LowCardinality(String),
        written UInt64 CODEC(Delta, ZSTD),
        baseline Float64 CODEC(ZSTD),
        current Float64 CODEC(ZSTD),
        firing Bool,
        state LowCardinality(String) DEFAULT if(firing, 'firing', 'quiet')
    """,
    version="written",
    partition_by=f"toMonday({WRITTEN_AT})",
    order_by="time, service, environment, monitor",
)

# When each stream's newest trace arrived. It is kept only while silence is watched for.
STREAMS = Table(
    name="monitored_streams",
    columns=f"{_STREAM}, arrived {_TIME}",
    version="arrived",
    order_by="service, environment",
)

MONITOR_TABLES = (ALERTS, ACCEPTANCES, DELIVERIES, READINGS, STREAMS)
MONITOR_VIEWS = (
    View(
        name="alert_states",
        query="""
            SELECT a.* EXCEPT (resolved, ended), coalesce(a.resolved, c.accepted) AS resolved,
                coalesce(a.ended, c.latest_run) AS ended, c.latest_run AS accepted,
                if(a.resolved IS NULL AND c.accepted IS NULL, 'firing', 'resolved') AS state
            FROM alert_rows AS a FINAL LEFT JOIN (
                SELECT id AS alert, minOrNull(accepted) AS accepted,
                    minOrNull(latest_run) AS latest_run
                FROM alert_acceptances GROUP BY id
            ) AS c ON a.id = c.alert
        """,
    ),
    View(
        name="alerts",
        query="SELECT * EXCEPT (findings, withdrawn) FROM alert_states WHERE NOT withdrawn",
    ),
    View(
        name="monitor_readings",
        query=f"""
            SELECT time, service, environment, monitor, written, firing, state,
                {WRITTEN_AT} AS checked, if(isNaN(r.baseline), NULL, r.baseline) AS baseline,
                if(isNaN(r.current), NULL, r.current) AS current
            FROM monitor_reading_rows AS r FINAL
        """,
    ),
)
