"""The column types that several tables have."""

TIME = "DateTime64(9, 'UTC') CODEC(Delta, ZSTD)"
LABEL = "LowCardinality(Nullable(String))"
TEXT = "Nullable(String) CODEC(ZSTD(3))"
# The two parts of a run's id. `root_id` is empty where the id is the trace id.
RUN_ID = """
    trace_id String CODEC(ZSTD),
    root_id String CODEC(ZSTD),
    run_id String DEFAULT if(root_id = '', trace_id, concat(root_id, '-', trace_id)) CODEC(ZSTD)
"""
