"""The views through which figures are read."""

from goldspan_collector.store.schema.failure_tables import (
    FAILURE_VIEWS,
)
from goldspan_collector.store.schema.monitor_tables import MONITOR_VIEWS
from goldspan_collector.store.schema.process_tables import PROCESS_VIEWS
from goldspan_collector.store.schema.run_tables import (
    FEEDBACK,
    HASH_NAMES,
    LABELS,
    RUNS,
    SCORES,
    SUSPECT_COLUMNS,
)
from goldspan_collector.store.table import Table, View
from goldspan_dashboards.problems import SUSPECT
from goldspan_dashboards.rollups import listed_days


def _without_content(table: Table) -> str:
    hashes = f", {HASH_NAMES}" * (table in (RUNS, SCORES))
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
    View(name="run_texts", query=f"SELECT *, {HASH_NAMES} FROM run_rows FINAL WHERE NOT deleted"),
    View(
        name="score_texts", query=f"SELECT *, {HASH_NAMES} FROM score_rows FINAL WHERE NOT deleted"
    ),
    *FAILURE_VIEWS,
    *MONITOR_VIEWS,
    *PROCESS_VIEWS,
)
