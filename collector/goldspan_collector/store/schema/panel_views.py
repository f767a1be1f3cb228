"""Views that only the dashboards need."""

from goldspan_collector.store.table import View

# Work that is due later than this is deferred, not pending.
SOON_SECONDS = 10

PANEL_VIEWS = (
    # A trace waits from its latest span on: one that is still growing is not late.
    View(
        name="backlog",
        query=f"""
            SELECT trace_id, due > now64(9) + {SOON_SECONDS} AS deferred,
                greatest(toFloat64(now64(3)) - toFloat64(max(greatest(arrived, due))), 0)
                    AS waited_seconds
            FROM receipts FINAL WHERE stage != 'done' GROUP BY trace_id, stage, deferred
        """,
    ),
)
