"""The tables of spans as they came, the work queue, and the indexes that find them."""

from goldspan_collector.store.schema.columns import LABEL, RUN_ID, TIME
from goldspan_collector.store.table import Table

# Spans and log records as OTLP bytes. A resend is stored again; readers drop the copies.
# Once content has expired, `resource`, `scope` and `payload` are empty, and the row still counts.
RECORDS = Table(
    name="records",
    columns="""
        minute DateTime('UTC') CODEC(Delta, ZSTD),
        trace_id String CODEC(ZSTD),
        id FixedString(8),
        signal Enum8('span' = 1, 'log' = 2, 'feedback_span' = 3, 'feedback_log' = 4),
        time_ns UInt64 CODEC(Delta, ZSTD),
        resource String CODEC(ZSTD),
        scope String CODEC(ZSTD),
        payload String CODEC(ZSTD(1)),
        INDEX started time_ns TYPE minmax GRANULARITY 8
    """,
    partition_by="toDate(minute)",
    order_by="minute, trace_id",
    granularity=1024,
    bulky=True,
)

# The work queue. A receipt moves on by being written again with a greater `step`.
# `record_ids` is 16 hex digits for each record of the write; `root_id` names a run for the judge.
RECEIPTS = Table(
    name="receipts",
    columns=f"""
        trace_id String,
        id UInt64 DEFAULT rand64(),
        arrived DateTime64(9, 'UTC') DEFAULT now64(9),
        minute DateTime('UTC'),
        size UInt64,
        step UInt32,
        stage Enum8('received' = 0, 'incomplete' = 1, 'judging' = 2, 'monitoring' = 3, 'done' = 4),
        due DateTime64(9, 'UTC'),
        service {LABEL},
        environment {LABEL},
        root_id String,
        record_ids String
    """,
    version="step",
    partition_by="toStartOfFiveMinutes(arrived)",
    order_by="trace_id, id",
)

# From a trace id to the sorting keys of its records. `time` is that of a run stored by schema 1.
# The last three columns describe a trace that made no run.
TRACES = Table(
    name="traces",
    columns=f"""
        trace_id String CODEC(ZSTD),
        minutes Array(DateTime('UTC')) CODEC(ZSTD),
        time Nullable(DateTime64(9, 'UTC')) CODEC(ZSTD),
        arrived {TIME},
        written UInt64 CODEC(Delta, ZSTD),
        fault {LABEL},
        has_branches Bool,
        service {LABEL},
        arrival Nullable(String) CODEC(ZSTD),
        rooted Bool
    """,
    version="written",
    order_by="trace_id",
    granularity=256,
)

# From a run's id to the sorting keys of its rows and of its records.
RUN_LOCATIONS = Table(
    name="run_locations",
    columns=f"""
        {RUN_ID},
        time DateTime64(9, 'UTC') CODEC(ZSTD),
        arrived DateTime64(9, 'UTC') CODEC(ZSTD),
        written UInt64 CODEC(ZSTD),
        start_ns UInt64 CODEC(ZSTD),
        end_ns UInt64 CODEC(ZSTD),
        has_agent Bool,
        caller_id Nullable(String) CODEC(ZSTD),
        minutes Array(UInt32) CODEC(ZSTD),
        record_ids Array(String) CODEC(ZSTD),
        above_ids Array(String) CODEC(ZSTD),
        scored_revision UInt64,
        deleted Bool
    """,
    version="written",
    order_by="trace_id, root_id",
    granularity=256,
)

# A row for each record of a trace that has several runs or is read more than once.
BRANCHES = Table(
    name="branches",
    columns="""
        trace_id String CODEC(ZSTD),
        id String CODEC(ZSTD),
        parent_id String CODEC(ZSTD),
        branch String CODEC(ZSTD),
        groups_runs Bool,
        minute UInt32 CODEC(ZSTD),
        size UInt32 CODEC(ZSTD),
        written UInt64 CODEC(ZSTD)
    """,
    version="written",
    order_by="trace_id, id",
    granularity=2048,
)
