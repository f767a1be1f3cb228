"""The list of all tables, and the small ones that belong to no other module here.

Each table is written as it is today. A store of an older SCHEMA_VERSION gets the tables and columns
that it lacks, so a new column needs a default that is right for the rows stored before it.
Partitions follow our own clock, since a sender's may be anywhere. They are days or weeks, which
retention drops whole.
"""

from goldspan_collector.store.schema.columns import LABEL, TEXT, TIME
from goldspan_collector.store.schema.failure_tables import (
    FAILURE_TABLES,
)
from goldspan_collector.store.schema.monitor_tables import MONITOR_TABLES
from goldspan_collector.store.schema.process_tables import PROCESS_TABLES
from goldspan_collector.store.schema.run_tables import (
    FEEDBACK,
    LABELS,
    ROLLUP_STATES,
    RUNS,
    SCORE_SUMS,
    SCORES,
    SUSPECT_SCORES,
)
from goldspan_collector.store.schema.trace_tables import (
    BRANCHES,
    RECEIPTS,
    RECORDS,
    RUN_LOCATIONS,
    TRACES,
)
from goldspan_collector.store.table import Table

SCHEMA_VERSION = 2

# Evaluation events that have a response id which no run has yet. They wait for an hour.
WAITING_FEEDBACK = Table(
    name="waiting_feedback",
    columns="""
        key String,
        arrived DateTime('UTC') DEFAULT now(),
        time_ns UInt64,
        resource String,
        scope String,
        payload String
    """,
    order_by="key",
)

# The scores that have been sent on to another backend, each as a hash.
EXPORTED = Table(
    name="exported_scores",
    columns="stored_ns UInt64 CODEC(Delta, ZSTD), key UInt64, sent DateTime('UTC') DEFAULT now()",
    partition_by="toMonday(sent)",
    order_by="stored_ns",
)

# Every paid call, by when it was made: a verdict that is later replaced was still paid for.
SPEND = Table(
    name="spend_rows",
    columns=f"""
        time {TIME},
        trace_id String CODEC(ZSTD),
        name LowCardinality(String),
        cost_usd Float64
    """,
    version="time",
    partition_by="toMonday(time)",
    order_by="time, trace_id, name",
)

# `results` holds the cases that have a verdict; `document` is all that was sent.
EVALUATIONS = Table(
    name="evaluation_rows",
    columns=f"""
        time {TIME},
        id String,
        service LowCardinality(String),
        version {LABEL},
        agent LowCardinality(String),
        cases_version LowCardinality(String),
        canary Bool,
        cases UInt32,
        unscored UInt32,
        passed UInt32,
        low Nullable(Float64),
        high Nullable(Float64),
        gate_passed Bool,
        cost_usd Nullable(Float64),
        `results.id` Array(String) CODEC(ZSTD),
        `results.fingerprint` Array(String) CODEC(ZSTD),
        `results.passed` Array(Bool),
        document {TEXT},
        arrived DateTime('UTC') DEFAULT now()
    """,
    version="time",
    partition_by="toMonday(arrived)",
    order_by="time, id",
    content=("document",),
    granularity=64,
)

# What each receiver took and turned down, every few seconds. Resends count here too.
# A row with a `report_id` counts spans that a sender dropped. A resend stores it again.
INGEST = Table(
    name="ingest_rows",
    columns=f"""
        time DateTime('UTC') DEFAULT now() CODEC(Delta, ZSTD),
        reason {LABEL},
        accepted UInt64,
        rejected UInt64,
        refused_requests UInt64,
        dropped UInt64,
        report_id String CODEC(ZSTD),
        service {LABEL}
    """,
    partition_by="toMonday(time)",
    order_by="time",
)

SECRETS = Table(
    name="secrets",
    columns="name String, value String, created DateTime64(6, 'UTC') DEFAULT now64(6)",
    order_by="name",
)

# Browser sessions that were signed out before their cookie expired.
ENDED_SESSIONS = Table(
    name="ended_sessions",
    columns="id String, expires DateTime('UTC')",
    partition_by="toMonday(expires)",
    order_by="id",
)

# Content that arrived before the latest of these times has expired.
EXPIRIES = Table(
    name="expiries",
    columns="name String, before DateTime('UTC')",
    version="before",
    order_by="name",
)

# What is being erased: a whole trace, or the runs and records of one that request `part` found.
# An entry moves on like a receipt, and is itself erased in the end.
ERASURES = Table(
    name="erasures",
    columns="""
        trace_id String,
        step UInt64,
        stage Enum8('rows' = 0, 'files' = 1, 'watching' = 2),
        since DateTime('UTC') DEFAULT now(),
        part UInt64,
        run_ids Array(String),
        record_ids Array(String),
        awaited_ids Array(String)
    """,
    version="step",
    order_by="trace_id, part",
)

TABLES = (
    *(RECORDS, RECEIPTS, TRACES, RUN_LOCATIONS, BRANCHES, RUNS, SCORES, FEEDBACK, LABELS, SPEND),
    *(
        EVALUATIONS,
        INGEST,
        WAITING_FEEDBACK,
        EXPORTED,
        SECRETS,
        EXPIRIES,
        ENDED_SESSIONS,
        ERASURES,
        *(SCORE_SUMS, SUSPECT_SCORES, ROLLUP_STATES),
        *FAILURE_TABLES,
        *MONITOR_TABLES,
        *PROCESS_TABLES,
    ),
)
