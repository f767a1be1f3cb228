"""Failure modes. Runs and scores carry their own failures, so these tables hold only the rest."""

from goldspan_collector.store.table import Table, View

# Of runs and of scores: an entry for each failure. `failure_texts` is a JSON list, and content.
FAILURE_ARRAYS = """
    failure_ids Array(String) CODEC(ZSTD),
    failure_kinds Array(LowCardinality(String)),
    failure_tools Array(LowCardinality(String)),
    failure_labels Array(String) CODEC(ZSTD),
    failure_recovered Array(Nullable(Bool))
"""
FAILURE_COLUMNS = f"{FAILURE_ARRAYS}, failure_texts Nullable(String) CODEC(ZSTD(3))"

# What people have decided about a mode. One without a row is open. `old_versions` are those in
# which a resolved mode is still expected, each as a service, a tab and a version.
FAILURE_STATES = Table(
    name="failure_state_rows",
    columns="""
        id String,
        written UInt64,
        state LowCardinality(String),
        name String,
        merged_into String,
        resolved_ns UInt64,
        old_versions Array(String)
    """,
    version="written",
    order_by="id",
)

# What the judge called a mode. It may quote the runs in `sources`, and goes when one is erased.
FAILURE_NAMES = Table(
    name="failure_name_rows",
    columns="""
        id String,
        written UInt64,
        oldest_source DateTime('UTC'),
        sources Array(String),
        name Nullable(String)
    """,
    version="written",
    order_by="id",
    content=("name",),
)

FAILURE_TABLES = (FAILURE_STATES, FAILURE_NAMES)
FAILURE_VIEWS = (View(name="failure_states", query="SELECT * FROM failure_state_rows FINAL"),)
