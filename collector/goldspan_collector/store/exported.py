"""Which scores have been sent on to another backend, and which are still to be sent."""

import time
from collections.abc import Sequence

from goldspan_collector.store.client import Row, Store
from goldspan_collector.store.schema.run_tables import SCORES
from goldspan_collector.store.schema.tables import EXPORTED

# A score that is written again with the same outcome has the same key, and is not sent again.
_KEY = """cityHash64(run_id, name, scorer_version, toString(status), ifNull(value, -1),
    ifNull(passed, false))"""
_SLOWEST_INSERT_NS = 600 * 10**9  # A row may appear this long after later ones were sent.
_REMEMBERED_NS = 3600 * 10**9


def begin(store: Store) -> None:
    """Marks the time from which scores are sent, unless that is marked already."""
    if not store.tuples("SELECT 1 FROM exported_scores LIMIT 1"):
        store.insert(EXPORTED, [{"stored_ns": time.time_ns(), "key": 0}])


def unsent(store: Store, names: Sequence[str], limit: int) -> list[Row]:
    """The oldest first, each with `span_id`, its run's root span, or None if that is not stored."""
    (sent,) = store.poll(
        [EXPORTED], "SELECT min(stored_ns) AS first, max(stored_ns) AS last FROM exported_scores"
    )
    since = max(sent["first"], sent["last"] - _SLOWEST_INSERT_NS)
    rows = store.poll(
        [SCORES, EXPORTED],
        f"""
        SELECT {_KEY} AS key, stored_ns, toUnixTimestamp64Nano(time) AS time_ns, trace_id, run_id,
            service, environment, version, session_id, name, scorer_version, status, cause, value,
            passed, probability, reason
        FROM score_rows
        PREWHERE stored_ns >= {since:d}
        WHERE NOT deleted AND status IN ('ok', 'error')
            AND {"name IN {names:Array(String)}" if names else "true"}
            AND key NOT IN (
                SELECT key FROM exported_scores WHERE stored_ns >= {since - _REMEMBERED_NS:d})
        ORDER BY stored_ns LIMIT 1 BY key LIMIT {limit:d}
        """,
        names=list(names),
    )
    roots = _root_spans(store, rows) if rows else {}
    return [row | {"span_id": roots.get(row["run_id"])} for row in rows]


def mark_sent(store: Store, rows: Sequence[Row]) -> None:
    store.insert(EXPORTED, [{"stored_ns": row["stored_ns"], "key": row["key"]} for row in rows])


def _root_spans(store: Store, scores: Sequence[Row]) -> dict[str, str]:
    rows = store.tuples(
        """
        SELECT run_id, if(root_id != '', root_id, arrayFirst(
            (span, parent) -> NOT has(steps.span_id, ifNull(parent, '')),
            steps.span_id, steps.parent_id))
        FROM run_rows
        WHERE time IN (SELECT fromUnixTimestamp64Nano(arrayJoin({times:Array(Int64)}), 'UTC'))
            AND run_id IN {ids:Array(String)} AND NOT deleted
        ORDER BY written
        """,
        times=list({row["time_ns"] for row in scores}),
        ids=list({row["run_id"] for row in scores}),
    )
    return dict(map(tuple, rows))
