"""The tables of runs, their scores, feedback and labels, and the daily rollups of the scores."""

from goldspan_collector.store.schema.columns import LABEL, RUN_ID, TEXT, TIME
from goldspan_collector.store.schema.failure_tables import (
    FAILURE_ARRAYS,
    FAILURE_COLUMNS,
)
from goldspan_collector.store.schema.monitor_tables import WRITTEN_AT
from goldspan_collector.store.table import Table
from goldspan_dashboards.failures import CONVERSATION
from goldspan_dashboards.rates import COUNTS, WEIGHTS
from goldspan_dashboards.rollups import SUMMED_BY
from goldspan_stats.clustered import GROUPS

# What runs and scores both carry, so that no figure needs a join. A row is `deleted` when a late
# span joins its run to another or splits it, so a query with FINAL also needs `NOT deleted`.
_DIMENSIONS = f"""
    time {TIME},
    {RUN_ID},
    deleted Bool,
    arrived {TIME},
    written UInt64 CODEC(Delta, ZSTD),
    origin LowCardinality(String),
    service {LABEL},
    environment {LABEL},
    version {LABEL},
    prompt_version {LABEL},
    model {LABEL},
    intent {LABEL},
    agent {LABEL},
    session_id Nullable(String) CODEC(ZSTD),
    user_id Nullable(String) CODEC(ZSTD),
    dimensions Map(LowCardinality(String), String) CODEC(ZSTD),
    upstream_rate Float64 CODEC(ZSTD),
    case_id {LABEL}
"""

# Numbers for joining and grouping, which take a fraction of the ids' time to read.
_HASHES = f"""
    run_hash UInt64 MATERIALIZED cityHash64(run_id),
    conversation_hash UInt64 MATERIALIZED cityHash64({CONVERSATION}),
    conversation_group UInt16 MATERIALIZED CRC32({CONVERSATION}) % {GROUPS}
"""
HASH_NAMES = "run_hash, conversation_hash, conversation_group"  # `SELECT *` leaves them out.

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
        error_type {LABEL},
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
        `calls.model` Array({LABEL}),
        `calls.requested_model` Array({LABEL}),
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
        input {TEXT},
        output {TEXT},
        search_words {TEXT},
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
        cause {LABEL},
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
        reason {TEXT},
        details {TEXT},
        features {TEXT},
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
        {", ".join(f"{name} {LABEL}" for name in SUMMED_BY)},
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
        cause {LABEL},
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
        label {LABEL},
        comment {TEXT}
    """,
    version="written",
    partition_by="toMonday(arrived)",
    order_by="time, trace_id, name, given_ns, root_id",
    content=("comment",),
)

# A history: each row is a person's verdict (`passed`), or a draw for the labelling queue
# (`probability`, given that the run was judged).
LABELS = Table(
    name="label_rows",
    columns=f"""
        time {TIME},
        {RUN_ID},
        name LowCardinality(String),
        written UInt64,
        passed Nullable(Bool),
        probability Nullable(Float64),
        author {LABEL},
        comment {TEXT}
    """,
    version="written",
    partition_by=f"toMonday({WRITTEN_AT})",
    order_by="time, trace_id, name, written, root_id",
    content=("comment",),
)
