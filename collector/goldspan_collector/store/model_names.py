"""Which model has been answering for a requested name."""

from goldspan_collector.store.client import Store
from goldspan_collector.times import Period


def latest_answering(
    store: Store, service: str | None, requested: str, period: Period
) -> str | None:
    found = store.tuples(
        f"""SELECT arrayLast((model, asked, failed) -> asked = {{requested:String}} AND NOT failed,
            calls.model, calls.requested_model, calls.error) AS answering
        FROM run_rows
        WHERE {period.sql} AND ifNull(service, '') = {{service:String}} AND answering IS NOT NULL
        ORDER BY time DESC LIMIT 1""",
        service=service or "",
        requested=requested,
    )
    return found[0][0] if found else None
