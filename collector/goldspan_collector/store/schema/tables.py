"""The tables, and the views through which figures are read.

Each table is written as it is today. A store of an older SCHEMA_VERSION gets the tables and columns
that it lacks, so a new column needs a default that is right for the rows stored before it.
Partitions follow our own clock, since a sender's may be anywhere. They are days or weeks, which
retention drops whole.
"""

from goldspan_collector.store.schema.failure_tables import (
    FAILURE_ARRAYS,
    FAILURE_COLUMNS,
    FAILURE_TABLES,
    FAILURE_VIEWS,
)
from goldspan_collector.store.schema.monitor_tables import MONITOR_TABLES, MONITOR_VIEWS, WRITTEN_AT
from goldspan_collector.store.schema.process_tables import PROCESS_TABLES, PROCESS_VIEWS
from goldspan_collector.store.table import Table, View
from goldspan_dashboards.failures import CONVERSATION
from goldspan_dashboards.problems import SUSPECT
from goldspan_dashboards.rates import COUNTS, WEIGHTS
from goldspan_dashboards.rollups import SUMMED_BY, listed_days
from goldspan_stats.clustered import GROUPS

_TIME = "DateTime64(9, 'UTC') CODEC(Delta, ZSTD)"
_LABEL = "LowCardinality(Nullable(String))"
_TEXT = "Nullable(String) CODEC(ZSTD(3))"
# The two parts of a run's id. `root_id` is empty where the id is the trace id.
_RUN_ID = """
    trace_id String CODEC(ZSTD),
    root_id String CODEC(ZSTD),
    run_id String DEFAULT if(root_id = '', trace_id, concat(root_id, '-', trace_id)) CODEC(ZSTD)
"""

SCHEMA_VERSION = 2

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
        service {_LABEL},
        environment {_LABEL},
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
        arrived {_TIME},
        written UInt64 CODEC(Delta, ZSTD),
        fault {_LABEL},
        has_branches Bool,
        service {_LABEL},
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
        {_RUN_ID},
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

# What runs and scores both carry, so that no figure needs a join. A row is `deleted` when a late
# span joins its run to another or splits it, so a query with FINAL also needs `NOT deleted`.
_DIMENSIONS = f"""
    time {_TIME},
    {_RUN_ID},
    deleted Bool,
    arrived {_TIME},
    written UInt64 CODEC(Delta, ZSTD),
    origin LowCardinality(String),
    service {_LABEL},
    environment {_LABEL},
    version {_LABEL},
    prompt_version {_LABEL},
    model {_LABEL},
    intent {_LABEL},
    agent {_LABEL},
    session_id Nullable(String) CODEC(ZSTD),
    user_id Nullable(String) CODEC(ZSTD),
    dimensions Map(LowCardinality(String), String) CODEC(ZSTD),
    upstream_rate Float64 CODEC(ZSTD),
    case_id {_LABEL}
"""

# Numbers for joining and grouping, which take a fraction of the ids' time to read.
_HASHES = f"""
    run_hash UInt64 MATERIALIZED cityHash64(run_id),
    conversation_hash UInt64 MATERIALIZED cityHash64({CONVERSATION}),
    conversation_group UInt16 MATERIALIZED CRC32({CONVERSATION}) % {GROUPS}
"""
_HASH_NAMES = "run_hash, conversation_hash, conversation_group"  # `SELECT *` leaves them out.

# `failures_known` is false for the runs of schema 1, which are in no failure mode's share.
RUNS = Table(
    name="run_rows",
    columns=f"""
        {_DIMENSIONS},
        revision UInt64,
        scored_revision UInt64,
        caller_id Nullable(String) CODEC(ZSTD),
        latency_ms Nullable(Float64) CODEC(ZSTD),
        span_count UInt32,
        error Bool,
        error_type {_LABEL},
        cancelled Bool,
        truncated Bool,
        truncated_parts Array(LowCardinality(String)),
        truncated_by Array(LowCardinality(String)),
        lacks_input Bool,
        lacks_output Bool,
        confidence Nullable(Float64) CODEC(ZSTD),
        llm_fallback Nullable(Bool),
        cache_hit Nullable(Bool),
        intent_predicted Bool,
        empty_result Nullable(Bool),
        input_hash UInt16,
        output_hash UInt16,
        case_similarity Nullable(Float32),
        llm_calls UInt32,
        unpriced_calls UInt32,
        input_tokens Nullable(UInt64) CODEC(ZSTD),
        output_tokens Nullable(UInt64) CODEC(ZSTD),
        cache_read_tokens Nullable(UInt64) CODEC(ZSTD),
        cache_write_tokens Nullable(UInt64) CODEC(ZSTD),
        cost_usd Nullable(Float64) CODEC(ZSTD),
        response_hashes Array(UInt64),
        `calls.model` Array({_LABEL}),
        `calls.requested_model` Array({_LABEL}),
        `calls.error` Array(Bool),
        `calls.input_tokens` Array(Nullable(UInt64)) CODEC(ZSTD),
        `calls.output_tokens` Array(Nullable(UInt64)) CODEC(ZSTD),
        `calls.cache_read_tokens` Array(Nullable(UInt64)) CODEC(ZSTD),
        `calls.cost_usd` Array(Nullable(Float64)) CODEC(ZSTD),
        `calls.pricing` Array(String) CODEC(ZSTD),
        `tools.name` Array(LowCardinality(String)),
        `tools.error` Array(Bool),
        `tools.latency_ms` Array(Nullable(Float32)) CODEC(ZSTD),
        `steps.span_id` Array(String) CODEC(ZSTD),
        `steps.parent_id` Array(Nullable(String)) CODEC(ZSTD),
        `steps.kind` Array(LowCardinality(String)),
        `steps.name` Array(LowCardinality(String)),
        `steps.offset_ms` Array(Float32) CODEC(ZSTD),
        `steps.latency_ms` Array(Float32) CODEC(ZSTD),
        `steps.error` Array(Bool),
        input {_TEXT},
        output {_TEXT},
        search_words {_TEXT},
        failures_known Bool,
        {FAILURE_COLUMNS},
        {_HASHES}
    """,
    version="written",
    partition_by="toMonday(arrived)",
    order_by="time, trace_id, root_id",
    content=("input", "output", "search_words", "failure_texts"),
    granularity=2048,
)

# One row for each run and scorer, whether or not the run was drawn for that scorer's sample.
SCORES = Table(
    name="score_rows",
    columns=f"""
        {_DIMENSIONS},
        name LowCardinality(String),
        scorer_version LowCardinality(String),
        status Enum8('ok' = 1, 'skipped' = 2, 'error' = 3, 'waiting' = 4),
        cause {_LABEL},
        value Nullable(Float64) CODEC(ZSTD),
        passed Nullable(Bool),
        cost_usd Nullable(Float64) CODEC(ZSTD),
        attempts UInt8,
        stored_ns UInt64 CODEC(Delta, ZSTD),
        probability Float64 CODEC(ZSTD),
        drawn Bool,
        prediction Nullable(Float64) CODEC(ZSTD),
        guide_value Nullable(Float64) CODEC(ZSTD),
        sampling_reason Nullable(String) CODEC(ZSTD),
        reason {_TEXT},
        details {_TEXT},
        features {_TEXT},
        {FAILURE_COLUMNS},
        {_HASHES},
        INDEX stored stored_ns TYPE minmax GRANULARITY 32
    """,
    version="written",
    partition_by="toMonday(arrived)",
    order_by="time, trace_id, name, root_id",
    content=("reason", "details", "features", "failure_texts"),
    granularity=2048,
)

# The daily rollups, which `store.rollups` keeps. This one has the sums that a rate is made of.
SCORE_SUMS = Table(
    name="score_sums",
    columns=f"""
        {", ".join(f"{name} {_LABEL}" for name in SUMMED_BY)},
        time DateTime('UTC'),
        name LowCardinality(String),
        scorer_version LowCardinality(String),
        conversation_group UInt16,
        last_verdict Int64,
        {", ".join(f"sum_{name} UInt32" for name in COUNTS)},
        {", ".join(f"sum_{name} Float64" for name in WEIGHTS)}
    """,
    partition_by="toDate(time)",
    order_by="name, scorer_version, conversation_group",
)

# A copy of the scores that failed or have a chance of failing, without their content.
SUSPECT_SCORES = Table(
    name="suspect_score_rows",
    columns=f"""
        {_DIMENSIONS},
        name LowCardinality(String),
        status Enum8('ok' = 1, 'skipped' = 2, 'error' = 3, 'waiting' = 4),
        cause {_LABEL},
        value Nullable(Float64) CODEC(ZSTD),
        passed Nullable(Bool),
        probability Float64 CODEC(ZSTD),
        prediction Nullable(Float64) CODEC(ZSTD),
        {FAILURE_ARRAYS},
        run_hash UInt64,
        conversation_hash UInt64
    """,
    partition_by="toDate(time)",
    order_by="notEmpty(failure_ids), time, trace_id",
)
SUSPECT_COLUMNS = ", ".join(SUSPECT_SCORES.column_names)

# The latest row lists the days whose rollups hold every score with a `stored_ns` up to `as_of_ns`.
ROLLUP_STATES = Table(
    name="rollup_states",
    columns="id UInt8, version UInt64, as_of_ns UInt64, days Array(Date32)",
    version="version",
    order_by="id",
)

# What users and other evaluators said of a run, as it came in the run's trace.
FEEDBACK = Table(
    name="feedback_rows",
    columns=f"""
        {_DIMENSIONS},
        name LowCardinality(String),
        given_ns UInt64,
        value Nullable(Float64),
        label {_LABEL},
        comment {_TEXT}
    """,
    version="written",
    partition_by="toMonday(arrived)",
    order_by="time, trace_id, name, given_ns, root_id",
    content=("comment",),
)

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

# A history: each row is a person's verdict (`passed`), or a draw for the labelling queue
# (`probability`, given that the run was judged).
LABELS = Table(
    name="label_rows",
    columns=f"""
        time {_TIME},
        {_RUN_ID},
        name LowCardinality(String),
        written UInt64,
        passed Nullable(Bool),
        probability Nullable(Float64),
        author {_LABEL},
        comment {_TEXT}
    """,
    version="written",
    partition_by=f"toMonday({WRITTEN_AT})",
    order_by="time, trace_id, name, written, root_id",
    content=("comment",),
)

# Every paid call, by when it was made: a verdict that is later replaced was still paid for.
SPEND = Table(
    name="spend_rows",
    columns=f"""
        time {_TIME},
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
        time {_TIME},
        id String,
        service LowCardinality(String),
        version {_LABEL},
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
        document {_TEXT},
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
        reason {_LABEL},
        accepted UInt64,
        rejected UInt64,
        refused_requests UInt64,
        dropped UInt64,
        report_id String CODEC(ZSTD),
        service {_LABEL}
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


def _without_content(table: Table) -> str:
    hashes = f", {_HASH_NAMES}" * (table in (RUNS, SCORES))
    return f"SELECT * EXCEPT ({', '.join(table.content)}){hashes} FROM {table.name} FINAL"


# Views hold no data, and are made anew when they change. Only `*_texts` show conversation text.
VIEWS = (
    View(name="runs", query=f"{_without_content(RUNS)} WHERE NOT deleted"),
    View(name="scores", query=f"{_without_content(SCORES)} WHERE NOT deleted"),
    View(name="feedback", query=f"{_without_content(FEEDBACK)} WHERE NOT deleted"),
    View(
        name="rolled_up_days",
        query="""
            WITH assumeNotNull((
                SELECT argMax((days, as_of_ns), version) FROM rollup_states)) AS state
            SELECT arrayJoin(state.1) AS day,
                toDateTime64(day, 9, 'UTC') AS begins, toDateTime64(day + 1, 9, 'UTC') AS ends
            WHERE day NOT IN (
                SELECT DISTINCT toDate32(time) FROM score_rows
                WHERE notEmpty(state.1) AND stored_ns > state.2)
        """,
    ),
    View(
        name="suspect_scores",
        query=f"""
            SELECT {SUSPECT_COLUMNS} FROM scores
            WHERE {SUSPECT} AND toDate32(time) NOT IN {listed_days()}
            UNION ALL
            SELECT * FROM suspect_score_rows WHERE toDate32(time) IN {listed_days()}
        """,
    ),
    View(name="labels", query=_without_content(LABELS)),
    View(name="spend", query="SELECT * FROM spend_rows FINAL"),
    View(name="ingest", query="SELECT * FROM ingest_rows"),
    View(
        name="left_out",  # The traces that are stored but could not be read, by time of arrival.
        query="""SELECT arrived AS time, trace_id, service, fault FROM traces FINAL
            WHERE trace_id GLOBAL IN (SELECT trace_id FROM traces WHERE fault IS NOT NULL)
                AND fault IS NOT NULL""",
    ),
    View(
        name="evaluations",
        query="SELECT * EXCEPT ('^(results\\\\.|document)') FROM evaluation_rows FINAL",
    ),
    View(name="run_texts", query=f"SELECT *, {_HASH_NAMES} FROM run_rows FINAL WHERE NOT deleted"),
    View(
        name="score_texts", query=f"SELECT *, {_HASH_NAMES} FROM score_rows FINAL WHERE NOT deleted"
    ),
    *FAILURE_VIEWS,
    *MONITOR_VIEWS,
    *PROCESS_VIEWS,
)
